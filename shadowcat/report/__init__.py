"""The page, charts, tables and result folder that every report uses."""

"""The page, figures and result folder that every report uses."""

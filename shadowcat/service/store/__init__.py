"""The database: its schema, its migrations, and the reading and writing of its rows."""

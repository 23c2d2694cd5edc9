"""Live tests over HTTP, kept in a database."""

"""Rules compiled to a 0-1 programme, and the search for its best solution."""

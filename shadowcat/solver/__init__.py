"""Rules compiled to a 0-1 programme, and the solvers that take it."""

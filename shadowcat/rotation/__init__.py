"""Operational pools that take turns: the split, its calendar, and what to write next."""

"""Operational pools that take turns: the partition, its calendar, and what to write next."""

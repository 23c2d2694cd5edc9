"""Watching a live pool: leaks, drift, differential functioning and person fit."""

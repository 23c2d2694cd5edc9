"""Readers and writers that several jobs share."""

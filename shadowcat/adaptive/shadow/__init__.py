"""The selector that takes each item from a shadow test."""

"""Fixed and parallel forms."""

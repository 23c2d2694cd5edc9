"""Fixed and parallel forms, and rotating pools."""

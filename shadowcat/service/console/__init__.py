"""What an operator sees: the live page, look-ups, and the report of an export."""

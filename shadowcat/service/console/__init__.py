"""What an operator sees: the console's pages, look-ups, and the report of an export.

Nothing here changes anything, or knows of HTTP. That is in `http/console`.
"""

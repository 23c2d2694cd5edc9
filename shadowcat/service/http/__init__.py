"""The HTTP interface. It only translates: the work is done by the modules above it."""

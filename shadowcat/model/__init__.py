"""`Model`, the library's way into every job, and the sources that it is read from."""

"""A model, and the jobs that can be done with it."""

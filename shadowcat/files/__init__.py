"""Tables and model files in, results out."""

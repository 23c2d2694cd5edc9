"""New items' parameters, predicted from their features."""

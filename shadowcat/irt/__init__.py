"""Response functions, the pool, priors and ability estimators."""

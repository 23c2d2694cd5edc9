"""Item parameters and empirical priors, estimated from data."""

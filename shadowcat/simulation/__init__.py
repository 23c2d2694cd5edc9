"""Simulated examinees, parallel runs, comparisons, and the tables of any tests' results."""

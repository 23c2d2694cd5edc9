"""Simulated examinees, parallel runs and their statistics."""

"""Timings, as ratios to a peer or a stated baseline within one run."""

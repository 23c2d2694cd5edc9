"""The repeated solve of one programme: search, relaxation, branching and rounding."""

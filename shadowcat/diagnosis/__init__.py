"""Whether a blueprint can be met: conflicts, repairs, forced items and scarce content."""

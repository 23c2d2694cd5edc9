"""Uncalibrated items given among the others. They are not scored and count toward no rule."""

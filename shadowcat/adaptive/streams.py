"""A session's random numbers. Each control has its own, so that its draws shift no other's."""

import numpy as np

LOTTERY, START, FIELD_TEST, RANDOMESQUE = range(1, 5)


def stream(seed: int, *keys: int) -> np.random.Generator:
    return np.random.default_rng([seed, *keys])

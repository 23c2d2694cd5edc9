"""A session's random numbers. Each control has its own, so that its draws shift no other's."""

import numpy as np

LOTTERY, START, FIELD_TEST, RANDOMESQUE, HAND_OUT = range(1, 6)


def stream(seed: int, *keys: int) -> np.random.Generator:
    return np.random.default_rng([seed, *keys])

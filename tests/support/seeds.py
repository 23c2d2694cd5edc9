"""The seeds that the product draws in secret, made to repeat, so that no test passes by luck."""

import os
import random
from types import SimpleNamespace

from shadowcat import section
from shadowcat.adaptive import session

SEEDS = random.Random()


def repeat_seeds(name):
    """From now on they follow from `name`. Keys and ids stay random."""
    SEEDS.seed(f"{name} {os.environ.get('SHADOWCAT_TEST_SEED', '')}")
    draws = SimpleNamespace(randbits=SEEDS.getrandbits, randbelow=SEEDS.randrange)
    section.secrets = session.secrets = draws

"""What the benchmarks of assembly and rotation share."""

import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

import shadowcat
from models import generate
from shadowcat import Count, Enemies, Sum


def peer_model(name: str, **settings: dict) -> shadowcat.Model | None:
    if "SHADOWCAT_PEER_DATA" not in os.environ:
        print(f"{name}: skipped, since SHADOWCAT_PEER_DATA is not set")
        return None
    return shadowcat.load(Path(os.environ["SHADOWCAT_PEER_DATA"], "testdesign", name), settings)


def tight_model(items: int, length: int, room: float = 0.01, **settings: dict) -> shadowcat.Model:
    """A generated pool whose totals of seconds and words must each lie in a range of `room`."""
    pool = generate.science(items, seed=5)
    pool["words"] = np.random.default_rng(1).integers(20, 200, items)
    rules = [
        Count("AREA", length // 4, 0.4 * length),
        Count("PRACTICE", length // 4, 0.4 * length),
        Count("FORMAT == 'written'", 2, length // 8),
        Enemies("ENEMIES"),
        Sum("SECONDS", 70 * length, 70 * length * (1 + room)),
        Sum("WORDS", 110 * length, 110 * length * (1 + room)),
    ]
    return shadowcat.Model(pool, rules, length=length, name=f"generated {items:,}", **settings)


def testdesign(script: str, seconds: float) -> list[str] | None:
    """The words of the last line that an R script prints; none if it ran out of time or failed.

    None says that TestDesign is not installed.
    """
    if not shutil.which("Rscript"):
        return None
    script = f"if (!suppressMessages(require(TestDesign))) quit(status = 9)\n{script}"
    try:
        done = subprocess.run(
            ["Rscript", "-e", script], capture_output=True, text=True, timeout=seconds, check=False
        )
    except subprocess.TimeoutExpired:
        return []
    if done.returncode == 9:
        return None
    return [] if done.returncode else done.stdout.splitlines()[-1].split()


def peak_megabytes() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)

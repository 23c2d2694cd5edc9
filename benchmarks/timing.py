"""CPU time per item of whole adaptive tests, and the peers' scripts that do the same in R."""

import compileall
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import shadowcat as sc

PEER_DATA = Path(os.environ["SHADOWCAT_PEER_DATA"]) if "SHADOWCAT_PEER_DATA" in os.environ else None


def step_time(model: sc.Model, examinees: int) -> float:
    """The mean of `step_times`."""
    return float(step_times(model, examinees).mean())


def step_times(model: sc.Model, examinees: int) -> np.ndarray:
    """Milliseconds for each item: starting, estimating, scoring the pool, solving and recording.

    The design is compiled beforehand. Everything else starts cold: tables, counts and solves
    that examinees share. Drawing the responses is not timed.
    """
    design, rng, spent = model.design, np.random.default_rng(1), []
    with threadpool_limits(1):
        for seed, theta in enumerate(design.scorer.prior.draw(rng, examinees)):
            scores = model.pool.bank.draw_scores(theta, rng.random(len(model.pool))).tolist()
            times = design.timing and design.timing.draw_seconds(rng.normal(0, 0.3), rng).tolist()
            score_of = dict(zip(model.pool.ids, scores, strict=True))
            time_of = dict(zip(model.pool.ids, times or (), strict=False))
            marks = [time.process_time()]
            session = model.start(seed)
            while item := session.item:
                marks.append(time.process_time())
                session.answer(item, score_of.get(item, 0), time_of.get(item))
            _ = session.estimate
            marks[-1] = time.process_time()  # the last item bears the cost of the score
            spent.append(np.diff(marks))
    return 1000 * np.concatenate(spent)


def run_r(script: str, *arguments: object, program: str = "RSCRIPT") -> dict[str, float]:
    """The `name value` lines that a script here prints; none if R or its package is missing.

    The environment variable `program` can name the Rscript to use.
    """
    rscript = shutil.which(os.environ.get(program, "Rscript"))
    if rscript is None:
        return {}
    command = [rscript, Path(__file__).with_name(script), *map(str, arguments)]
    printed = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    lines = [line.split() for line in printed.splitlines() if line.startswith("result ")]
    return {name: float(value) for _, name, value in lines}


_LAUNCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def measured(*arguments: object, folder: Path | None = None) -> tuple[float, float]:
    """The seconds of a fresh Python with these arguments, and the peak MB of its largest process.

    Linux charges a process with the memory of its parent, so a small launcher stands between.
    The package is compiled first, as an install leaves it.
    """
    compileall.compile_dir(Path(sc.__file__).parent, quiet=1)
    command = [sys.executable, "-c", _LAUNCHER, sys.executable, *map(str, arguments)]
    seconds, megabytes = subprocess.check_output(command, cwd=folder).split()
    return float(seconds), float(megabytes)

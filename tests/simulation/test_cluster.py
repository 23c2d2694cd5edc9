"""Simulations on a real local Dask cluster."""

import os
import signal
import socket

import pandas as pd
import pytest
from distributed import Client, LocalCluster

import shadowcat as sc
from models import generate
from tests.support.paths import MODELS


@pytest.fixture(scope="module")
def cluster():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**options) as started:
        yield started


def test_a_cluster_that_loses_a_worker_gives_the_local_result(cluster, run):
    settings = {"blueprint": "", "length": 6}
    model, killed = sc.load(MODELS / "science", settings), []

    def kill_a_worker(done, total):
        if not killed:
            with Client(cluster, set_as_default=False) as client:
                killed.append(min(client.run(os.getpid).values()))
            os.kill(killed[0], getattr(signal, "SIGKILL", signal.SIGTERM))

    far = model.simulate(500, seed=3, workers=cluster.scheduler_address, progress=kill_a_worker)
    near = model.simulate(500, seed=3, workers=1)
    assert killed
    pd.testing.assert_frame_equal(far.steps, near.steps, check_exact=True)

    options = ["--set", "blueprint=", "--vary", "length=6", "-n", 500, "--seed", 3, "--out", "out"]
    run("compare", MODELS / "science", *options, "--scheduler", cluster.scheduler_address)
    assert pd.read_csv("out/designs.csv")["rmse"][0] == pytest.approx(near.summary["rmse"])


def test_rotation_is_verified_on_a_cluster_as_it_is_locally(cluster):
    model = sc.Model(generate.science(80), length=5, rotation={"pools": 2, "max_spread": 0.5})
    far, near = (model.rotate(n=20, seed=1, workers=w) for w in (cluster.scheduler_address, 1))
    assert far.summary["mean_se_spread"] == near.summary["mean_se_spread"] > 0


def test_an_address_with_no_scheduler_is_bad_input(run, monkeypatch):
    monkeypatch.setattr("shadowcat.simulation.workers.SCHEDULER_TIMEOUT", 0.2)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        printed = run("simulate", MODELS / "science", "--scheduler", address, status=2)
    assert "no Dask scheduler answers" in printed

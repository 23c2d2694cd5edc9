"""Local worker processes that are killed, and a command that is told to end."""

import os
import subprocess
import sys
import time

import psutil
import pytest

import shadowcat as sc
from shadowcat.simulation.workers import parallel_map
from tests.support.paths import MODELS


def test_a_killed_process_costs_only_the_tasks_that_were_not_finished(tmp_path):
    def square(folder, number):
        if number == 5 and not (folder / "died").exists():
            (folder / "died").touch()
            os._exit(1)
        return number**2

    with parallel_map(square, tmp_path, 2) as run:
        assert list(run([(number,) for number in range(9)])) == [n**2 for n in range(9)]
    assert (tmp_path / "died").exists()


def test_processes_that_keep_dying_give_a_message(monkeypatch):
    monkeypatch.setattr("shadowcat.simulation.workers.MOST_ATTEMPTS", 1)
    with (
        parallel_map(os._exit, 1, 2) as run,
        pytest.raises(sc.ShadowcatError, match="fewer --workers"),
    ):
        list(run([()]))


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot ask a process to end")
def test_a_command_that_is_told_to_end_leaves_no_workers_and_no_files(tmp_path):
    words = ["simulate", MODELS / "science", "-n", "100000", "--workers", "2"]
    command = [sys.executable, "-m", "shadowcat", *words]
    with psutil.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        workers = []
        while len(workers) < 2 and process.poll() is None:
            time.sleep(0.05)
            workers = [child for child in process.children() if child.cpu_times().user > 0.4]
        process.terminate()
        assert process.communicate(timeout=60)[1].strip() == "Aborted!"
    assert len(workers) >= 2 and not psutil.wait_procs(workers, timeout=30)[1]
    assert not list(tmp_path.iterdir())

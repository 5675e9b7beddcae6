"""A real scheduler and worker processes, on loopback."""

import os
import shutil
import signal
import socket
from pathlib import Path

import faults
import psutil
import pytest
from distributed import Client, LocalCluster

from benchmark.running import cluster, measuring, plan


@pytest.fixture
def local_outcomes(bench, monkeypatch):
    monkeypatch.setattr(plan, "BLOCK_IMAGES", 100)
    bench.register("base")
    bench.register("mine", seed=1, baseline="base")
    bench.quick("mine", "--name kept")
    outcomes = faults.contents(Path.cwd())
    shutil.rmtree("results")
    return outcomes


@pytest.mark.slow
def test_a_cluster_with_no_shared_disk_survives_a_killed_worker(
    bench, local_outcomes, tmp_path, monkeypatch
):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with (
        LocalCluster(n_workers=2, **options) as theirs,
        Client(theirs, set_as_default=False) as client,
    ):
        client.run(os.chdir, elsewhere)
        victims, store = list(client.run(os.getpid).values())[:1], measuring.Measurement._store

        def store_and_kill(*arguments):
            store(*arguments)
            if victims:
                os.kill(victims.pop(), signal.SIGKILL)

        monkeypatch.setattr(measuring.Measurement, "_store", store_and_kill)
        bench.quick("mine", "--name kept --scheduler", theirs.scheduler_address)
    assert not victims and not list(elsewhere.iterdir())
    assert faults.contents(Path.cwd()) == local_outcomes


def test_workers_give_the_local_outcomes_and_listen_on_loopback_only(
    bench, local_outcomes, monkeypatch
):
    hosts, store = set(), measuring.Measurement._store

    def store_and_look(*arguments):
        store(*arguments)
        for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
            hosts.update(c.laddr.ip for c in process.net_connections() if c.status == "LISTEN")

    monkeypatch.setattr(measuring.Measurement, "_store", store_and_look)
    bench.quick("mine", "--name kept --workers 2")
    assert hosts == {"127.0.0.1"}
    assert faults.contents(Path.cwd()) == local_outcomes


def test_a_scheduler_that_does_not_answer(bench, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 1)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        assert "Cannot reach" in bench.error("run --models digits-resnet18 --scheduler", address)

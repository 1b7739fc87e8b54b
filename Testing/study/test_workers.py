import os
import socket
import time

import pytest

from shapecontour import study
from shapecontour.errors import InputError
from shapecontour.study.workers import THREAD_VARIABLES
from Testing.study.in_workers import library_threads, run_for_ever


def test_a_worker_on_every_core_has_one_thread_in_each_library(monkeypatch):
    for name in THREAD_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    with study.Workers() as workers:
        assert workers.submit(library_threads).result() == (1, "1")
    assert not set(THREAD_VARIABLES) & set(os.environ)


def test_a_scheduler_that_does_not_answer_is_named(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("shapecontour.study.dask_cluster.PATIENCE_SECONDS", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(InputError, match=f"answers at {address}"), study.cluster(address):
            pass


def test_an_interruption_ends_the_running_task_and_drops_the_waiting_ones(tmp_path):
    with pytest.raises(KeyboardInterrupt), study.Workers(1) as workers:
        running, waiting = (workers.submit(run_for_ever, tmp_path / "started") for _ in range(2))
        while not ((tmp_path / "started").exists() or running.done()):
            time.sleep(0.05)
        raise KeyboardInterrupt
    assert "terminated" in str(running.exception()) and waiting.cancelled()


@pytest.mark.parametrize("loss", ["workers", "scheduler"])
def test_a_cluster_that_has_or_keeps_nowhere_to_run_is_named(monkeypatch, loss):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr("shapecontour.study.dask_cluster.PATIENCE_SECONDS", 1.5)
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0", "processes": False}
    with distributed.LocalCluster(n_workers=0, **local) as dask:
        with pytest.raises(InputError, match="has no workers"), study.cluster(dask.scheduler_address):
            pass
        dask.scale(1)
        with study.cluster(dask.scheduler_address) as executor:
            assert executor.submit(abs, -2).result(20) == 2
            task = executor.submit(time.sleep, 2)
            dask.scale(0) if loss == "workers" else dask.sync(dask.scheduler.close)
            later = executor.submit(time.sleep, 2)
            assert "has stopped, or has lost all its workers" in str(later.exception(30))
            assert task.exception(30) is None or isinstance(task.exception(), InputError)

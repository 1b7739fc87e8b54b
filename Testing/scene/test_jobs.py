import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

pytest.importorskip("slicer", reason="needs slicer-core")

from shapecontour.core.progress import Progress
from shapecontour.core.threads import pools
from shapecontour.errors import InputError
from shapecontour.geometry.mesh import Mesh
from shapecontour.scene.jobs import Run, Work, compute, run

NOTHING = Mesh(np.empty((0, 3)), np.empty((0, 3), int))


@pytest.fixture
def worker():
    with ThreadPoolExecutor(1) as executor:
        yield executor


def frames(log, count=5):
    try:
        for done in range(count):
            yield Progress("Fitting", done / count, float(done), {"Organ": NOTHING})
        return "fitted"
    finally:
        log.append("steps closed")


def poll_until(running, condition):
    for _ in range(5000):
        running.poll()
        if condition():
            return
        time.sleep(0.001)
    pytest.fail("the run did not get there")


def test_awaited_work_runs_on_the_worker_and_the_rest_on_the_caller(worker):
    async def job():
        return await compute(threading.current_thread), threading.current_thread()

    running = Run(job(), worker, print)
    poll_until(running, lambda: running.done)
    assert running.result[0] is not running.result[1] is threading.current_thread()


@pytest.mark.skipif(not pools(), reason="needs numpy or scipy with OpenBLAS")
def test_work_gets_one_blas_thread_and_slicer_gets_its_own_back(request):
    for get_count, set_count in pools():
        request.addfinalizer(partial(set_count, get_count()))
        set_count(2)

    def counts():
        return {get_count() for get_count, _ in pools()}

    async def job():
        return await compute(counts)

    assert (run(job()), counts()) == ({1}, {2})


def test_a_step_shows_one_frame_and_a_paused_run_shows_none(worker):
    async def job():
        return await Work(frames([]))

    seen = []
    running = Run(job(), worker, seen.append, pace=1e-6)
    for count in (1, 2):
        running.step()
        poll_until(running, lambda: running.paused)
        worker.submit(int).result()
        running.poll()
        assert [report.cost for report in seen] == list(range(count))
    running.paused = False
    poll_until(running, lambda: running.done)
    assert (len(seen), running.result) == (5, "fitted")


def test_deleting_an_input_stops_the_job_and_closes_its_steps(scene, worker):
    log, node = [], scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "Monday")

    async def job():
        await Work(frames(log), (node,))
        log.append("went on")

    running = Run(job(), worker, lambda report: scene.RemoveNode(node), pace=1e-6)
    with pytest.raises(InputError, match="Monday was deleted"):
        poll_until(running, lambda: running.done)
    worker.submit(int).result()
    assert log == ["steps closed"]


def test_an_error_in_the_work_is_raised_where_it_was_awaited(worker):
    async def job():
        try:
            await compute(lambda: 1 / 0)
        except ZeroDivisionError:
            return "caught"

    running = Run(job(), worker, print)
    poll_until(running, lambda: running.done)
    assert running.result == run(job()) == "caught"

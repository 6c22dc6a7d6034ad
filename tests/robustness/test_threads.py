import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import vkengine as vke
from runtime_support import MIB, intercepted
from support import assert_same
from tools import soak
from vkengine.executor import guards, segment
from vkengine.runtime.commands import submissions


@pytest.fixture(autouse=True)
def frequent_switches():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(usual)


def in_eight_threads(function):
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(function, map(np.random.default_rng, range(8))))


@pytest.mark.parametrize("count", [1, 3])
def test_sessions_while_they_trace_record_evict_and_grow(monkeypatch, count):
    for module in (guards, segment):
        monkeypatch.setattr(module, "SHAPES_KEPT", 4)
    sessions = [vke.Session(soak.model()) for _ in range(count)]

    def work(rng):
        for step in range(25):
            soak.check_run(rng.choice(sessions), soak.random_ids(rng, 1 + step), step % 2 == 0)

    in_eight_threads(work)


def test_array_operations_beside_tracing_and_clearing(device):
    shared = vke.asarray(np.arange(64, dtype=np.float32))

    def work(rng):
        for step in range(20):
            data = rng.standard_normal((rng.integers(1, 9), 64), np.float32)
            add = vke.compile(vke.add) if step % 5 == 0 else vke.add
            result = add(vke.asarray(data), shared)
            if rng.random() < 0.2:
                device.pool.clear()
            assert_same(result, data + np.arange(64, dtype=np.float32))

    in_eight_threads(work)


def test_a_waiting_thread_holds_neither_the_gil_nor_the_device(monkeypatch, device):
    monkeypatch.setattr(submissions, "_WAIT_NANOSECONDS", 60 * 10**9)
    device.synchronize()
    waiting, results = threading.Event(), []

    def wait(_, real, arguments):
        waiting.set()
        results.append(real(*arguments))
        return results[-1]

    with intercepted(["vkWaitSemaphores"], wait), ThreadPoolExecutor(1) as threads:
        waiter = threads.submit(device.stream.wait, device.stream.queue.submitted + 1)
        waiting.wait()
        vke.asarray([1]).numpy()
        waiter.result()
    assert set(results) == {0}  # No wait timed out.


@pytest.mark.parametrize("on_device", [False, True])
@pytest.mark.parametrize("length", [3, 5000], ids=["copied", "lent"])
def test_results_outlive_later_runs_their_feeds_and_their_session(rng, length, on_device):
    feeds = rng.integers(0, 50, (6, 1, length))
    reused, results = np.empty_like(feeds[0]), []
    with vke.Session(soak.model()) as session:
        for ids in feeds:
            reused[...] = ids
            results += session.run(None, {"ids": reused}, on_device)
            reused[...] = 0
    for scores, ids in zip(results, feeds, strict=True):
        soak.check_scores(scores, ids)


@pytest.mark.parametrize("size", [5, 20 * MIB])
def test_an_upload_takes_the_values_of_that_moment(size):
    data = np.full(size, 7, np.uint8)
    x = vke.asarray(data)
    data[:] = 0
    assert (x.numpy() == 7).all()


def test_a_bad_index_is_reported_to_whoever_reads_its_result_and_to_no_other_thread(device):
    session = vke.Session(soak.model())
    (bad,) = session.run(None, {"ids": np.array([[99]])}, on_device=True)
    with ThreadPoolExecutor(1) as threads:
        threads.submit(device.synchronize).result()
        with pytest.raises(vke.InputError, match="index 99"):
            threads.submit(bad.numpy).result()

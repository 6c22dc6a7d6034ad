"""Ctrl-C, wherever it arrives, loses no earlier work and leaves the engine usable."""

import _thread
import gc
import inspect
import itertools
import signal
import sys
import threading

import numpy as np
import pytest

import vkengine as vke
from runtime_support import MIB, intercepted, open_device
from support import assert_same
from tools import soak
from vkengine.executor import schedule
from vkengine.runtime.device.api import vk

X = np.arange(8, dtype=np.float32)
IDS = np.arange(6).reshape(2, 3)
STATEFUL = (
    "vkengine.runtime",
    "vkengine.core.ranges",
    "vkengine.core.cache",
    "vkengine.executor.arena",
)


def interrupt(action, moment):
    """Raise KeyboardInterrupt at one of the moments when Python would. False if there are fewer.

    Those are the start of a Python function and the return from a C function.
    """
    moments = itertools.count()

    def call_driver(_, real, arguments):
        return real(*arguments)

    def hook(frame, event, _):
        code = frame.f_code
        if code is call_driver.__code__:  # The profiler does not see calls through cffi.
            possible = event == "return"
        else:
            is_plain = not code.co_flags & inspect.CO_GENERATOR
            is_stateful = frame.f_globals.get("__name__", "").startswith(STATEFUL)
            possible = event in ("call", "c_return") and is_plain and is_stateful
        if possible and next(moments) == moment:
            raise KeyboardInterrupt

    with intercepted([name for name in vars(vk) if name.startswith("vk")], call_driver):
        try:
            sys.setprofile(hook)
            action()
        except KeyboardInterrupt:
            return True
        finally:
            sys.setprofile(None)
    return False


@pytest.mark.parametrize("kind", ["eager", "replay", "record", "pool"])
def test_at_every_moment(monkeypatch, kind):
    monkeypatch.setattr(schedule, "_RECORDINGS_KEPT", 0)
    device = open_device()
    session = vke.Session(soak.model(), device=device)
    action = {
        "eager": lambda: (vke.asarray(X, device=device) + 1 + 2).numpy(),
        "replay": lambda: session.run(None, {"ids": IDS}),
        "record": lambda: [session.run(None, {"ids": IDS.T}, on_device=True) for _ in range(2)],
        "pool": lambda: device.pool.recycle(device.pool.allocate(MIB, separate=True)),
    }[kind]
    action()
    for moment in itertools.count():
        earlier = vke.asarray(X, device=device) + moment
        was_interrupted = interrupt(action, moment)
        assert_same(earlier + 1, X + moment + 1)
        soak.check_run(session, IDS)
        if not was_interrupted:
            break
    assert moment > 20
    del earlier
    gc.collect()
    session.close()
    assert device.stats().bytes_in_use == device.stats().bytes_reserved == 0


@pytest.fixture
def ctrl_c_raises():
    """A process that a shell started in the background ignores it."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


@pytest.mark.usefixtures("ctrl_c_raises")
def test_a_wait_that_would_never_end(device):
    device.synchronize()
    sender = threading.Timer(0.01, _thread.interrupt_main)

    def wait_for_ever():
        sender.start()
        device.stream.wait(device.stream.queue.submitted + 1)

    with pytest.raises(KeyboardInterrupt):
        wait_for_ever()
    assert_same(vke.asarray(X) + 1, X + 1)

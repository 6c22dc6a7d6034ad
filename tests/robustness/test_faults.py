"""The driver fails at each allocation and each submission of a model's first runs."""

import itertools

import numpy as np
import pytest

import vkengine as vke
from runtime_support import KIB, MIB, calls_to, intercepted, open_device
from support import assert_same
from tools import soak
from vkengine.runtime import engine as devices
from vkengine.runtime.device.api import vk

OUT_OF_MEMORY, DEVICE_LOST = -2, -4  # as VkResult
MEMORY = ["vkCreateBuffer", "vkAllocateMemory", "vkBindBufferMemory", "vkMapMemory"]
COMMANDS = ["vkAllocateCommandBuffers", "vkCreateDescriptorPool", "vkAllocateDescriptorSets"]
IDS = np.arange(6).reshape(2, 3)
X = np.arange(8, dtype=np.float32)


def failing(names, result, first=0, last=np.inf):
    """Make the calls of these functions with numbers from `first` to `last` return `result`."""
    numbers = itertools.count()

    def call(_, real, arguments):
        return result if first <= next(numbers) <= last else real(*arguments)

    return intercepted(names, call)


def submit_and_wait(_name, real, arguments):
    return real(*arguments) or vk.vkQueueWaitIdle(arguments[0])


def use(session):
    # Finished command buffers are used again, so the calls repeat only if the GPU's pace is fixed.
    with intercepted(["vkQueueSubmit"], submit_and_wait):
        soak.check_run(session, IDS)
        soak.check_run(session, np.tile(IDS, 40), on_device=True)


def sessions_for_each_call(names):
    """A session on a fresh device for each call of these functions that `use` makes."""
    session = vke.Session(soak.model(), device=open_device())
    with calls_to(*names) as calls:
        use(session)
    assert calls
    for number in range(len(calls)):
        yield number, vke.Session(soak.model(), device=open_device())


def assert_works_and_nothing_leaked(session):
    use(session)
    session.close()
    device = session.device
    for pool in (device.pool, device.transfers.uploads, device.transfers.downloads):
        assert pool.bytes_reserved == 0


def test_one_failed_allocation_is_tried_again():
    for number, session in sessions_for_each_call(MEMORY):
        with failing(MEMORY, OUT_OF_MEMORY, number, number):
            use(session)
        assert_works_and_nothing_leaked(session)


@pytest.mark.parametrize(
    "names",
    [["vkAllocateMemory"], COMMANDS, ["vkQueueSubmit"], ["vkCreateComputePipelines"]],
    ids=str,
)
def test_lasting_shortage_is_an_error_that_leaves_everything_usable(names):
    for number, session in sessions_for_each_call(names):
        with failing(names, OUT_OF_MEMORY, number), pytest.raises(vke.OutOfMemoryError):
            use(session)
        assert_works_and_nothing_leaked(session)


def test_a_refused_submission_loses_no_work(device):
    y = vke.asarray(X) + 1
    with failing(["vkQueueSubmit"], OUT_OF_MEMORY), pytest.raises(vke.OutOfMemoryError):
        y.numpy()
    assert_same(y, X + 1)


def test_a_shortage_trims_every_pool_and_then_gives_the_sizes():
    device = open_device()
    x = vke.asarray(np.zeros(KIB, np.uint8), device=device)
    x.numpy()
    message = r"no room for 104,857,600 bytes on .*, with 1,024 in use"
    with (
        calls_to("vkFreeMemory") as freed,
        failing(["vkAllocateMemory"], OUT_OF_MEMORY),
        pytest.raises(vke.OutOfMemoryError, match=message),
    ):
        device.pool.allocate(100 * MIB)
    assert len(freed) == 2  # the staging memory of both directions


@pytest.mark.parametrize("name", ["vkQueueSubmit", "vkGetSemaphoreCounterValue"])
def test_a_lost_device_stays_lost(name):
    for number in range(2):
        session = vke.Session(soak.model(), device=open_device())
        old = vke.asarray(X, device=session.device)
        with failing([name], DEVICE_LOST, number, number), pytest.raises(vke.DeviceLostError):
            use(session)
        for touch in (old.numpy, old.copy, old.device.synchronize, lambda s=session: use(s)):
            with pytest.raises(vke.DeviceLostError, match="was lost"):
                touch()
        session.close()


def report_the_highest_value(_name, _real, arguments):
    arguments[2][0] = 2**64 - 1
    return vk.VK_SUCCESS


@pytest.mark.parametrize(
    "fault",
    [
        lambda: failing(["vkWaitSemaphores"], DEVICE_LOST),
        lambda: intercepted(["vkGetSemaphoreCounterValue"], report_the_highest_value),
        lambda: intercepted(["vkEndCommandBuffer"], lambda _, f, a: f(*a) or OUT_OF_MEMORY),
    ],
    ids=["in a wait", "as a silent reset", "commands dropped"],
)
def test_the_default_device_is_replaced_after_a_loss(monkeypatch, fault):
    lost = open_device()
    monkeypatch.setattr(devices, "_default", lost)
    monkeypatch.setattr(lost.stream.queue, "_poll_seconds", 0)
    increment = vke.compile(lambda x: x + 1)
    old = increment(X) + 1
    with fault(), pytest.raises(vke.DeviceLostError):
        old.numpy()
    assert_same(increment(X), X + 1)
    use(vke.Session(soak.model()))
    assert vke.default_device() is not lost
    with pytest.raises(vke.DeviceLostError):
        old + 1

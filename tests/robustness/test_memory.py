"""Memory levels off, keeps to its limit, and goes back to the driver."""

import gc

import numpy as np
import pytest

import vkengine as vke
from runtime_support import KIB, MIB, calls_to, intercepted, open_device
from support import assert_same
from tools import soak
from vkengine.executor import guards, segment

KINDS = ["Buffer", "CommandPool", "DescriptorPool", "Device", "ShaderModule", "PipelineLayout"]
PAIRS = {f"vkCreate{kind}": f"vkDestroy{kind}" for kind in KINDS} | {
    "vkAllocateMemory": "vkFreeMemory",
    "vkCreateComputePipelines": "vkDestroyPipeline",
}


def assert_flat(samples):
    """Resident memory is left to the full soak: in a short one, the driver is still warming up."""
    middle, last = samples[len(samples) // 2], samples[-1]
    assert last[:3] == middle[:3]
    assert last.python_objects - middle.python_objects < 300


def test_runs_at_random_shapes(monkeypatch):
    for module in (guards, segment):
        monkeypatch.setattr(module, "SHAPES_KEPT", 3)
    assert_flat(soak.soak_runs(open_device(), 600, longest=6))


def test_sessions_that_open_and_close():
    assert_flat(soak.soak_sessions(open_device(), 60))


def test_the_soak_notices_a_leak(monkeypatch):
    device, leaked = open_device(), []
    monkeypatch.setattr(soak, "check_run", lambda *_: leaked.append(device.pool.allocate(KIB)))
    assert "gpu_bytes_in_use" in soak.growing(soak.soak_sessions(device, 10))


def test_changing_a_captured_array_does_not_pile_up_copies_of_it():
    device = open_device()
    weights = vke.asarray(np.zeros(64 * KIB, np.float32), device=device)
    x = vke.asarray(np.float32([0]), device=device)
    function = vke.compile(lambda x: x + (weights + 1))
    for step in range(12):
        weights[...] = step
        assert_same(function(x)[:1], np.float32([step + 1]))
    assert device.stats().bytes_in_use < 4 * weights.nbytes


def test_a_dropped_device_destroys_all_that_it_made_after_its_last_result():
    gc.collect()
    ids = np.zeros((1, 5000), np.int64)
    vke.default_device()
    with calls_to(*PAIRS, *PAIRS.values()) as calls:
        session = vke.Session(soak.model(), device=open_device())
        (large,) = session.run(None, {"ids": ids})
        unfinished = vke.asarray([1.0], device=session.device) + 1
        del session, unfinished
        gc.collect()
        soak.check_scores(large, ids)
        del large
        gc.collect()
    for making, destroying in PAIRS.items():
        assert calls.count(making) == calls.count(destroying) > 0, making


@pytest.mark.parametrize("limit", ["8M", "8 MiB", "8192k", str(8 * MIB)])
def test_the_limit_caps_the_pool(limit):
    device = open_device(memory_limit=limit)
    kept = [device.pool.allocate(size) for size in (1, 7 * MIB)]
    with pytest.raises(vke.OutOfMemoryError, match="VKENGINE_MEMORY_LIMIT allows 8,388,608"):
        device.pool.allocate(MIB)
    kept.clear()
    assert device.pool.allocate(8 * MIB).nbytes == device.stats().bytes_reserved


def test_garbage_is_collected_before_memory_runs_out():
    device = open_device(memory_limit="8M")
    for _ in range(3):
        cycle = [device.pool.allocate(7 * MIB)]
        cycle.append(cycle)
        del cycle


def test_blocks_that_wait_to_be_released_count_towards_the_limit():
    device = open_device(memory_limit="4M")
    one = vke.asarray(np.float32([1]), device=device)
    sizes, peaks = {}, []

    def track(name, real, arguments):
        result = real(*arguments)
        if name == "vkFreeMemory":
            sizes.pop(arguments[1], None)
        elif arguments[1].allocationSize < 16 * MIB:  # The rest is staging memory.
            sizes[arguments[3][0]] = arguments[1].allocationSize
            peaks.append(sum(sizes.values()))
        return result

    with intercepted(["vkAllocateMemory", "vkFreeMemory"], track):
        for count in range(500 * KIB, 600 * KIB, 10 * KIB):
            vke.broadcast_to(one, (count,)) + 1
    assert 2 * MIB < max(peaks) <= 4 * MIB


def test_a_session_survives_a_shape_beyond_the_limit():
    session = vke.Session(soak.model(), device=open_device(memory_limit="1M"))
    small = np.zeros((1, 8), np.int64)
    soak.check_run(session, small)
    with pytest.raises(vke.OutOfMemoryError):
        session.run(None, {"ids": np.zeros((1, 20_000), np.int64)})
    soak.check_run(session, small)

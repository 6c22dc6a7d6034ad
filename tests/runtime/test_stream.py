"""Batching, barriers, splitting and pipelines, as the driver sees them."""

import dataclasses
import os
from unittest import mock

import numpy as np
import pytest

import vkengine as vke
from runtime_support import KIB, calls_to, intercepted, open_device
from support import assert_same
from vkengine.runtime.commands.hazards import Hazards
from vkengine.runtime.device import quirks
from vkengine.runtime.pipelines.work import cost

X = np.arange(4096, dtype=np.float32)
WAITS = "vkWaitSemaphores", "vkDeviceWaitIdle", "vkQueueWaitIdle"


@pytest.fixture(scope="module")
def device():
    return open_device()


@pytest.fixture
def x(device):
    x = vke.asarray(X, device=device)
    device.synchronize()
    return x


def test_operations_are_batched_and_only_reading_waits(monkeypatch, device, x):
    before = device.stats()
    with monkeypatch.context() as patch, calls_to(*WAITS) as waits:
        patch.setattr(device.stream.queue, "wait", waits.append)
        for _ in range(200):
            x = x + 1
        vke.asarray(X, device=device)
    assert not waits
    assert device.stats().dispatches - before.dispatches == 200
    assert 1 <= device.stats().submits - before.submits <= 4
    assert_same(x, X + 200)


def test_synchronizing_an_idle_device_submits_nothing(device, x):
    with calls_to("vkQueueSubmit") as submissions:
        device.synchronize()
    assert not submissions


def test_the_host_cannot_run_ahead_without_bound(monkeypatch, device, x):
    queue, step = device.stream.queue, vke.compile(lambda x: x + 1)
    monkeypatch.setattr(queue, "_poll_seconds", 0)
    with (
        mock.patch.object(queue, "finished", return_value=0),
        mock.patch.object(queue, "wait", wraps=queue.wait) as wait,
    ):
        for _ in range(100):
            x = step(x)
    assert 1 <= wait.call_count <= 6
    assert_same(x, X + 100)


def test_only_dependent_dispatches_get_a_barrier(device, x):
    with calls_to("vkCmdDispatch", "vkCmdPipelineBarrier") as calls:
        first, _second, _third = x + 1, x + 2, x + 3
        first + 4
    assert "".join(name[5] for name in calls) == "PDDDPD"


def test_writes_to_other_parts_of_one_buffer_need_no_barrier(device, x):
    target = vke.empty_like(x)
    with calls_to("vkCmdDispatch", "vkCmdPipelineBarrier") as calls:
        for start in (0, 1024, 2040):
            target[start : start + 1024] = x[:1024]
    assert "".join(name[5] for name in calls) == "PDDPD"


def test_barriers_go_exactly_where_byte_ranges_conflict(rng):
    hazards, read, written, barriers = Hazards(), set(), set(), 0
    for _ in range(3000):
        accesses = [
            (int(rng.integers(2)), start, start + int(rng.integers(1, 6)), rng.random() < 0.3)
            for start in rng.integers(0, 80, rng.integers(1, 4)).tolist()
        ]
        reads, writes = (
            {(b, byte) for b, start, end, w in accesses if w == kind for byte in range(start, end)}
            for kind in (False, True)
        )
        conflict = bool(writes & (read | written) or reads & written)
        assert hazards.needs_barrier(accesses) == conflict
        read, written = (reads, writes) if conflict else (read | reads, written | writes)
        barriers += conflict
    assert 300 < barriers < 1500


def test_a_long_run_of_independent_commands_gets_a_rare_barrier():
    hazards = Hazards()
    assert 1 <= sum(hazards.needs_barrier([(0, i, i + 1, True)]) for i in range(2000)) <= 4


@pytest.mark.skipif(
    os.environ.get("VKENGINE_VALIDATE", "") in ("", "gpu"),
    reason="needs the layer's checks of synchronisation, which GPU-assisted validation replaces",
)
def test_the_validation_layer_catches_a_missing_barrier(monkeypatch, validation_messages, x):
    monkeypatch.setattr(Hazards, "needs_barrier", lambda *_: False)
    between = x + 1
    between + 2
    x.device.synchronize()
    assert any("READ_AFTER_WRITE" in message for message in validation_messages)
    validation_messages.clear()


def test_shapes_and_values_reuse_a_pipeline_and_other_operations_do_not(device, x):
    x + 1
    with calls_to("vkCreateComputePipelines") as created:
        x[:64] + 5
        x.reshape(4, -1) + 7
        assert not created
        count = device.stats().pipelines
        for _ in range(2):
            vke.floor(x)
    assert len(created) == device.stats().pipelines - count == 1


@pytest.mark.parametrize("prepare", [lambda function: function, vke.compile], ids=["eager", "fast"])
def test_a_huge_dispatch_is_cut_into_short_submissions(monkeypatch, prepare):
    budget = cost(0, 64 * KIB)
    monkeypatch.setattr(quirks, "submission_budget", lambda _: budget)
    data = np.arange(256 * KIB, dtype=np.float32)
    x = vke.asarray(data, device=open_device())
    groups_by_list, submitted = {}, []

    def watch(name, real, arguments):
        if name == "vkBeginCommandBuffer":
            groups_by_list[arguments[0]] = 0
        elif name == "vkCmdDispatch":
            groups_by_list[arguments[0]] += arguments[1]
        else:
            info = arguments[2]
            lists = info.pCommandBuffers[0 : info.commandBufferCount]
            submitted.append(sum(groups_by_list.get(handle, 0) for handle in lists))
        return real(*arguments)

    with intercepted(["vkBeginCommandBuffer", "vkCmdDispatch", "vkQueueSubmit"], watch):
        assert_same(prepare(lambda x: x + 1)(x), data + 1)
    assert max(submitted) / sum(submitted) <= 2 * budget / cost(0, 2 * data.nbytes)


def test_a_grid_beyond_the_limit_is_split(monkeypatch, device, x):
    limits = dataclasses.replace(device.info.limits, groups=(1, 1, 1))
    monkeypatch.setattr(device.context, "info", dataclasses.replace(device.info, limits=limits))
    x = vke.asarray(np.tile(X, 8), device=device)
    with calls_to("vkCmdDispatch") as parts:
        assert_same(x + 1, np.tile(X, 8) + 1)
    assert len(parts) > 1

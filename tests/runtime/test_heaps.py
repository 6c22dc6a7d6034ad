"""The choice of memory, on tables like those of real drivers, and what follows from it."""

from unittest import mock

import numpy as np
import pytest

import vkengine as vke
from runtime_support import MIB, calls_to, open_device
from support import assert_same, device_posing_as, random_array
from vkengine.runtime.memory import heaps
from vkengine.runtime.memory.heaps import MemoryType, Property, Purpose

_LETTERS = dict(zip("LVCH", Property, strict=True))  # local, visible, coherent, host-cached


def table(heap_mib, *types):
    """Each type is the number of its heap, and its properties as letters."""
    sizes = [heap_mib[int(kind[0])] * MIB for kind in types]
    flags = [Property(sum(_LETTERS[letter] for letter in kind[1:])) for kind in types]
    return [MemoryType(n, flags[n], sizes[n], sizes[n]) for n in range(len(types))]


DISCRETE = {
    "NVIDIA": table([8192, 24000, 246], "1", "0L", "1VC", "1VCH", "2LVC"),
    "Radeon with resizable BAR": table([16000, 16368], "1L", "0VC", "1LVC", "0VCH"),
}
INTEGRATED = {
    "Radeon on Windows": table([256, 7900, 256], "0L", "1VC", "2LVC", "1VCH"),
    "Iris Xe": table([12000], "0L", "0LVC", "0LVCH"),
    "Meteor Lake": table([16000], "0L", "0LVC", "0LVH"),
    "M1 under MoltenVK": table([16384], "0L", "0LVCH"),
}


def order(name, purpose, mib=64, is_short=False, spare_mib=None):
    types = (DISCRETE | INTEGRATED)[name]
    if spare_mib is not None:
        types = [x._replace(spare_bytes=spare_mib[x.number] * MIB) for x in types]
    return [x.number for x in heaps.ranked(types, purpose, mib * MIB, name in INTEGRATED, is_short)]


@pytest.mark.parametrize(
    ("name", "arrays", "uploads", "downloads", "uniforms"),
    [
        ("NVIDIA", 1, 2, 3, 4),
        ("Radeon with resizable BAR", 0, 2, 3, 2),
        ("Radeon on Windows", 0, 1, 3, 2),
        ("Iris Xe", 1, 1, 2, 1),
        ("Meteor Lake", 1, 1, 2, 1),
        ("M1 under MoltenVK", 1, 1, 1, 1),
    ],
)
def test_the_first_choice(name, arrays, uploads, downloads, uniforms):
    purposes = Purpose.DEVICE, Purpose.UPLOAD, Purpose.DOWNLOAD, Purpose.UNIFORM
    assert [order(name, x)[0] for x in purposes] == [arrays, uploads, downloads, uniforms]


def test_an_integrated_gpu_goes_on_into_shared_memory_at_once():
    assert order("Radeon on Windows", Purpose.DEVICE) == [0, 2, 1, 3]
    assert order("Radeon on Windows", Purpose.DEVICE, mib=1024) == [1, 3]
    assert order("Radeon on Windows", Purpose.DEVICE, spare_mib=[9, 999, 9, 999]) == [1, 3]


def test_a_discrete_gpu_does_so_only_when_short_and_within_the_budget():
    name, full = "Radeon with resizable BAR", [10, 999, 10, 999]
    assert order(name, Purpose.DEVICE) == [0, 2]
    assert order(name, Purpose.DEVICE, spare_mib=full) == []
    assert order(name, Purpose.DEVICE, is_short=True, spare_mib=full) == [1, 3, 0, 2]
    assert order(name, Purpose.DEVICE, is_short=True, spare_mib=[10] * 4) == [0, 2]


def posing_with(*changes):
    """The driver's own memory types, each offered once for every change to its description."""
    real = heaps.memory_types
    return mock.patch.object(
        heaps, "memory_types", lambda adapter: [f(x) for f in changes for x in real(adapter)]
    )


def lacking(flag):
    return lambda kind: kind._replace(properties=kind.properties & ~flag)


def test_a_full_gpu_says_once_that_arrays_go_to_the_host(caplog):
    device = device_posing_as("discrete")
    with posing_with(lambda kind: kind._replace(spare_bytes=0), lacking(Property.LOCAL)):
        buffers = [device.pool.allocate(MIB, separate=True) for _ in range(2)]
    assert not any(buffer.block.is_local for buffer in buffers)
    assert caplog.text.count("is full") == 1


def test_results_in_incoherent_memory_are_invalidated_and_not_lent(rng):
    device, x = open_device(), random_array(rng, MIB // 4)
    on_device = vke.asarray(x, device=device)
    with posing_with(lacking(Property.COHERENT)):
        staging = device.transfers.downloads.allocate(x.nbytes)
    with calls_to("vkInvalidateMappedMemoryRanges") as calls:
        assert_same(on_device.numpy(), x)
        kept = device.transfers.unstage(staging, x.shape, x.dtype)
    assert len(calls) == 2
    assert not np.shares_memory(kept, staging.mapped)


@pytest.fixture
def integrated(device, monkeypatch):
    if device.info.kind == "discrete":
        pytest.skip("its memory is not the host's")
    monkeypatch.setenv("VKENGINE_DEBUG", "0")
    return device_posing_as("integrated")


def test_an_idle_integrated_gpu_needs_no_staging(rng, integrated):
    x = random_array(rng, (7, 1001), np.int16)
    with calls_to("vkCmdCopyBuffer") as copies:
        on_device = vke.asarray(x, device=integrated)
        assert_same((on_device + 1)[3:].numpy(), x[3:] + 1)
    assert not copies


def test_an_upload_never_overtakes_queued_work_on_the_same_range(rng, integrated):
    first, second = random_array(rng, (2, 1000))
    x = vke.asarray(first, device=integrated)
    doubled = x + x
    del x
    y = vke.asarray(second, device=integrated)
    assert_same(doubled.numpy(), first + first)
    assert_same(y.numpy(), second)

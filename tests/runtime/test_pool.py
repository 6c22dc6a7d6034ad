import gc
import itertools

import numpy as np
import pytest

import vkengine as vke
from runtime_support import KIB, MIB, calls_to, open_device
from support import assert_same


@pytest.fixture(scope="module")
def own_device():
    return open_device()


@pytest.fixture
def device(own_device):
    """A device with nothing in its pool."""
    gc.collect()
    own_device.pool.clear()
    assert own_device.stats().bytes_reserved == 0
    return own_device


def place(buffer):
    return buffer.block, buffer.offset


def test_small_buffers_share_one_allocation(device):
    with calls_to("vkAllocateMemory") as calls:
        buffers = [device.pool.allocate(size) for size in range(0, 5000, 50)]
    assert len(calls) == 1
    assert [buffer.nbytes for buffer in buffers] == list(range(0, 5000, 50))


@pytest.mark.parametrize("holes", list(itertools.permutations([4 * KIB, 8 * KIB, 16 * KIB])))
@pytest.mark.parametrize(
    ("wanted", "chosen"), [(KIB, 4 * KIB), (8 * KIB, 8 * KIB), (8 * KIB + 1, 16 * KIB)]
)
def test_the_smallest_range_that_fits_wins(own_device, holes, wanted, chosen):
    pool = own_device.pool
    buffers = {size: (pool.allocate(size), pool.allocate(1)) for size in holes}
    for hole, _wall in buffers.values():
        pool.recycle(hole)
    assert place(pool.allocate(wanted)) == place(buffers[chosen][0])


def test_free_neighbours_merge(device):
    first, second, _wall = [device.pool.allocate(KIB) for _ in range(3)]
    device.pool.recycle(second)
    device.pool.recycle(first)
    assert place(device.pool.allocate(2 * KIB)) == place(first)


def test_live_buffers_never_overlap_and_are_all_counted(rng, device):
    live = []
    for _ in range(1500):
        if rng.random() < 0.55 or not live:
            size = int(rng.integers(1, 4 ** rng.integers(1, 9))) * 256
            live.append(device.pool.allocate(size, separate=rng.random() < 0.02))
        elif rng.random() < 0.5:
            device.pool.recycle(live.pop(rng.integers(len(live))), release=rng.random() < 0.1)
        else:
            del live[rng.integers(len(live))]
    ranges = sorted((b.block.number, b.offset, b.offset + b.nbytes) for b in live)
    assert all(a[0] != b[0] or a[2] <= b[1] for a, b in itertools.pairwise(ranges))
    assert all(b.offset + b.nbytes <= b.block.size for b in live)
    assert device.stats().bytes_in_use == sum(b.nbytes for b in live)


def test_a_separate_buffer_has_an_allocation_of_its_own(device):
    before = device.pool.allocate(KIB)
    reserved = device.stats().bytes_reserved
    separate = device.pool.allocate(KIB, separate=True)
    assert device.stats().bytes_reserved == reserved + KIB
    assert before.block is device.pool.allocate(KIB).block is not separate.block
    device.pool.recycle(separate)
    assert device.stats().bytes_reserved == reserved


def test_recycling_keeps_the_block_unless_told_to_release_it(device):
    device.pool.recycle(device.pool.allocate(KIB))
    assert device.stats().bytes_in_use == 0 < device.stats().bytes_reserved
    first, second = device.pool.allocate(KIB), device.pool.allocate(KIB)
    with calls_to("vkFreeMemory") as freed:
        device.pool.recycle(first, release=True)
        assert not freed
        device.pool.recycle(second)
        assert len(freed) == 1
    assert device.stats().bytes_reserved == 0


def test_a_released_block_outlives_the_work_that_uses_it(device):
    x = vke.asarray(np.arange(9, dtype=np.float32), device=device)
    with calls_to("vkQueueSubmit", "vkFreeMemory") as calls:
        device.pool.recycle(x.content.memory, release=True)
        assert not calls
        device.synchronize()
    assert calls == ["vkQueueSubmit", "vkFreeMemory"]


def test_foreign_and_recycled_buffers_are_refused(device):
    buffer = device.pool.allocate(KIB)
    for foreign in (vke.default_device().pool.allocate(KIB), None, vke.zeros(0)):
        with pytest.raises(vke.InputError, match="not allocated by this pool"):
            device.pool.recycle(foreign)
    device.pool.recycle(buffer)
    successor = device.pool.allocate(KIB)
    with pytest.raises(vke.InputError, match="already been recycled"):
        device.pool.recycle(buffer)
    del buffer  # Its death must not free the range a second time.
    assert place(device.pool.allocate(KIB)) != place(successor)


def test_a_recycled_buffer_is_no_kernel_argument(device):
    source = "#version 450\nlayout(binding = 0) buffer B { int y[]; }; void main() { y[0] = 1; }"
    kernel, buffer = vke.Kernel(source, device=device), device.pool.allocate(KIB)
    kernel(1, y=buffer)
    device.pool.recycle(buffer)
    with pytest.raises(vke.InputError, match="recycled"):
        kernel(1, y=buffer)


@pytest.mark.parametrize("size", [-1, 1.5, "1", None])
def test_bad_sizes_are_refused(own_device, size):
    with pytest.raises(vke.InputError):
        own_device.pool.allocate(size)


def test_more_than_one_allocation_holds_is_out_of_memory(device):
    size = device.info.limits.allocation_bytes + 1
    with pytest.raises(vke.OutOfMemoryError, match=f"no room for {size:,} bytes"):
        device.pool.allocate(size)


def test_clear_gives_back_all_that_is_unused(device):
    with calls_to("vkAllocateMemory", "vkFreeMemory") as calls:
        kept = vke.asarray(np.arange(5), device=device)
        device.pool.allocate(100 * MIB)
        kept.numpy()
        device.pool.clear()
    assert calls.count("vkAllocateMemory") - calls.count("vkFreeMemory") == 1
    assert device.stats().bytes_reserved == kept.content.memory.block.size
    assert_same(kept, np.arange(5))


def test_an_array_returns_its_memory_with_its_last_view(device):
    x = vke.empty(KIB, dtype=np.float32, device=device)
    view = x[3:5]
    del x
    assert device.stats().bytes_in_use == 4 * KIB
    del view
    assert device.stats().bytes_in_use == 0


def test_memory_in_flight_is_reused_without_harm(rng, device):
    inputs = rng.standard_normal((200, 1024)).astype(np.float32)
    results, places = [], set()
    for row in inputs:
        between = vke.asarray(row, device=device) + 1
        places.add(place(between.content.memory))
        results.append(between + 2)
    assert len(places) < len(inputs) or {place(r.content.memory) for r in results} & places
    for row, result in zip(inputs, results, strict=True):
        assert_same(result, row + 1 + 2)


def test_staging_is_held_until_the_device_has_read_it(device):
    vke.asarray(np.zeros(KIB, np.uint8), device=device)
    assert device.transfers.uploads.bytes_in_use == KIB
    device.synchronize()
    assert device.transfers.uploads.bytes_in_use == 0

"""Arguments are written and appended to where they lie, with the meaning that copies would have."""

import numpy as np
import pytest

import vkengine as vke
from onnx_text import parse
from runtime_support import MIB, open_device
from support import assert_same, random_array

APPEND = """(float[2,n,4] past, float[2,k,4] new) => (float[2,m,4] present, float[2,4] total) {
    present = Concat<axis=1>(past, new)
    axes = Constant<value_ints=[1]>()
    total = ReduceMax<keepdims=0>(present, axes) }"""


def bytes_moved(device, action):
    """A scatter is left out, as a profile counts its whole table."""
    with vke.profile(device) as profile:
        action()
    return sum(kernel.bytes for kernel in profile.kernels if kernel.name != "scatter")


def write(key):
    def step(cache, row, place):
        cache[key(place)] = row
        return cache[0, 0] + 0

    return step


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(
    "key",
    [lambda _: (1, 5), lambda _: np.s_[:, 3:4], lambda place: np.s_[:, place]],
    ids=["integers", "slices", "array"],
)
def test_writing_a_row_copies_nothing_else(rng, key, dtype, precision):
    device, step = open_device(), vke.compile(write(key), precision)
    expected, row = random_array(rng, (2, 1024, 256), dtype), random_array(rng, 256, dtype)
    cache, place = vke.asarray(expected, device=device), np.array([7])
    result = step(cache, row, place)
    assert_same(result, write(key)(expected, row, place))
    assert_same(cache, expected)
    assert device.stats().bytes_in_use < 1.1 * cache.nbytes
    assert bytes_moved(device, lambda: step(cache, row, place)) < 16 * row.nbytes


def old_and_new(a, b):
    before, view = a.sum(0), a[1]
    kept = a[0].copy()
    a[0] = b[1]
    a[2] = a[1]
    return before, kept, view, a.sum(0), a


def swap(a, b):
    kept = a.copy()
    a[...] = b
    b[...] = kept
    return (kept,)


def shift(a, b):
    a[1:] = a[:-1]
    b.T[1, ::-1] = a[:, 0]
    a += b
    return (b[0],)


def write_to_a_copy(a, b):
    c = a.copy()
    c[0] = 7
    a[1] = 9
    b[...] = c
    return (c,)


@pytest.mark.parametrize("function", [old_and_new, swap, shift, write_to_a_copy])
@pytest.mark.parametrize("view", [lambda x: x, lambda x: x[::-1, 1:]], ids=["dense", "strided"])
def test_writes_mean_what_they_do_in_numpy(rng, function, view):
    compiled = vke.compile(function)
    for rows in (3, 5, 4):
        bases = rng.integers(-99, 99, (2, rows, 6)).astype(np.int32)
        arrays = [vke.asarray(base) for base in bases]
        results = compiled(*map(view, arrays))
        wanted = [x.copy() for x in function(*map(view, bases))]
        for array, base in zip(arrays, bases, strict=True):
            assert_same(array, base)
            array[...] = 0  # Results share no memory with arguments.
        for result, expected in zip(results, wanted, strict=True):
            assert_same(result, expected)


def test_a_write_does_not_show_in_an_argument_that_overlaps():
    def function(a, b):
        a[0] = 5
        return b + a

    x = vke.asarray([1, 2])
    assert vke.compile(function)(x, x).tolist() == [6, 4]
    assert x.tolist() == [5, 2]


def test_a_large_argument_is_read_where_it_lies():
    device = open_device()
    x = vke.asarray(np.arange(12 * MIB, dtype=np.int32).reshape(-1, 4), device=device)
    second = vke.compile(lambda x: x[1] + 1)
    assert second(x).tolist() == [5, 6, 7, 8]
    assert second(x[::-1, :3]).tolist() == [12 * MIB - n for n in (7, 6, 5)]
    assert device.stats().bytes_in_use < x.nbytes + MIB


class Cache:
    """An Array that a session appends to, and what it should hold."""

    def __init__(self, session, rng, array=None, expected=None):
        self.session, self.rng = session, rng
        self.expected = np.zeros((2, 0, 4), np.float32) if expected is None else expected
        self.array = self.expected if array is None else array

    def longer(self, count=1):
        new = random_array(self.rng, (2, count, 4))
        present, total = self.session.run(None, {"past": self.array, "new": new}, on_device=True)
        expected = np.concatenate([self.expected, new], 1)
        assert_same(total, expected.max(1))
        return Cache(self.session, self.rng, present, expected)

    def check(self):
        assert_same(self.array, self.expected)


@pytest.fixture
def cache(rng):
    return Cache(vke.Session(parse(APPEND), device=open_device()), rng).longer(3)


def test_appending_copies_nothing_else_and_records_nothing(cache):
    device = cache.session.device
    cache = cache.longer(5000).longer()
    device.pool.clear()
    cache = cache.longer().longer()
    before = device.stats()
    for _ in range(5):
        cache = cache.longer()
    after = device.stats()
    assert (after.schedules, after.recordings) == (before.schedules, before.recordings)
    assert after.bytes_in_use == before.bytes_in_use < 1.5 * cache.expected.nbytes
    cache.check()


def test_every_earlier_result_stays_valid(cache):
    caches = [cache]
    for count in (1, 0, 2, 300, 1, 1, 90):
        caches.append(caches[-1].longer(count))
    for each in caches:
        each.check()


def test_a_cache_can_be_continued_twice_from_the_same_point(cache):
    first, second = cache.longer(), cache.longer(2)
    for each in (first.longer(), second.longer(), cache.longer(), first, second, cache):
        each.check()


@pytest.mark.parametrize("which", [0, 1])
@pytest.mark.parametrize(
    "change",
    [
        lambda x: x.__setitem__((0, 0), 7),
        lambda x: x.reshape(-1).__setitem__(slice(0, 4), 7),
        lambda x: x.__setitem__(([0], [0]), 7),
        vke.compile(lambda x: x.__setitem__((0, 0), 7)),
    ],
    ids=["item", "reshaped", "scatter", "compiled"],
)
def test_a_write_to_one_result_shows_in_no_other(cache, which, change):
    pair = [cache, cache.longer()]
    change(pair[which].array)
    pair[which].expected[0, 0] = 7
    for each in (*pair, pair[0].longer(), pair[1].longer()):
        each.check()


def test_one_array_can_be_the_past_of_two_results():
    step = vke.compile(lambda a, b, x: (vke.concat([a, x]), vke.concat([b, -x])))
    past, _ = step(np.int32([]), np.int32([]), np.int32([1]))
    assert [x.tolist() for x in step(past, past, np.int32([2]))] == [[1, 2], [1, -2]]

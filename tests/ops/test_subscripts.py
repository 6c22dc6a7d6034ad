import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import vkengine as vke
from support import assert_same

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=100)


@st.composite
def shapes_and_keys(draw):
    """Any mixture of slices, integers, None, `...`, integer arrays and a mask."""
    shape = draw(hnp.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=5))
    common = draw(hnp.array_shapes(min_dims=1, max_dims=2, min_side=0, max_side=3))
    key, axis, used = [], 0, set()
    while axis < len(shape):
        size = shape[axis]
        kinds = ["slice", "new", "ellipsis", "mask", *["integer", "array", "array"] * (size > 0)]
        barred = {"ellipsis"} & used | ({"array"} if "mask" in used else set())
        barred |= {"mask"} if used & {"array", "mask"} else set()
        kind = draw(st.sampled_from([kind for kind in kinds if kind not in barred]))
        used.add(kind)
        taken = draw(st.integers(0, len(shape) - axis)) if kind in ("ellipsis", "mask") else 1
        positions = st.integers(-size, max(size - 1, 0))
        sides = hnp.broadcastable_shapes(common, max_dims=len(common), min_side=min(1, *common))
        items = {
            "slice": st.slices(size),
            "new": st.none(),
            "ellipsis": st.just(...),
            "mask": hnp.arrays(bool, shape[axis : axis + taken]),
            "integer": positions,
            "array": hnp.arrays(np.int64, sides, elements=positions),
        }
        key.append(draw(items[kind]))
        axis += taken * (kind != "new")
    return shape, tuple(key)


def counting(shape, start=1):
    return np.arange(start, start + np.prod(shape), dtype=np.int32).reshape(shape)


def to_device(key):
    return tuple(vke.asarray(item) if isinstance(item, np.ndarray) else item for item in key)


def selected(x, key):
    """NumPy's result, or None after checking that vkengine also refuses the key."""
    try:
        return np.asarray(x[key])
    except IndexError:
        with pytest.raises(IndexError):
            vke.asarray(x)[key]
        return None


@seeded
@given(shapes_and_keys(), st.booleans())
def test_reading_matches_numpy(shape_and_key, key_on_device):
    shape, key = shape_and_key
    x = counting(shape)
    if (expected := selected(x, key)) is not None:
        assert_same(vke.asarray(x)[to_device(key) if key_on_device else key], expected)


@seeded
@given(shapes_and_keys(), st.booleans(), st.booleans())
def test_writing_matches_numpy(shape_and_key, is_scalar, is_compiled):
    shape, key = shape_and_key
    x = counting(shape)
    if (part := selected(x, key)) is None:
        return
    value = counting(() if is_scalar else part.shape, start=-1000)

    def assign(target, source):
        target[to_device(key)] = source

    actual = vke.asarray(x)
    (vke.compile(assign) if is_compiled else assign)(actual, vke.asarray(value))
    x[key] = value
    assert_same(actual, x)


@pytest.mark.parametrize(
    "key",
    [
        np.s_[1, :, [0, 2]],
        np.s_[:, 1, [0, 2]],
        np.s_[:, [0], ..., [1]],
        np.s_[[True, False], :, [1, 3]],
        np.s_[True],
        np.s_[:, False],
        np.s_[[]],
        np.s_[np.int8(1), np.array([2], np.uint8)],
    ],
    ids=str,
)
def test_awkward_keys(key):
    x = counting((2, 3, 4))
    assert_same(vke.asarray(x)[key], x[key])


def test_assignment_between_overlapping_views():
    expected = counting(300)
    actual = vke.asarray(expected)
    for x in (expected, actual):
        x[1:] = x[:-1]
        x[np.arange(299, 99, -1)] = x[:200].copy() if x is expected else x[:200]
        x[::2][[3, 5]] += 7
    assert_same(actual, expected)


def test_writing_by_index_reaches_programs_that_captured_the_array():
    weights = vke.asarray([1, 2, 3])
    doubled = vke.compile(lambda x: x + weights * 2)
    doubled(np.zeros(3, np.int64))
    weights[[1]] = 10
    assert_same(doubled(np.zeros(3, np.int64)), np.array([2, 20, 6]))


def test_one_bad_coordinate_does_not_spill_into_another_row():
    x = vke.asarray(counting((3, 4)))
    rows, columns = vke.asarray([0, 1, 3, -4, 2]), vke.asarray([4, -5, 0, 0, -1])
    assert_same(x[rows, columns], np.array([0, 0, 0, 0, 12], np.int32))


def test_sizes_from_shapes_and_masks_need_one_trace(rng):
    traces = []

    @vke.compile
    def pick(x):
        traces.append(None)
        half = x.shape[0] // 2
        return x[half::-1], x[-1], x[x > 0] * 2, vke.arange(half, x.shape[0])

    for length in (9, 14, 30):
        x, half = rng.integers(-9, 9, length), length // 2
        expected = x[half::-1], x[-1], x[x > 0] * 2, np.arange(half, length)
        for pair in zip(pick(x), expected, strict=True):
            assert_same(*pair)
    assert len(traces) == 1


@pytest.mark.parametrize(
    ("key", "message"),
    [
        (2, "index 2 is out of range for an axis of size 2"),
        ((0, [1, -4]), "index -4 is out of range for an axis of size 3"),
        ((0, 0, 0), "3 indices are too many"),
        ((..., ...), "only one `...`"),
        (0.5, "0.5 is not an index"),
        ("a", "'a' is not an index"),
        (slice(0.5), "is not an index"),
        (np.ones(2), "an array of float64 is not an index"),
        (np.ones(3, bool), r"a mask of shape \(3,\) does not match"),
        (([0, 1], [0, 1, 2]), "do not broadcast"),
    ],
)
def test_bad_keys(key, message):
    with pytest.raises(IndexError, match=message) as caught:
        vke.zeros((2, 3))[key]
    assert isinstance(caught.value, vke.InputError)


def test_bad_assignments():
    x = vke.zeros((2, 3))
    with pytest.raises(vke.InputError, match=r"value of shape \(2, 3\) to a selection of shape"):
        x[0] = np.ones((2, 3))
    with pytest.raises(vke.InputError, match="broadcast view"):
        vke.broadcast_to(x[0], (4, 3))[[0]] = 1

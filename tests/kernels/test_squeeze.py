import numpy as np
import pytest

import vkengine as vke
from array_support import DTYPES
from support import assert_same, device_without, random_array


@pytest.mark.parametrize("copy", [False, True])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((1, 3, 1, 2), None),
        ((8, 1), -1),
        ((1, 3, 1), (0, -1)),
        ((1, 3), ()),
        ((1, 1), None),
        ((1, 0, 2), 0),
        ((), None),
    ],
)
def test_axes(rng, shape, axis, copy):
    a = random_array(rng, shape)
    assert_same(vke.squeeze(a, axis, copy=copy), np.squeeze(a, axis))


def test_only_a_copy_runs_the_shader_and_owns_its_memory():
    x = vke.asarray(np.float32([[1, 2, 3]]))
    with vke.profile() as profile:
        view, copied = vke.squeeze(x), vke.squeeze(x, copy=True)
    assert [kernel.name for kernel in profile.kernels] == ["squeeze"]
    x[0, 1] = 9
    assert (view.tolist(), copied.tolist()) == ([1, 9, 3], [1, 2, 3])


@pytest.mark.parametrize(
    ("axis", "message"), [(1, "does not have size 1"), (2, "out of range"), ((0, -2), "twice")]
)
def test_bad_axes(axis, message):
    with pytest.raises(vke.InputError, match=message):
        vke.squeeze(np.zeros((1, 3)), axis)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_is_repacked(rng, dtype):
    a = random_array(rng, (7, 1, 12), dtype)
    assert_same(vke.squeeze(vke.asarray(a)[::-1, :, 1:], copy=True), a[::-1, 0, 1:])


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "int64"])
@pytest.mark.parametrize(
    ("shape", "axes"), [((67, 131), (1, 0)), ((2, 1, 64, 16), (0, 1, 3, 2)), ((5, 9, 3), (2, 0, 1))]
)
def test_transposing_copies(rng, shape, axes, dtype):
    a = random_array(rng, shape, dtype)
    assert_same(vke.squeeze(vke.permute_dims(a, axes), copy=True), a.transpose(axes).squeeze())


@pytest.mark.parametrize("shape", [(3, 13, 300), (2, 515, 20)])
def test_transposing_a_short_side(rng, shape):
    a = random_array(rng, shape, "float16")
    assert_same(vke.asarray(a).mT.copy(), a.mT)


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_large_copies_into_rows_that_are_not_aligned(rng, dtype):
    a, b = random_array(rng, (2, 7, 103, 101), dtype)
    x, y = vke.asarray(a), vke.asarray(b)
    with vke.profile() as profile:
        cropped = x[:, 1:-1, ::-1].copy()
        x[:, 1:, 1:-1] = y[:, :-1, 2:]
    assert [kernel.name for kernel in profile.kernels] == ["realign"] * 2
    assert_same(cropped, a[:, 1:-1, ::-1])
    a[:, 1:, 1:-1] = b[:, :-1, 2:]
    assert_same(x, a)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float64"])
def test_writes_spare_the_rest_of_a_word_on_a_plain_device(rng, dtype):
    a, b = random_array(rng, (5, 23), dtype), random_array(rng, (5, 11), dtype)
    x = vke.asarray(a, device=device_without("float64,narrow"))
    x[:, 1::2] = a[:, 1::2] = b
    assert_same(x, a)


def test_more_inputs_than_bindings_and_empty_ones():
    assert_same(vke.concat([np.int32([n]) for n in range(40)]), np.arange(40, dtype=np.int32))
    assert_same(vke.concat([np.zeros((1, 0, 2)), np.ones((1, 1, 2))], 1), np.ones((1, 1, 2)))


def test_more_workgroups_than_one_dispatch_holds(rng):
    a = np.resize(random_array(rng, 1021, np.uint8), (1, 65_536 * 1024 + 5))
    assert np.array_equal(vke.squeeze(a, copy=True).numpy(), a[0])


def test_more_than_one_binding_holds():
    a = np.arange(2**24 + 3).reshape(-1, 1)
    assert np.array_equal(vke.squeeze(vke.flip(a), copy=True).numpy(), a[::-1, 0])

"""Seeded random shapes, layouts and dtypes. Each call runs eagerly, and again under `compile`."""

import operator

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import vkengine as vke
from array_support import DTYPES, seeded, shapes, views
from support import assert_same, random_array

OPERATORS = [operator.add, operator.mul, operator.truediv, operator.le, operator.ne]


@seeded(40)
@given(st.data())
def test_operators_broadcast_and_promote(data):
    sizes = data.draw(mutually_broadcastable_shapes(num_shapes=2, max_dims=3, min_side=0))
    has_float64 = "float64" in vke.default_device().info.features
    dtypes = st.sampled_from([name for name in DTYPES if has_float64 or name != "float64"])
    (a, x), (b, y) = (data.draw(views(shape, data.draw(dtypes))) for shape in sizes.input_shapes)
    if data.draw(st.integers(0, 3)) == 3:
        b = y = data.draw(st.sampled_from([True, 3, -2.5]))
    function = data.draw(st.sampled_from(OPERATORS))
    with np.errstate(all="ignore"):
        expected = np.asarray(function(a, b))
    if expected.dtype == np.float64 and np.float64 not in (a.dtype, getattr(b, "dtype", bool)):
        expected = expected.astype(np.float32)
    for actual in (function(x, y), vke.compile(function)(x, y)):
        if expected.dtype.kind == "f":
            tolerance = 2 * np.finfo(expected.dtype).eps
            np.testing.assert_allclose(actual.numpy(), expected, rtol=tolerance, strict=True)
        else:
            assert_same(actual, expected)


def axis(shape, extra=0):
    return st.integers(-len(shape) - extra, len(shape) + extra - 1)


def axes(shape, **sizes):
    return st.lists(axis(shape), unique_by=lambda a: a % len(shape), **sizes).map(tuple)


def widths(shape):
    return st.tuples(*[st.tuples(*[st.integers(0, 9 if size else 0)] * 2) for size in shape])


COUNT, SHIFT = st.integers(0, 3), st.integers(-9, 9)
MODES = st.sampled_from(["constant", "edge", "reflect", "symmetric", "wrap"])

# By function: the fewest axes that it takes, and strategies for its other arguments.
MANIPULATIONS = {
    "flip": (1, lambda shape: [st.none() | axes(shape)]),
    "roll": (1, lambda shape: [SHIFT, st.none() | axes(shape, min_size=1)]),
    "tile": (0, lambda shape: [st.lists(COUNT, max_size=3).map(tuple)]),
    "repeat": (1, lambda shape: [COUNT, st.none() | axis(shape)]),
    "moveaxis": (2, lambda shape: [axes(shape, min_size=2, max_size=2)] * 2),
    "swapaxes": (1, lambda shape: [axis(shape)] * 2),
    "expand_dims": (0, lambda shape: [axis(shape, 1)]),
    "reshape": (0, lambda shape: [st.permutations(shape).map(tuple)]),
    "split": (1, lambda shape: [st.lists(SHIFT, max_size=2).map(tuple), axis(shape)]),
    "pad": (1, lambda shape: [widths(shape), MODES]),
    "tril": (2, lambda shape: [SHIFT]),
    "triu": (2, lambda shape: [SHIFT]),
}


@pytest.mark.parametrize("name", MANIPULATIONS)
@seeded(20)
@given(data=st.data())
def test_manipulations(name, data):
    fewest_axes, strategies = MANIPULATIONS[name]
    shape = data.draw(shapes(fewest_axes, 3))
    a, x = data.draw(views(shape, data.draw(st.sampled_from(["uint8", "float32"]))))
    arguments = [data.draw(strategy) for strategy in strategies(shape)]
    function, expected = getattr(vke, name), getattr(np, name)(a, *arguments)
    for actual in (function(x, *arguments), vke.compile(function)(x, *arguments)):
        pairs = zip(actual, expected, strict=True) if name == "split" else [(actual, expected)]
        for part, expected_part in pairs:
            assert_same(part, expected_part)


# One compiled function serves several shapes, so sizes that were frozen by mistake show.
CALLS = {
    "stack": lambda xp, a: xp.stack([a, -a], axis=-1),
    "unstack": lambda xp, a: xp.unstack(a, axis=1)[-1],
    "concat": lambda xp, a: xp.concat([a, a[:1]], axis=None),
    "roll": lambda xp, a: xp.roll(a, (1, -4), axis=(0, 1)),
    "tile": lambda xp, a: xp.tile(a, (2, a.shape[0])),
    "repeat": lambda xp, a: xp.repeat(a, xp.astype(a[:, 0] > 0, xp.int64) * 2, axis=0),
    "sections": lambda xp, a: xp.split(a, 2, axis=1)[1],
    "reflect": lambda xp, a: xp.pad(a, 3, "reflect"),
    "constants": lambda xp, a: xp.pad(a, (1, 2), constant_values=((1, 2), (3, 4))),
    "broadcast": lambda xp, a: xp.broadcast_arrays(a[:, :1], a[0])[0],
    "transposes": lambda xp, a: a.T + xp.matrix_transpose(a) + a.mT,
    "eye": lambda xp, a: xp.eye(*a.shape, k=1, dtype=xp.float32),
    "full": lambda xp, a: xp.full(a.shape[::-1], a.shape[0], dtype=xp.int32),
    "like": lambda xp, a: xp.ones_like(a) + xp.zeros_like(a) + xp.full_like(a, 2.5),
    "linspace": lambda xp, a: xp.linspace(-1, a.shape[0], a.shape[1], dtype=xp.float32),
    "meshgrid": lambda xp, a: xp.stack(xp.meshgrid(a[0], a[:, 0], a[0, :1])),
    "clip": lambda xp, a: xp.clip(a, -0.5, a[0]),
    "decimals": lambda xp, a: a.round(2) + xp.round(a * 100, -1),
    "list": lambda xp, a: xp.asarray([a[0], a[-1]]),
    "scale by size": lambda xp, a: a / a.shape[0] ** 0.5,
}


@pytest.mark.parametrize("name", CALLS)
def test_calls_at_several_sizes(rng, name):
    call = CALLS[name]
    compiled = vke.compile(lambda x: call(vke, x))
    for shape in [(5, 6), (7, 10), (2, 2), (1, 6)]:
        a = random_array(rng, shape)
        for actual in (call(vke, vke.asarray(a)), compiled(a)):
            np.testing.assert_allclose(actual.numpy(), call(np, a), 1e-6, 1e-6, strict=True)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda x: vke.stack([x, x.T]), "shapes .* differ"),
        (lambda x: vke.stack([]), "at least one"),
        (lambda x: vke.split(x, 2, 1), "no 2 equal sections"),
        (lambda x: vke.reshape(x.T, 6, copy=False), "must be copied"),
        (lambda x: vke.asarray(x, vke.int8, copy=False), "takes a copy"),
        (lambda x: vke.roll(x, (1, 2, 3), (0, 1)), "do not match"),
        (lambda x: vke.tile(x, -1), "negative"),
        (lambda x: vke.repeat(x, [1, -1], 0), "negative"),
        (lambda x: vke.moveaxis(x, (0, 1), 0), "cannot move"),
        (lambda x: vke.pad(x, -1), "negative"),
        (lambda x: vke.pad(x, [1, 2, 3]), "does not fit"),
        (lambda x: vke.pad(x, 1, "mean"), "mode must be"),
        (lambda x: vke.pad(x[:0], 1, "edge"), "axis 0 is empty"),
        (lambda x: vke.tril(x[0]), "not the shape of a matrix"),
        (lambda x: vke.zeros((2, -1)), "negative size"),
        (lambda x: vke.empty(2.5), "expected an integer"),
        (lambda x: vke.linspace(0, 1, -1), "cannot make"),
        (lambda x: vke.meshgrid(x, indexing="yx"), "indexing must be"),
    ],
)
def test_refusals(attempt, message):
    with pytest.raises(vke.InputError, match=message):
        attempt(vke.ones((2, 3)))


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        ((0.1, 0.7, 7), {}),
        ((2, 3, 1), {}),
        ((2, 3, 0), {}),
        ((5, -5, 4), {"endpoint": False}),
        ((-7, 293, 101), {"dtype": np.int32}),
        ((0.1, 1e300, 3), {"dtype": np.float64}),
    ],
)
def test_linspace(arguments, options):
    expected = np.linspace(*arguments, **{"dtype": np.float32, **options})
    actual = vke.linspace(*arguments, **options).numpy()
    np.testing.assert_allclose(actual, expected, rtol=2e-7, strict=True)
    assert_same(actual[:1], expected[:1])
    assert_same(actual[-1:], expected[-1:])

"""NumPy's further functions and methods, and what its own functions do with Arrays."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import vkengine as vke
from support import assert_same, random_array
from vkengine.ops import numpy_functions

# Each is written once, for NumPy and for vkengine.
EXPRESSIONS = [
    "xp.median(x)",
    "xp.median(gaps, 1)",
    "xp.median(x[:, :0], 1)",
    "xp.median(counts)",
    "xp.quantile(x, [0, 0.3, 1], axis=(2, 0), keepdims=True)",
    "xp.percentile(x, 37.5, -1)",
    "xp.nanmedian(gaps, 2)",
    "xp.nanpercentile(gaps, [10, 99], 2)",
    "xp.nanquantile(gaps, 0.7)",
    "xp.ptp(x, 1)",
    *(f"xp.nan{name}(gaps, 2)" for name in ["sum", "prod", "mean", "var", "std", "max", "min"]),
    "xp.nanargmax(gaps)",
    "xp.nanargmin(gaps[1:], 2)",
    "xp.nan_to_num(gaps / (x > 0), nan=3)",
    "xp.isclose(gaps / (x > 0), x / (x > 0) + 1e-4, rtol=1e-3)",
    "xp.allclose(gaps, gaps, equal_nan=True)",
    "xp.bincount(counts, minlength=12)",
    "xp.bincount(counts[:7], x[0, 0])",
    "xp.bincount(counts[:0])",
    "xp.histogram(x, 7)[0]",
    "xp.histogram(x, 7)[1]",
    "xp.histogram(counts, 4, density=True)[0]",
    "xp.histogram(counts + 2**40, [0, 2**40 + 3, 2**40 + 5])[0]",
    "xp.histogram(gaps, 5, (-1, 1), weights=x)[0]",
    "xp.cumsum(x)",
    "xp.cumprod(x, 1)",
    "xp.dot(x, x[0].T)",
    "xp.dot(x[0], x.transpose(0, 2, 1))",
    "xp.dot(x[0, 0], x[1, 1])",
    "xp.outer(x[0], x[1, 0])",
    "xp.diagonal(x, 2, 1, 2)",
    "xp.diagonal(x, -1, 2, 0)",
    "xp.diagonal(x, 9)",
    "xp.trace(x)",
    "xp.where(x > 0, x, 0)",
    "x.argsort(1)",
    "x.take([2, 0], 1).cumsum(0)",
    "np.sum(x, 1, where=x > 0, initial=2)",
    "np.max(x[:, :0], 1, initial=0)",
    "np.min(x, 2, where=x > 0, initial=1)",
    "np.mean(counts, dtype=np.float32)",
    "divmod(counts, 3)[1]",
]


@pytest.fixture
def data(rng):
    x = random_array(rng, (3, 6, 7))
    gaps = np.where(rng.random(x.shape) < 0.15, np.float32(np.nan), x)
    gaps[0, 0] = np.nan
    return {"x": x, "gaps": gaps, "counts": rng.integers(0, 9, 50)}


def evaluate(expression, xp, data):
    with warnings.catch_warnings(action="ignore"):
        return eval(expression, {"xp": xp, "np": np, **data})


def assert_like(actual, expected):
    assert (actual.shape, actual.dtype.kind) == (np.shape(expected), np.array(expected).dtype.kind)
    assert_allclose(actual.numpy(), expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_against_numpy(data, expression):
    arrays = {name: vke.asarray(x) for name, x in data.items()}
    assert_like(evaluate(expression, vke, arrays), evaluate(expression, np, data))


@pytest.mark.parametrize(
    "expression",
    [
        "np.where(x > 0, x, 0)",
        "np.where(counts > 3)[0]",
        "np.concatenate([x, x], axis=1)",
        "np.dot(x[0], np.ravel(x)[:7])",
        "np.nanstd(gaps, axis=2, ddof=1)",
        "np.median(x, axis=1)",
        "np.histogram(x, 5)[0]",
        "np.bincount(counts)",
        "np.moveaxis(np.flip(x), 0, 2)",
    ],
)
def test_numpy_functions_are_traced(data, expression):
    compiled = vke.compile(lambda arrays: evaluate(expression, np, arrays))
    for arrays in (data, {name: x[1:] for name, x in data.items()}):
        assert_like(compiled(arrays), evaluate(expression, np, arrays))


@pytest.mark.parametrize(
    ("function", "message"),
    [(np.sinc, "numpy.sinc needs values"), (lambda x: np.take(x, 9, mode="wrap"), "'mode'")],
)
def test_what_cannot_be_traced_is_named(function, message):
    with pytest.raises(vke.InputError, match=message):
        vke.compile(lambda x: function(x))(vke.ones(3))


def test_the_first_copy_to_the_host_is_logged(caplog, monkeypatch):
    monkeypatch.setattr(numpy_functions, "_reported", set())
    x = vke.asarray([3, 1, 2])
    assert isinstance(np.sum(x), vke.Array)
    assert np.shape(x) == np.asarray(x).shape
    assert not caplog.messages
    for _ in range(2):
        assert type(np.concatenate([x, x])) is np.ndarray
    (message,) = caplog.messages
    assert "numpy.concatenate" in message
    assert "vkengine.concat " in message


@pytest.mark.parametrize("name", ["argsort", "cumsum", "cumprod", "ptp", "argwhere", "trace"])
def test_numpy_functions_still_give_numpy_arrays(name):
    x = np.array([[3, 0], [2, 5]])
    result = getattr(np, name)(vke.asarray(x))
    assert isinstance(result, np.ndarray | np.generic)
    assert_same(result, getattr(np, name)(x))


def test_a_quantile_at_a_whole_rank_ignores_its_neighbours():
    x = np.float32([-np.inf, -1e30, -1e30, 5, *[1e30] * 6, np.inf])
    assert vke.quantile(x, [0, 0.3, 1]).tolist() == [-np.inf, 5, np.inf]


@pytest.mark.parametrize(
    "call",
    [
        lambda: vke.quantile([1], 1.5),
        lambda: vke.bincount([1, -1]),
        lambda: vke.bincount([1.5]),
        lambda: vke.histogram([1, np.nan]),
        lambda: vke.histogram([1], [2, 1]),
        lambda: vke.histogram([1, 2], weights=[1]),
        lambda: vke.random.choice(3, 4, replace=False),
        lambda: vke.random.choice(2, p=[0.5, 0.6]),
        lambda: vke.random.choice(2, 2, replace=False, p=[0, 1]),
        lambda: vke.nn.pixel_shuffle(vke.ones((3, 2, 2)), 2),
    ],
)
def test_bad_arguments(call):
    with pytest.raises(vke.InputError):
        call()


def test_choices_follow_their_probabilities():
    rng, p = vke.random.default_rng(0), [0.2, 0, 0.7, 0.1, 0]
    shares = np.bincount(rng.choice(5, 4000, p=p).numpy(), minlength=5) / 4000
    assert_allclose(shares, p, rtol=0.15)
    assert set(rng.choice(5, (10, 10)).numpy().ravel()) == set(range(5))
    assert sorted(rng.choice(5, 3, replace=False, p=p).tolist()) == [0, 2, 3]
    for order in (rng.permutation(50).tolist(), rng.choice(50, 50, replace=False).tolist()):
        assert order != sorted(order) == list(range(50))


def test_details_of_the_standard():
    x = vke.ones(3)
    assert x.to_device(x.device, stream=None) is x
    assert type(vke.finfo(vke.float32).eps) is float
    assert vke.finfo(x).tiny == np.finfo(np.float32).tiny
    assert x[vke.zeros(0, vke.bool)].shape == (0,)
    assert round(x.sum() / 7, 2) == 0.43
    with pytest.raises(BufferError):
        x.__dlpack__(copy=False)


def test_against_pytorch(rng):
    torch = pytest.importorskip("torch")
    functional = torch.nn.functional
    x = torch.nn.Parameter(torch.from_numpy(random_array(rng, (2, 8, 6, 4))))
    for name, argument in [
        ("normalize", 2),
        ("normalize", 3),
        ("pixel_shuffle", 2),
        ("pixel_unshuffle", 2),
    ]:
        expected = getattr(functional, name)(x, argument).detach().numpy()
        assert_like(getattr(vke.nn, name)(x, argument), expected)

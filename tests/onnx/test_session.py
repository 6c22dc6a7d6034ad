"""Feeds, results and the life of a Session."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import vkengine as vke
from onnx_text import parse, run
from support import assert_same, random_array
from vkengine.onnx import backend

TWO_WAYS = """(float[batch, 3] x, float[?, 3] y) => (float[batch, 3] sum, float[batch, 3] product) {
    sum = Add(x, y) product = Mul(x, y) }"""
X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture(scope="module")
def session():
    return vke.Session(parse(TWO_WAYS))


def test_inputs_and_outputs_are_described(session):
    assert [(x.name, x.dtype, x.shape) for x in session.inputs] == [
        ("x", np.float32, ("batch", 3)),
        ("y", np.float32, (None, 3)),
    ]
    assert [x.name for x in session.outputs] == ["sum", "product"]


def test_outputs_come_in_the_order_asked_for(session):
    product, total, again = session.run(["product", "sum", "product"], {"y": X, "x": X})
    assert_same(total, X + X)
    assert_same(product, X * X)
    assert_same(again, X * X)


@pytest.mark.parametrize(
    "feed",
    [
        X.T.copy().T,
        np.repeat(X, 2, axis=1)[:, ::2],
        np.frombuffer(X.tobytes(), np.float32).reshape(2, 3),
        X.astype(">f4"),
        X.tolist(),
    ],
    ids=["column-major", "strided", "read-only", "byte-swapped", "list"],
)
def test_unusual_feeds_just_work(session, feed):
    assert_same(session.run(["sum"], {"x": feed, "y": X})[0], X + X)


@pytest.mark.parametrize("feed", [np.array(3), np.int64(3), 3], ids=repr)
def test_scalar_feeds(feed):
    assert_same(run(parse("(int64 x) => (int64 y) { y = Neg(x) }"), x=feed)[0], np.array(-3))


@pytest.mark.parametrize(
    ("names", "feeds", "message"),
    [
        (None, {"x": X}, r"input 'y' is missing\. The model takes \['x', 'y'\]"),
        (None, {"x": X, "Y": X}, "input 'y' is missing; there is no input 'Y'"),
        (None, {"x": X, "y": X, "z": X}, "there is no input 'z'"),
        (None, {"x": X.T, "y": X}, r"'x' has shape \(3, 2\); the model expects \(batch, 3\)\."),
        (None, {"x": X, "y": X[0]}, r"'y' has shape \(3,\); the model expects \(\?, 3\)\."),
        (None, {"x": X.astype(float), "y": X}, "'x' has dtype float64; the model expects float32"),
        (None, {"x": "text", "y": X}, "'x' must be an array of float32"),
        (None, {"x": None, "y": X}, "'x' must be an array of float32"),
        (None, {"x": X, "y": np.tile(X, (2, 1))}, r"Add \(node 'sum'\).*do not broadcast"),
        (None, [X, X], "a dict from input names"),
        (["total"], {"x": X, "y": X}, r"no output 'total'\. The model has \['sum', 'product'\]"),
        ("sum", {"x": X, "y": X}, "output names come as a list"),
    ],
)
def test_wrong_calls_say_what_was_expected(session, names, feeds, message):
    session.run(None, {"x": X, "y": X})
    with pytest.raises(vke.InputError, match=message):
        session.run(names, feeds)


def test_results_on_the_device_feed_the_next_run_and_are_never_overwritten(session):
    first, _ = session.run(None, {"x": X, "y": X}, on_device=True)
    second, _ = session.run(None, {"x": first, "y": X}, on_device=True)
    assert isinstance(second, vke.Array)
    assert_same(first, 2 * X)
    assert_same(second, 3 * X)


def test_a_session_runs_inside_a_compiled_function(session):
    @vke.compile
    def pipeline(x):
        return session.run(["product"], {"x": x + 1, "y": X[:1]})[0] * 2

    for x in (X, np.tile(X, (3, 1))):
        assert_same(pipeline(x), (x + 1) * X[:1] * 2)


def test_threads_get_the_serial_results(rng, session):
    feeds = [random_array(rng, (1 + i % 5, 3)) for i in range(64)]
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda x: session.run(None, {"x": x, "y": x})[1], feeds)
    for x, result in zip(feeds, results, strict=True):
        assert_same(result, x * x)


def test_a_feed_may_replace_an_initializer_that_is_also_an_input():
    session = vke.Session(parse(TWO_WAYS, y=X[:1]))
    assert [x.name for x in session.inputs] == ["x"]
    assert_same(session.run(["sum"], {"x": X})[0], X + X[:1])
    assert_same(session.run(["sum"], {"x": X, "y": X})[0], X + X)


def test_closing_gives_memory_back(device):
    def in_use():
        device.synchronize()
        return device.stats().bytes_in_use

    weight = np.ones((1024, 1024), np.float32)
    model = parse("(float[1] x) => (float[1024, 1024] y) { y = Add(x, w) }", w=weight)
    gc.collect()
    before = in_use()
    with vke.Session(model) as session:
        session.run(None, {"x": np.float32([1])})
        assert in_use() > before + weight.nbytes
    assert in_use() <= before
    with pytest.raises(vke.InputError, match="closed"):
        session.run(None, {"x": np.float32([1])})


@pytest.mark.parametrize(("precision", "hints"), [("fp32", 1), ("fp16", 0)])
def test_a_float16_model_says_once_what_is_faster(caplog, precision, hints):
    session = vke.Session(parse("(float16[n] x) => (float16[n] y) { y = Neg(x) }"), precision)
    for size in (1, 2):
        assert session.run(None, {"x": np.ones(size, np.float16)})[0].dtype == np.float16
    assert sum('precision="fp16"' in message for message in caplog.messages) == hints


def test_the_backend_runs_a_single_node():
    (y,) = backend.run_node(onnx.helper.make_node("Sub", ["a", "b"], ["y"]), [X, X[0]])
    assert_same(y, X - X[0])


@pytest.mark.parametrize(
    ("kind", "feed"), [("float16", [[70000.0]]), ("int8", [[300]]), ("int8", [np.int64([300])])]
)
def test_python_values_that_do_not_fit_are_refused(kind, feed):
    session = vke.Session(parse(f"({kind}[1,1] x) => ({kind}[1,1] y) {{ y = Identity(x) }}"))
    with pytest.raises(vke.InputError, match="do not fit"):
        session.run(None, {"x": feed})


@pytest.mark.parametrize("collect", [iter, np.array])
def test_output_names_in_any_iterable(collect):
    session = vke.Session(parse("(float x) => (float y, float z) { y = Neg(x) z = Abs(x) }"))
    assert session.run(collect(["z", "y"]), {"x": 2}) == [2, -2]

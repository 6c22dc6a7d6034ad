"""What ONNX's node cases leave out: bad indices, old opsets, changing shapes and randomness."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import vkengine as vke
from onnx_text import assert_like_onnxruntime, parse, run
from support import assert_same, counting, random_array

TABLE = np.arange(40, dtype=np.float32).reshape(10, 4)


@pytest.fixture
def embedding():
    text = "(int64[n] ids) => (float[n, 4] rows) { rows = Gather(table, ids) }"
    return vke.Session(parse(text, table=TABLE))


@pytest.mark.parametrize(
    ("node", "good", "bad", "problem"),
    [
        ("Gather(x, i)", [9, -10], [0, 10], "index 10 .* size 10"),
        ("Gather(x, i)", [9, -10], [2**32, 0], "an index .* size 10"),
        ("GatherElements<axis=1>(x, i)", [[3]], [[-5]], "index -5 .* size 4"),
        ("GatherND(x, i)", [[0, 3]], [[0, 4]], "index 4 .* size 4"),
        ("ScatterElements(x, i, one)", [[9]], [[-11]], "index -11 .* size 10"),
        ("ScatterND(x, i, one)", [[[9, 3]]], [[[10, 0]]], "index 10 .* size 10"),
    ],
)
def test_a_bad_index_names_the_node_and_leaves_the_session_usable(node, good, bad, problem):
    text = f"(float[10, 4] x, int64[] i) => (float[] y) {{ y = {node} }}"
    model = parse(text, one=np.ones((1, 1), np.float32))
    session = vke.Session(model)
    (before,) = session.run(None, {"x": TABLE, "i": np.array(good)})
    with pytest.raises(vke.InputError, match=f"node 'y': {problem}"):
        session.run(None, {"x": TABLE, "i": np.array(bad)})
    assert_same(session.run(None, {"x": TABLE, "i": np.array(good)})[0], before)


def test_a_bad_constant_index_is_refused_on_every_run():
    model = parse("(float[10, 4] x) => (float[] y) { y = Gather(x, i) }", i=[1, 12])
    session = vke.Session(model)
    for _ in range(2):
        with pytest.raises(vke.InputError, match=r"node 'y'.*index 12"):
            session.run(None, {"x": TABLE})


def test_checking_costs_no_stage_and_no_submission(embedding):
    embedding.run(None, {"ids": np.array([1, 2])})
    with counting() as made:
        embedding.run(None, {"ids": np.array([3, 4])})
    assert (made.submits, made.downloads) == (1, 0)


def test_on_the_device_the_error_comes_with_the_result(embedding):
    (rows,) = embedding.run(None, {"ids": np.array([1, 77])}, on_device=True)
    with pytest.raises(vke.InputError, match="node 'rows': index 77"):
        rows.numpy()
    with pytest.raises(vke.InputError, match="index 77"):
        (rows + 1).numpy()


def test_each_thread_sees_only_its_own_faults(embedding):
    together = threading.Barrier(4)

    def work(thread):
        together.wait()
        for _ in range(30):
            if thread % 2:
                with pytest.raises(vke.InputError, match=f"index {100 + thread} "):
                    embedding.run(None, {"ids": np.array([0, 100 + thread])})
            else:
                (rows,) = embedding.run(None, {"ids": np.array([0, thread])})
                assert_same(rows, TABLE[[0, thread]])

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(4)))


@pytest.mark.parametrize(
    ("opset", "nodes"),
    [
        (7, "y = ReduceMean<axes=[0, -1], keepdims=0>(x)"),
        (11, "y = ReduceLogSumExp(x)"),
        (11, "y = Hardmax(x)"),
        (9, "y, i = TopK<k=2, axis=1>(x)"),
        (7, "y = Dropout<ratio=0.3>(x)"),
        (9, "y = Scatter<axis=1>(x, corner, updates)"),
        (13, "y = GatherElements<axis=1>(x, corner)"),
        (13, "r = Round(x) y = Unique<sorted=0>(r)"),
        (13, "p = Relu(x) i = NonZero(p) t = Transpose(i) y = GatherND(x, t)"),
        (14, "y = CumSum<exclusive=1, reverse=1>(x, one)"),
        (13, "s = Shape(x) n = Gather(s, one) i = Range(one, n, one) y = Gather<axis=1>(x, i)"),
    ],
)
def test_like_onnxruntime_as_shapes_change(rng, opset, nodes):
    weights = {"one": 1, "corner": [[[2, 0]], [[1, 1]]], "updates": random_array(rng, (2, 1, 2))}
    used = {name: value for name, value in weights.items() if name in nodes}
    model = parse(f"(float[a, b, c] x) => (float[] y) {{ {nodes} }}", opset, **used)
    shapes = [(3, 4, 5), (2, 7, 2)]
    assert_like_onnxruntime(model, *[{"x": random_array(rng, shape)} for shape in shapes])


def test_an_integer_mean_rounds_towards_zero():
    model = parse("(int32[2, 2] x) => (int32[] y) { y = ReduceMean<axes=[1]>(x) }", 13)
    assert_like_onnxruntime(model, {"x": np.array([[-3, -4], [3, 4]], np.int32)})


def test_determinants_with_pivoting_and_of_singular_matrices(rng):
    x = random_array(rng, (4, 5, 5))
    x[0, 0, 0] = x[1, :, 2] = 0
    (actual,) = run(parse("(float[4, 5, 5] x) => (float[4] y) { y = Det(x) }"), x=x)
    np.testing.assert_allclose(actual, np.linalg.det(x), rtol=1e-4)


@pytest.mark.parametrize(
    ("node", "mean", "deviation"),
    [
        ("RandomNormal<shape=[20000], mean=2.0, scale=3.0, seed=1.0>()", 2, 3),
        ("RandomNormalLike<seed=1.0>(x)", 0, 1),
        ("RandomUniform<shape=[20000], low=1.0, high=4.0, seed=1.0>()", 2.5, 0.75**0.5),
        ("RandomUniformLike<seed=1.0>(x)", 0.5, 12**-0.5),
        ("Bernoulli<seed=1.0>(x)", 0.2, 0.4),
        ("Dropout<seed=1>(x, ratio, training)", 0.2, 0.1),
        ("Multinomial<sample_size=20000, seed=1.0>(logits)", 1.6, 0.8),
    ],
)
def test_random_operators_draw_anew_and_follow_their_seed(node, mean, deviation):
    logits = np.float32([[0, -np.inf, np.log(4), -np.inf]]) + 200
    text = f"(float[20000] x) => (float[] y) {{ r = {node} y = Cast<to=1>(r) }}"
    model = parse(text, ratio=np.float32(0.2), training=True, logits=logits)
    session, feeds = vke.Session(model), {"x": np.full(20000, 0.2, np.float32)}
    (first,), (second,) = session.run(None, feeds), session.run(None, feeds)
    assert not np.array_equal(first, second)
    assert_same(run(model, **feeds)[0], first)
    np.testing.assert_allclose([first.mean(), first.std()], [mean, deviation], atol=deviation / 30)

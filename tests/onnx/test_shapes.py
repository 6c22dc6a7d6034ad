"""Arithmetic on shapes stays on the host, and one trace serves all sizes."""

import numpy as np
import pytest

import vkengine as vke
from onnx_text import assert_like_onnxruntime, parse
from support import assert_same, counting, random_array

WEIGHTS = {
    "first": np.int64([0]),
    "second": np.int64([1]),
    "open": np.int64([-1]),
    "zero": np.int64(0),
    "one": np.int64(1),
    "two": np.int64([2]),
    "half": np.float32(0.5),
}
BODIES = {
    "reshape": """
        rows = Gather(shape, first) target = Concat <axis = 0> (two, open, rows)
        y = Reshape(x, target)""",
    "scale by a root of a size": """
        last = Slice(shape, second, two) real = Cast <to = 1> (last) root = Sqrt(real)
        y = Div(x, root)""",
    "sizes routed through floats": """
        real = Cast <to = 1> (shape) halved = Mul(real, half) up = Ceil(halved)
        ends = Cast <to = 7> (up) starts = Sub(ends, ends) y = Slice(x, starts, ends)""",
    "PyTorch's expand": """
        target = Concat <axis = 0> (two, open, open) rank = Shape(target)
        ones = ConstantOfShape <value = int64[1] {1}> (rank) marks = Neg(ones)
        kept = Equal(target, marks) sizes = Where(kept, ones, target) y = Expand(x, sizes)""",
    "positions": """
        length = Gather(shape, one) steps = Range(zero, length, one)
        real = Cast <to = 1> (steps) y = Add(x, real)""",
    "a filled tensor": "filled = ConstantOfShape <value = float[1] {2}> (shape) y = Mul(x, filled)",
    "the product of sizes": "count = ReduceProd(shape) y = Reshape(x, count)",
    "padding to a multiple": """
        four = Add(two, two) rest = Mod(shape, four) lacking = Sub(four, rest)
        pads = Concat <axis = 0> (first, first, lacking) y = Pad(x, pads)""",
    "equal parts": "a, b = Split <axis = 1, num_outputs = 2> (x) y = Sub(a, b)",
    "a shape as the result": "y = Cast <to = 1> (shape)",
}


@pytest.mark.parametrize("body", BODIES)
def test_one_trace_without_waits_serves_all_sizes(rng, body):
    text = f"(float[batch, length] x) => (float[] y) {{ shape = Shape(x) {BODIES[body]} }}"
    feeds = [{"x": random_array(rng, shape)} for shape in [(3, 6), (1, 4), (4, 4), (7, 70)]]
    with counting() as made:
        assert_like_onnxruntime(parse(text, **WEIGHTS), *feeds)
    assert (made.traces, made.downloads) == (1, 0)


STEERED = """(float[n] x, int64[1] count) => (float[] y) {
    end = Add(count, second) y = Slice(x, first, end) }"""


def test_a_numpy_feed_that_steers_a_shape_is_read_on_the_host():
    feeds = [{"x": np.arange(9, dtype=np.float32), "count": np.int64([n])} for n in (2, 5, 2, -1)]
    with counting() as made:
        assert_like_onnxruntime(parse(STEERED, **WEIGHTS), *feeds)
    assert (made.traces, made.downloads) == (1, 0)


def test_an_array_that_steers_a_shape_is_read_back():
    session, x = vke.Session(parse(STEERED, **WEIGHTS)), np.arange(9, dtype=np.float32)
    with counting() as made:
        for count in (2, 5):
            (y,) = session.run(None, {"x": x, "count": vke.asarray([count])})
            assert_same(y, x[: count + 1])
    assert (made.traces, made.downloads) == (1, 3)  # one to trace, and one for each run


def test_a_size_computed_from_data_is_read_back_once():
    text = """(int64[n] durations, float[m] x) => (float[] y) {
        total = ReduceSum(durations) head = Slice(x, first, total)
        twice = Mul(total, two) tail = Slice(x, total, twice)
        y = Concat <axis = 0> (tail, head) }"""
    x = np.arange(200, dtype=np.float32)
    feeds = [{"durations": np.full(70, n), "x": x} for n in (1, 0, 2)]
    with counting() as made:
        assert_like_onnxruntime(parse(text, **WEIGHTS), *feeds)
    assert (made.traces, made.downloads) == (1, 1 + len(feeds))

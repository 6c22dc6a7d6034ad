"""However a model is damaged, it either runs or raises one of vkengine's own errors."""

import contextlib

import numpy as np
import onnx
import pytest

import vkengine as vke
from onnx_text import parse

MODEL = """(float[n, 6] x) => (float[] y) {
        shape = Shape(x) rows = Gather(shape, first) target = Concat <axis = 0> (rows, sizes)
        cube = Reshape(x, target) turned = Transpose <perm = [0, 2, 1]> (cube)
        a, b = Split <axis = 2, num_outputs = 2> (turned) wide = Expand(a, sizes_reversed)
        padded = Pad <mode = "wrap"> (wide, pads) part = Slice(padded, first, last, last)
        tiled = Tile(part, repeats) flat = Flatten <axis = 1> (tiled) g = local.twice(flat)
        y = Loop(count, "", g) <body = step (int64 i, bool c, float[] u) => (bool c, float[] v) {
            real = Cast <to = 1> (i) v = Add(u, real) }> }
    <domain: "local", opset_import: ["": 21]> twice (x) => (y) { y = Add(x, x) }"""
WEIGHTS = {
    "first": [0],
    "last": [2],
    "sizes": [2, 3],
    "sizes_reversed": [3, 2],
    "pads": [0, 1, 0, 0, 0, 1],
    "repeats": [1, 2, 1],
    "count": 2,
}
AWKWARD_NUMBERS = [-(2**63), -(2**31), -7, -1, 0, 1, 2, 5, 2**40, 2**63 - 1]
FEEDS = {"x": np.ones((2, 6), np.float32)}


def damage_bytes(model, rng):
    data = bytearray(model.SerializeToString())
    data[rng.integers(len(data))] ^= 1 << rng.integers(8)
    return data


def damage_numbers(model, rng):
    attributes = [x for node in model.graph.node for x in node.attribute]
    rng.choice(attributes).i = rng.choice(AWKWARD_NUMBERS)
    return model


def damage_weights(model, rng):
    tensor = rng.choice(model.graph.initializer)
    values = onnx.numpy_helper.to_array(tensor).copy()
    values.flat[rng.integers(values.size)] = rng.choice(AWKWARD_NUMBERS)
    tensor.raw_data = values.tobytes()
    return model


def damage_edges(model, rng):
    names = ["", "x", *WEIGHTS, *(name for node in model.graph.node for name in node.output)]
    inputs = rng.choice(model.graph.node).input
    inputs[rng.integers(len(inputs))] = rng.choice(names)
    return model


def test_the_undamaged_model_runs():
    (y,) = vke.Session(parse(MODEL, **WEIGHTS)).run(None, FEEDS)
    np.testing.assert_array_equal(y, np.full((2, 16), 3))


@pytest.mark.parametrize("count", [100, pytest.param(2000, marks=pytest.mark.large)])
@pytest.mark.parametrize("damage", [damage_bytes, damage_numbers, damage_weights, damage_edges])
def test_only_our_own_errors_escape(rng, damage, count):
    for _ in range(count):
        with contextlib.suppress(vke.Error):
            vke.Session(damage(parse(MODEL, **WEIGHTS), rng)).run(None, FEEDS)

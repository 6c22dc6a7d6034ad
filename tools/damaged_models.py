"""Small models with one random defect. Each must either run or raise one of vkengine's errors."""

import contextlib
import os
import random
from collections.abc import Callable
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import onnx

import vkengine as vke

AWKWARD_NUMBERS = [-(2**63), -(2**31), -7, -1, 0, 1, 2, 5, 2**40, 2**63 - 1]
# A defect may also just make a model large, which is no fault but takes long.
_LIMITS = {"VKENGINE_MAX_ELEMENTS": str(2**22), "VKENGINE_MAX_LOOP_STEPS": "200"}


class Specimen(NamedTuple):
    text: str
    weights: dict[str, Any]
    shape: tuple[int, ...]  # of the input

    def model(self) -> onnx.ModelProto:
        header = '<ir_version: 10, opset_import: ["": 21, "local": 1]> model'
        model = onnx.parser.parse_model(f"{header} {self.text}")
        for name, value in self.weights.items():
            model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
        return model

    def feeds(self) -> dict[str, Any]:
        return {"x": _ramp(*self.shape)}


def _ramp(*shape: int) -> Any:
    return np.linspace(-1, 1, np.prod(shape), dtype=np.float32).reshape(shape)


SHAPES = Specimen(
    """(float[n, 6] x) => (float[] y) {
        shape = Shape(x) rows = Gather(shape, first) target = Concat <axis = 0> (rows, sizes)
        cube = Reshape(x, target) turned = Transpose <perm = [0, 2, 1]> (cube)
        a, b = Split <axis = 2, num_outputs = 2> (turned) wide = Expand(a, sizes_reversed)
        padded = Pad <mode = "wrap"> (wide, pads) part = Slice(padded, first, last, last)
        tiled = Tile(part, repeats) flat = Flatten <axis = 1> (tiled) g = local.twice(flat)
        y = Loop(count, "", g) <body = step (int64 i, bool c, float[] u) => (bool c, float[] v) {
            real = Cast <to = 1> (i) v = Add(u, real) }> }
    <domain: "local", opset_import: ["": 21]> twice (x) => (y) { y = Add(x, x) }""",
    {
        "first": [0],
        "last": [2],
        "sizes": [2, 3],
        "sizes_reversed": [3, 2],
        "pads": [0, 1, 0, 0, 0, 1],
        "repeats": [1, 2, 1],
        "count": 2,
    },
    (2, 6),
)
VISION = Specimen(
    """(float[n, 2, 6, 6] x) => (float[] y) {
        c = Conv <pads = [1, 1, 1, 1], strides = [1, 1], dilations = [1, 1], group = 1> (x, w, b)
        normal = BatchNormalization <epsilon = 0.01> (c, b, b, b, variance) r = Relu(normal)
        p = MaxPool <kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 0> (r)
        large = Resize <mode = "linear"> (p, "", scales) d = DepthToSpace <blocksize = 2> (large)
        t = ConvTranspose <strides = [2, 2], output_padding = [0, 0]> (d, upward)
        a = AveragePool <kernel_shape = [3, 3], pads = [0, 1, 0, 1]> (t) g = GlobalAveragePool(a)
        flat = Squeeze(g, axes) y = Gemm <transB = 1, alpha = 0.5> (flat, head, b) }""",
    {
        "w": _ramp(4, 2, 3, 3),
        "b": _ramp(4),
        "variance": _ramp(4) + 2,
        "scales": np.array([1, 1, 2, 2], np.float32),
        "upward": _ramp(1, 3, 2, 2),
        "axes": [2, 3],
        "head": _ramp(4, 3),
    },
    (1, 2, 6, 6),
)
TEXT = Specimen(
    """(float[n, 4, 8] x) => (float[] y, int64[] best) {
        words = Gather <axis = 0> (table, ids) sum = Add(x, words)
        h = LayerNormalization <axis = -1> (sum, gain, gain) q = MatMul(h, w)
        scores = Einsum <equation = "bik,bjk->bij"> (q, h) seen = Trilu <upper = 0> (scores)
        p = Softmax <axis = -1> (seen) mixed = MatMul(p, h) running = CumSum(mixed, axis)
        changed = ScatterND(running, places, gain) mean = ReduceMean <keepdims = 0> (changed, axes)
        top, best = TopK <axis = -1> (mean, k) y = Clip(top, low) }""",
    {
        "table": _ramp(5, 8),
        "ids": [4, 0, 2, 2],
        "gain": _ramp(8),
        "w": _ramp(8, 8),
        "axis": 1,
        "places": [0, 1],
        "axes": [1],
        "k": [3],
        "low": np.float32(-9),
    },
    (2, 4, 8),
)
SPECIMENS = [SHAPES, VISION, TEXT]


def _damage_bytes(model: onnx.ModelProto, rng: random.Random) -> bytes:
    data = bytearray(model.SerializeToString())
    data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
    return bytes(data)


def _damage_attribute(model: onnx.ModelProto, rng: random.Random) -> None:
    attribute = rng.choice([x for node in model.graph.node for x in node.attribute])
    if attribute.ints and rng.random() < 0.3:
        attribute.ints[:] = rng.choice([attribute.ints[1:], [*attribute.ints, 1], []])
    elif attribute.ints:
        attribute.ints[rng.randrange(len(attribute.ints))] = rng.choice(AWKWARD_NUMBERS)
    else:
        attribute.i = rng.choice(AWKWARD_NUMBERS)
        attribute.f = rng.choice([0, -1, np.nan, np.inf])
        attribute.s = attribute.s[1:]


def _damage_weight(model: onnx.ModelProto, rng: random.Random) -> None:
    tensor = rng.choice(model.graph.initializer)
    values = onnx.numpy_helper.to_array(tensor).copy()
    special = [np.nan, np.inf] * (values.dtype.kind == "f")
    values.flat[rng.randrange(values.size)] = rng.choice([*AWKWARD_NUMBERS, *special])
    tensor.raw_data = values.tobytes()


def _damage_form(model: onnx.ModelProto, rng: random.Random) -> None:
    tensor = rng.choice(model.graph.initializer)
    values = onnx.numpy_helper.to_array(tensor)
    forms = [values.ravel(), values[None], values.T, np.atleast_1d(values)[:0], values.ravel()[0]]
    forms += [values.astype(dtype) for dtype in (bool, np.int8, np.int64, np.float16, np.float32)]
    tensor.CopyFrom(onnx.numpy_helper.from_array(np.asarray(rng.choice(forms)), tensor.name))


def _damage_edge(model: onnx.ModelProto, rng: random.Random) -> None:
    graph = model.graph
    names = ["", "x", *(x.name for x in graph.initializer), *(x.output[0] for x in graph.node)]
    inputs = rng.choice(graph.node).input
    inputs[rng.randrange(len(inputs))] = rng.choice(names)


def _damage_operator(model: onnx.ModelProto, rng: random.Random) -> None:
    node = rng.choice(model.graph.node)
    node.op_type = rng.choice(sorted({schema.name for schema in onnx.defs.get_all_schemas()}))
    if rng.random() < 0.8:
        del node.attribute[:]


def _damage_opset(model: onnx.ModelProto, rng: random.Random) -> None:
    model.opset_import[0].version = rng.randint(-1, 30)


DAMAGES: list[Callable[[onnx.ModelProto, random.Random], bytes | None]] = [
    *[_damage_bytes, _damage_attribute, _damage_weight] * 2,
    *[_damage_form, _damage_edge, _damage_operator] * 2,
    _damage_opset,
]


def check(seed: int) -> None:
    """Raises whatever escapes that is no `vkengine.Error`."""
    rng = random.Random(seed)
    specimen = SPECIMENS[seed % len(SPECIMENS)]
    model = specimen.model()
    data = rng.choice(DAMAGES)(model, rng) or model.SerializeToString()
    with mock.patch.dict(os.environ, _LIMITS), contextlib.suppress(vke.Error):
        try:
            vke.Session(data).run(None, specimen.feeds())
        except vke.DeviceError as error:
            raise AssertionError("a model must not be able to upset the device") from error

"""ResNet-50 and BERT-base as ONNX graphs with seeded random weights.

They are written out here, as exporters write them, because importing PyTorch and exporting would
take several times as long as the whole benchmark.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

Feeds = dict[str, NDArray[Any]]

_MOST_LAYERS = 12
_BRANCH_GAIN = 0.4  # Trained residual branches add small corrections.
_LENGTH, _HEAD_SIZE = 128, 64


class _Graph:
    def __init__(self) -> None:
        self._rng = np.random.default_rng(0)
        opsets = [helper.make_opsetid("", 17)]
        self.model = helper.make_model(
            onnx.GraphProto(name="g"), opset_imports=opsets, ir_version=8
        )

    def node(self, operator: str, *inputs: str, name: str = "", **attributes: Any) -> str:
        name = name or f"node{len(self.model.graph.node)}"
        self.model.graph.node.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def constant(self, value: Any, dtype: type = np.float32) -> str:
        name = f"weight{len(self.model.graph.initializer)}"
        self.model.graph.initializer.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def random(self, shape: tuple[int, ...], spread: float, mean: float = 0) -> str:
        return self.constant(self._rng.standard_normal(shape, np.float32) * spread + mean)

    def finished(self, feeds: Feeds, output: str) -> onnx.ModelProto:
        for name, x in feeds.items():
            kind = helper.np_dtype_to_tensor_dtype(x.dtype)
            described = helper.make_tensor_value_info(name, kind, ["batch", *x.shape[1:]])
            self.model.graph.input.append(described)
        self.model.graph.output.append(
            helper.make_tensor_value_info(output, TensorProto.FLOAT, None)
        )
        return self.model


def _images(batch: int, small: bool) -> Feeds:
    """Noise over four coloured tiles, because pooling makes all images of pure noise alike."""
    rng, half = np.random.default_rng(batch), 16 if small else 112
    tiles = rng.standard_normal((batch, 3, 2, 2)).repeat(half, 2).repeat(half, 3)
    return {"image": (0.6 * tiles + 0.8 * rng.standard_normal(tiles.shape)).astype(np.float32)}


def _resnet(small: bool) -> onnx.ModelProto:
    g = _Graph()

    def conv(x: str, channels: int, filters: int, side: int, stride: int, gain: float) -> str:
        weights = g.random((filters, channels, side, side), gain / side / channels**0.5)
        bias = g.random((filters,), 0.1)
        return g.node("Conv", x, weights, bias, strides=[stride] * 2, pads=[side // 2] * 4)

    width = channels = 16 if small else 64
    x = g.node("Relu", conv("image", 3, width, 7, 2, 2**0.5))
    x = g.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, blocks in enumerate([2, 1] if small else [3, 4, 6, 3]):
        for block in range(blocks):
            inner, stride = width << stage, 2 if stage and not block else 1
            y = g.node("Relu", conv(x, channels, inner, 1, 1, 2**0.5))
            y = g.node("Relu", conv(y, inner, inner, 3, stride, 2**0.5))
            y = conv(y, inner, 4 * inner, 1, 1, _BRANCH_GAIN)
            shortcut = x if block else conv(x, channels, 4 * inner, 1, stride, 1)
            x, channels = g.node("Relu", g.node("Add", y, shortcut)), 4 * inner
    x = g.node("Flatten", g.node("GlobalAveragePool", x))
    head = g.random((1000, channels), channels**-0.5), g.random((1000,), 0.1)
    return g.finished(_images(1, small), g.node("Gemm", x, *head, transB=1))


def _sentences(batch: int, small: bool) -> Feeds:
    """Every row ends in padding, so an engine that ignores the mask gets a wrong answer."""
    rng = np.random.default_rng(batch)
    mask = np.arange(_LENGTH) < rng.integers(_LENGTH // 2, _LENGTH - 8, (batch, 1))
    ids = rng.integers(1, _vocabulary(small), (batch, _LENGTH)) * mask
    return {"ids": ids, "mask": mask.astype(np.int64)}


def _vocabulary(small: bool) -> int:
    return 1000 if small else 30522


def _bert(small: bool) -> onnx.ModelProto:
    g, width = _Graph(), 128 if small else 768

    def linear(x: str, rows: int, columns: int, gain: float = 1) -> str:
        product = g.node("MatMul", x, g.random((rows, columns), gain * rows**-0.5))
        return g.node("Add", g.random((columns,), 0.1), product)

    def normalised_sum(x: str, y: str) -> str:
        affine = g.random((width,), 0.15, 1), g.random((width,), 0.1)
        return g.node("LayerNormalization", g.node("Add", x, y), *affine, epsilon=1e-12)

    def heads(x: str, order: list[int]) -> str:
        shape = g.constant([0, 0, width // _HEAD_SIZE, _HEAD_SIZE], np.int64)
        return g.node("Transpose", g.node("Reshape", linear(x, width, width), shape), perm=order)

    seen = g.node("Cast", "mask", to=TensorProto.FLOAT)
    seen = g.node("Unsqueeze", seen, g.constant([1, 2], np.int64))
    hidden = g.node("Sub", g.constant(1), seen)
    mask = g.node("Mul", hidden, g.constant(np.finfo(np.float32).min), name="masking")
    words = g.node("Gather", g.random((_vocabulary(small), width), 0.5), "ids")
    x = normalised_sum(words, g.random((_LENGTH, width), 0.5))
    for layer in range(2 if small else _MOST_LAYERS):
        q, k, v = heads(x, [0, 2, 1, 3]), heads(x, [0, 2, 3, 1]), heads(x, [0, 2, 1, 3])
        scores = g.node("Div", g.node("MatMul", q, k), g.constant(_HEAD_SIZE**0.5))
        weights = g.node("Add", scores, mask, name=f"masked{layer}")
        weights = g.node("Softmax", weights, name=f"softmax{layer}")
        y = g.node("Transpose", g.node("MatMul", weights, v), perm=[0, 2, 1, 3])
        y = g.node("Reshape", y, g.constant([0, 0, width], np.int64))
        x = normalised_sum(linear(y, width, width, _BRANCH_GAIN), x)
        y = linear(x, width, 4 * width)
        gate = g.node("Add", g.node("Erf", g.node("Div", y, g.constant(2**0.5))), g.constant(1))
        y = g.node("Mul", g.node("Mul", y, gate), g.constant(0.5))
        x = normalised_sum(linear(y, 4 * width, width, _BRANCH_GAIN), x)
    return g.finished(_sentences(1, small), x)


class Network(NamedTuple):
    """Its functions take whether to make a miniature, for software drivers."""

    title: str
    build: Callable[[bool], onnx.ModelProto]
    feeds: Callable[[int, bool], Feeds]  # of a batch size
    is_convolutional: bool
    unquantized: tuple[str, ...] = ()  # the nodes whose values no scale can span


_MASKED = [f"{name}{layer}" for layer in range(_MOST_LAYERS) for name in ("masked", "softmax")]
NETWORKS = {
    "resnet50": Network("ResNet-50", _resnet, _images, is_convolutional=True),
    "bert": Network("BERT-base", _bert, _sentences, False, ("masking", *_MASKED)),
}

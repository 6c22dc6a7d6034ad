"""What is planned on each chip, at the sizes of real work. Nothing runs, so all data is zero."""

import itertools
import logging
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import vkengine as vke
from tools.bench.llama import onnx_files
from tools.bench.llama.sizes import DECODERS
from vkengine import image, nn
from vkengine.ops.quantized.products import integer_matmul

_DTYPES = {"fp32": vke.float32, "fp16": vke.float16}


def transformer(precision: str) -> None:
    """One layer of BERT-base."""
    width, heads = 768, 12
    square, up, down = (vke.zeros(x) for x in [(width,) * 2, (3072, width), (width, 3072)])
    bias, inner_bias = vke.zeros(width), vke.zeros(3072)
    projections = [vke.zeros((width, width)) for _ in "qkv"]

    def layer(x: vke.Array, mask: vke.Array) -> vke.Array:
        q, k, v = (
            nn.linear(x, weight, bias).reshape(*x.shape[:2], heads, -1).transpose(0, 2, 1, 3)
            for weight in projections
        )
        mixed = nn.scaled_dot_product_attention(q, k, v, mask).transpose(0, 2, 1, 3)
        x = nn.layer_norm(x + nn.linear(mixed.reshape(x.shape), square, bias), (width,), bias, bias)
        hidden = nn.gelu(nn.linear(x, up, inner_bias))
        return nn.layer_norm(x + nn.linear(hidden, down, bias), (width,), bias, bias)

    for batch, length in (1, 16), (1, 128), (16, 128):
        feeds = vke.zeros((batch, length, width)), vke.zeros((batch, 1, 1, length))
        vke.compile(layer, precision)(*feeds)


def cnn(precision: str) -> None:
    """A stem, two residual blocks, a separable block and a classifier."""

    def conv(inputs: int, outputs: int, side: int, stride: int = 1, groups: int = 1) -> Any:
        weight, bias = vke.zeros((outputs, inputs // groups, side, side)), vke.zeros(outputs)
        return lambda x: nn.conv2d(x, weight, bias, stride, side // 2, groups=groups)

    stem, depthwise, pointwise = conv(3, 64, 7, 2), conv(256, 256, 3, groups=256), conv(256, 512, 1)
    blocks = [
        (conv(n, 2 * n, 3, 2), conv(2 * n, 2 * n, 3), conv(n, 2 * n, 1, 2)) for n in (64, 128)
    ]
    classes = vke.zeros((1000, 512)), vke.zeros(1000)

    def network(x: vke.Array) -> vke.Array:
        x = nn.max_pool2d(nn.relu(stem(x)), 3, 2, 1)
        for first, second, shortcut in blocks:
            x = nn.relu(second(nn.relu(first(x))) + shortcut(x))
        x = nn.relu(pointwise(nn.hardswish(depthwise(x))))
        return nn.softmax(nn.linear(vke.mean(x, axis=(2, 3)), *classes))

    for batch in 1, 8:
        vke.compile(network, precision)(vke.zeros((batch, 3, 224, 224)))


def decoder(precision: str) -> None:
    """One layer of a 1B decoder in 4 bits: a prompt, and steps at a short and a long context."""
    sizes = DECODERS["1b-q4"]._replace(layers=1, vocabulary=4096)
    with tempfile.TemporaryDirectory() as scratch:
        onnx_files.write(sizes, folder := Path(scratch, "decoder"))
        name = onnx_files.BUILDER if precision == "fp16" else onnx_files.REFERENCE
        logging.disable(logging.WARNING)  # the advice to run float16 weights at "fp16"
        session = vke.Session(folder / name, precision=precision)
        logging.disable(logging.NOTSET)
        for new, past in (512, 0), (1, 16), (1, 4096):
            cache = np.zeros(sizes.cache_shape(past), _DTYPES[precision])
            feeds: dict[str, Any] = dict.fromkeys(onnx_files.cache_names(sizes), cache)
            feeds["input_ids"] = np.zeros((1, new), np.int64)
            feeds["attention_mask"] = np.ones((1, past + new), np.int64)
            session.run(None, feeds, on_device=True)


def arrays(precision: str) -> None:
    dtype = _DTYPES[precision]
    for length in 130, 1000, 9001:
        rows = vke.zeros((512, length), dtype)
        nn.softmax(rows)
        nn.layer_norm(rows, (length,), rows[0], rows[1])
    for axis in 0, 1:
        vke.sum(rows, axis=axis)
        vke.cumulative_sum(rows, axis=axis)
    for function in (vke.argmax, vke.var, vke.sort, vke.argsort, vke.sin, vke.exp, vke.log):
        function(rows)
    vke.copy(rows.T).reshape(-1)
    vke.where(rows > 0, rows, 1.0)
    vke.pow(rows, rows)
    vke.take(rows, vke.zeros(100, vke.int64), axis=0)
    vke.compile(_long_chain)(rows)
    square = vke.zeros((2048, 2048), dtype)
    vke.matmul(square, square)
    vke.matmul(square, square[0])
    for depth in 32, 64, 128:
        heads = vke.zeros((2, 8, 256, depth), dtype)
        nn.scaled_dot_product_attention(heads, heads, heads, is_causal=depth == 128)
    if precision == "fp32":
        integers = vke.astype(rows, vke.int64)
        vke.floor_divide(integers, integers)
        vke.fft.rfft(square)
        vke.linalg.inv(square[:64, :64])
        vke.random.normal(size=1000)


def products(precision: str) -> None:
    """Sizes that lead the cost model to most of its tiles."""
    for rows, columns, depth in itertools.product((24, 200, 3000), (24, 200, 3000), (64, 2048)):
        a, b = (vke.zeros((n, depth), _DTYPES[precision]) for n in (rows, columns))
        nn.linear(a, b)
        if depth > 64 and rows == columns and precision == "fp16":
            nn.linear(vke.astype(a, vke.bfloat16), vke.astype(b, vke.bfloat16))
            integer_matmul(vke.astype(a, vke.uint8), vke.astype(b, vke.int8).T, None, None)


def _long_chain(x: vke.Array) -> vke.Array:
    y = x
    for _ in range(8):
        y = vke.maximum(y * x + x, x)
    return y


def images() -> None:
    for dtype in vke.uint8, vke.float32:
        picture = vke.zeros((1080, 1920, 3), dtype)
        image.gaussian_blur(picture, 9, 2.0)
        image.filter2d(picture, np.ones((3, 3)))
        image.dilate(picture)
        image.convert_color(picture, "rgb", "gray")
        image.warp_affine(picture, np.eye(2, 3))
        image.resize(picture, (640, 640))
        image.resize(picture, (224, 224), "bicubic", antialias=True)
    for dtype in _DTYPES.values():
        image.normalize(picture, 0.5, 0.25, dtype=dtype)
        nn.interpolate(vke.zeros((1, 64, 56, 56), dtype), scale_factor=2, mode="bilinear")


WORKLOADS: dict[str, Callable[[], None]] = {
    f"{plan.__name__}-{precision}": partial(plan, precision)
    for plan in (transformer, cnn, decoder, arrays, products)
    for precision in _DTYPES
} | {"images": images}

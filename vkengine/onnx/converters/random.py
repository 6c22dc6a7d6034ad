"""Random operators. Every run draws anew; a node's seed decides where its sequence starts."""

import struct
from typing import Literal

from vkengine.array.array import Array
from vkengine.array.conversion import asarray
from vkengine.array.tracing import eagerly
from vkengine.core.dtypes import DType
from vkengine.onnx.converters.registry import ArrayOrNumber, Ints, converts
from vkengine.onnx.tracing.values import OnnxTensor
from vkengine.onnx.types import ElementType, dtype_of
from vkengine.ops import random
from vkengine.ops.manipulation import broadcast_to
from vkengine.ops.nn.stochastic import categorical, dropout


def _generator(seed: float | None) -> random.Generator:
    if seed is None:
        return random.shared
    with eagerly():  # Seeded inside the trace, it would start again on every run.
        return random.Generator(int.from_bytes(struct.pack("<d", seed), "little"))


def _dtype(x: OnnxTensor, element_type: int | None) -> DType:
    return x.dtype if element_type is None else dtype_of(element_type)


@converts("RandomNormal")
def _(
    *,
    shape: Ints,
    dtype: ElementType = 1,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
) -> Array:
    return _generator(seed).normal(mean, scale, shape, dtype=dtype_of(dtype))


@converts("RandomNormalLike")
def _(
    x: OnnxTensor,
    *,
    dtype: ElementType | None = None,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
) -> Array:
    return _generator(seed).normal(mean, scale, x.shape, dtype=_dtype(x, dtype))


@converts("RandomUniform")
def _(
    *,
    shape: Ints,
    dtype: ElementType = 1,
    low: float = 0.0,
    high: float = 1.0,
    seed: float | None = None,
) -> Array:
    return _generator(seed).uniform(low, high, shape, dtype=dtype_of(dtype))


@converts("RandomUniformLike")
def _(
    x: OnnxTensor,
    *,
    dtype: ElementType | None = None,
    low: float = 0.0,
    high: float = 1.0,
    seed: float | None = None,
) -> Array:
    return _generator(seed).uniform(low, high, x.shape, dtype=_dtype(x, dtype))


@converts("Bernoulli", since=15)
def _(chance: Array, *, dtype: ElementType | None = None, seed: float | None = None) -> Array:
    return asarray(_generator(seed).uniform(size=chance.shape) < chance, _dtype(chance, dtype))


@converts("Multinomial", since=7)
def _(
    logits: Array, *, dtype: Literal[6, 7] = 6, sample_size: int = 1, seed: float | None = None
) -> Array:
    return asarray(categorical(_generator(seed), logits, sample_size), dtype_of(dtype))


@converts("Dropout", since=12)
def _dropout(
    x: Array, ratio: ArrayOrNumber = 0.5, training: bool = False, *, seed: int | None = None
) -> tuple[Array, Array]:
    if not training:
        return x, broadcast_to(True, x.shape)
    return dropout(_generator(seed), x, ratio)


@converts("Dropout", since=10)
def _(x: Array, *, ratio: float = 0.5) -> tuple[Array, Array]:
    return _dropout(x)


@converts("Dropout", since=7)
def _(x: Array, *, ratio: float = 0.5) -> tuple[Array, Array]:
    return x, broadcast_to(asarray(1, x.dtype), x.shape)

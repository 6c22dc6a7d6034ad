"""Random numbers. They are not PyTorch's, but `torch.manual_seed` makes them repeat."""

from typing import Any

import torch

from vkengine import ops
from vkengine.array.array import Array
from vkengine.core.dtypes import DType
from vkengine.core.errors import UnsupportedError
from vkengine.ops.nn import stochastic
from vkengine.ops.random import Generator
from vkengine.torch.converters.registry import Ints, converts

_generator = Generator()


def follow_torch() -> None:
    _generator.seed(int(torch.randint(2**62, ())))


def _real(dtype: DType) -> DType:
    if dtype.kind == "c":
        raise UnsupportedError("complex random numbers are not supported.")
    return dtype


@converts("rand", "rand.generator", draws=True)
def _(shape: Ints, *, out: DType) -> Array:
    return _generator.uniform(size=shape, dtype=_real(out))


@converts("randn", "randn.generator", draws=True)
def _(shape: Ints, *, out: DType) -> Array:
    return _generator.normal(size=shape, dtype=_real(out))


@converts("prims::normal", draws=True)
def _(shape: Ints, *, mean: float, std: float, out: DType) -> Array:
    return _generator.normal(mean, std, shape, dtype=_real(out))


@converts("rand_like", "uniform", draws=True)
def _(x: Array, low: float = 0.0, high: float = 1.0, *, out: DType) -> Array:
    return _generator.uniform(low, high, x.shape, dtype=_real(out))


@converts("randn_like", "normal_functional", draws=True)
def _(x: Array, mean: float = 0.0, std: float = 1.0, *, out: DType) -> Array:
    return _generator.normal(mean, std, x.shape, dtype=_real(out))


@converts("randint", "randint.low", "randint.generator", "randint.low_generator", draws=True)
def _(*bounds_and_shape: Any) -> Array:
    low, high, shape = (0, *bounds_and_shape)[-3:]
    return _generator.integers(low, high, shape)


@converts("randint_like", "randint_like.low_dtype", draws=True)
def _(x: Array, *bounds: int) -> Array:
    low, high = (0, *bounds)[-2:]
    return _generator.integers(low, high, x.shape)


@converts("randperm", "randperm.generator", draws=True)
def _(count: int) -> Array:
    return _generator.permutation(count)


@converts("bernoulli", "bernoulli.p", draws=True)
def _(x: Array, probability: float | None = None) -> Array:
    return _generator.uniform(size=x.shape) < (x if probability is None else probability)


@converts("native_dropout", draws=True)
def _(x: Array, ratio: float, train: bool | None) -> tuple[Array, Array]:
    if train is False:
        return x, ops.ones_like(x, bool)
    if ratio == 1:
        return ops.zeros_like(x), ops.zeros_like(x, bool)
    return stochastic.dropout(_generator, x, ratio)

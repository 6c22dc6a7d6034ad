"""New tensors, copies and casts."""

from typing import Any

import numpy as np

from vkengine import ops
from vkengine.array.array import Array
from vkengine.array.complex import ComplexArray
from vkengine.core import dtypes, symbolic
from vkengine.core.dtypes import DType
from vkengine.core.errors import UnsupportedError
from vkengine.ops import bits
from vkengine.torch.converters.registry import Ints, converts


def filler(value: Any, dtype: DType) -> Array:
    """One number as an Array. As in PyTorch, it is truncated, wrapped or overflows to fit."""
    if isinstance(value, Array | symbolic.Symbolic):
        return ops.asarray(value, dtype)
    with np.errstate(over="ignore"):
        return ops.asarray(np.array(value).astype(dtype))


def _filled(shape: Ints, value: Any, dtype: DType) -> Array:
    return ops.broadcast_to(filler(value, dtype), shape) if shape else filler(value, dtype)


@converts("alias", "clone", "detach", "lift_fresh", "lift_fresh_copy", "_to_copy")
@converts("prims::convert_element_type", "prims::view_of")
def _(x: Array, *_: Any) -> Array:
    return x


@converts("copy")
def _(target: Array, source: Any, *_: Any) -> Array:
    return ops.broadcast_to(filler(source, target.dtype), target.shape)


@converts("view.dtype")
def _(x: Array, _: Any, *, out: DType) -> Array:
    if x.dtype.itemsize != out.itemsize or "c" in (x.dtype.kind, out.kind):
        raise UnsupportedError(f"{x.dtype} cannot be viewed as {out}.")
    return bits.reinterpret(x, out)


@converts("scalar_tensor")
def _(value: Any, *, out: DType) -> Array:
    return filler(value, out)


@converts("full")
def _(shape: Ints, value: Any, *, out: DType) -> Array:
    return _filled(shape, value, out)


@converts("full_like", "fill.Scalar", "fill.Tensor")
def _(x: Array, value: Any, *, out: DType) -> Array:
    return _filled(x.shape, value, out)


@converts("empty.memory_format", "empty_strided", "empty_permuted")
def _(shape: Ints, *_: Any, out: DType) -> Array:
    return _filled(shape, 0, out)


@converts("empty_like")
def _(x: Array, *, out: DType) -> Array:
    return _filled(x.shape, 0, out)


@converts("arange.start_step")
def _(start: Any, stop: Any, step: Any, *, out: DType) -> Array:
    if out == dtypes.INT64:
        start, stop, step = (
            x if _is_integer(x) else symbolic.apply(int, x) for x in (start, stop, step)
        )
    return ops.arange(start, stop, step, out)


def _is_integer(number: Any) -> bool:
    return isinstance(symbolic.hint(number), int)


@converts("prims::iota")
def _(length: int, *, start: int, step: int, out: DType) -> Array:
    return ops.arange(start, start + length * step, step, out)


@converts("tril")
def _(x: Array, diagonal: int) -> Array:
    return ops.tril(x, diagonal)


@converts("triu")
def _(x: Array, diagonal: int) -> Array:
    return ops.triu(x, diagonal)


@converts("complex")
def _(real: Array, imag: Array) -> Array:
    return ComplexArray(*ops.broadcast_arrays(real, imag))


@converts("polar")
def _(length: Array, angle: Array) -> Array:
    return ComplexArray(length * ops.cos(angle), length * ops.sin(angle))


@converts("view_as_complex")
def _(x: Array) -> Array:
    return ComplexArray(x[..., 0], x[..., 1])


@converts("view_as_real")
def _(z: Array) -> Array:
    return ops.stack([z.real, z.imag], -1)

"""Gathers and scatters."""

from vkengine.frontend import indexing
from vkengine.frontend.array import Array
from vkengine.onnx.registry import converts
from vkengine.onnx.values import HostTensor, Tensor, to_array


@converts("Gather")
def _(x: Array, indices: Tensor, *, axis: int = 0) -> Array:
    if isinstance(indices, HostTensor) and indices.ndim == 0:
        return x[(*[slice(None)] * (axis % x.ndim), *indices.numbers())]
    return indexing.take(x, to_array(indices), axis)


@converts("Range", since=11)
def _(start: HostTensor, limit: float, delta: float, *, stash_type: int = 1) -> Array:
    return indexing.arange(*start.numbers(), limit, delta, start.dtype)

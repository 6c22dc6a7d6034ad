"""Views, and operators that join, repeat or pad."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from typing import Any

from vkengine import ops
from vkengine.array.array import Array
from vkengine.core import symbolic
from vkengine.core.dtypes import DType
from vkengine.core.shapes import as_axis
from vkengine.ops import nn, windows
from vkengine.ops.manipulation import narrow, slice_axis
from vkengine.torch.converters.creation import filler
from vkengine.torch.converters.registry import Ints, converts

_END = 2**63 - 1  # how PyTorch writes a slice without an end

converts("permute", "prims::transpose")(ops.permute_dims)
converts("unsqueeze")(ops.expand_dims)
converts("flip", scalars_as_vectors=True)(ops.flip)
converts("diagonal")(ops.diagonal)
converts("repeat")(ops.tile)
converts("pixel_shuffle")(nn.pixel_shuffle)
converts("pixel_unshuffle")(nn.pixel_unshuffle)


@converts("view", "_unsafe_view")
def _(x: Array, shape: Ints) -> Array:
    return ops.reshape(x, shape)


@converts("expand")
def _(x: Array, shape: Ints) -> Array:
    old = [1] * (len(shape) - x.ndim) + list(x.shape)
    sizes = [a if isinstance(b, int) and b == -1 else b for a, b in zip(old, shape, strict=True)]
    return ops.broadcast_to(x, sizes)


@converts("prims::broadcast_in_dim")
def _(x: Array, shape: Ints, axes: Ints) -> Array:
    sizes = dict(zip(axes, x.shape, strict=True))
    return ops.broadcast_to(x.reshape([sizes.get(axis, 1) for axis in range(len(shape))]), shape)


@converts("squeeze.dim", "squeeze.dims", scalars_as_vectors=True)
def _(x: Array, dims: int | Ints) -> Array:
    axes = [dims] if isinstance(dims, int) else dims
    return ops.squeeze(x, [axis for axis in axes if x.shape[axis] == 1])


def _slice(start: int | None, end: int | None, step: int) -> slice:
    is_open = isinstance(end, int) and end >= _END
    return slice(
        None if isinstance(start, int) and not start else start, None if is_open else end, step
    )


def _along(x: Array, dim: int, item: int | slice) -> tuple[Any, ...]:
    return *[slice(None)] * as_axis(dim, x.ndim), item


@converts("slice.Tensor")
def _(x: Array, dim: int, start: int | None, end: int | None, step: int) -> Array:
    part = _slice(start, end, step)
    if part.start is part.stop is None and step == 1:
        return x
    return slice_axis(x, as_axis(dim, x.ndim), part.start, part.stop, step)


@converts("select.int")
def _(x: Array, dim: int, index: int) -> Array:
    return x[_along(x, dim, index)]


@converts("slice_scatter")
def _(x: Array, source: Array, dim: int, start: int | None, end: int | None, step: int) -> Array:
    result = ops.copy(x)
    result[_along(x, dim, _slice(start, end, step))] = source
    return result


@converts("select_scatter")
def _(x: Array, source: Array, dim: int, index: int) -> Array:
    result = ops.copy(x)
    result[_along(x, dim, index)] = source
    return result


@converts("diagonal_scatter")
def _(x: Array, source: Array, offset: int, dim1: int, dim2: int) -> Array:
    result, steps = ops.copy(x), ops.arange(source.shape[-1])
    matrices = ops.moveaxis(result, (dim1, dim2), (-2, -1))
    matrices[..., steps + max(-offset, 0), steps + max(offset, 0)] = source
    return result


@converts("split_with_sizes")
def _(x: Array, sizes: Ints, dim: int) -> list[Array]:
    parts = zip(accumulate(sizes, initial=0), sizes, strict=False)
    return [narrow(x, as_axis(dim, x.ndim), start, size) for start, size in parts]


@converts("cat")
def _(arrays: Sequence[Array], dim: int, *, out: DType) -> Array:
    # An empty vector may be joined to a tensor of any shape.
    ndim = max(x.ndim for x in arrays)
    return ops.concat([ops.asarray(x, out) for x in arrays if x.ndim == ndim], dim)


@converts("roll")
def _(x: Array, shifts: Ints, dims: Ints) -> Array:
    return ops.roll(x, shifts, dims) if dims else ops.roll(x, shifts[0])


@converts("unfold", scalars_as_vectors=True)
def _(x: Array, dim: int, size: int, step: int, *, example: Any) -> Array:
    frames = windows.sliding_windows(x, as_axis(dim, x.ndim), size, step)
    return frames if example.ndim else frames[0]


def _pad(mode: str, x: Array, widths: Ints, value: Any = 0) -> Array:
    """`widths` are pairs from the last axis backwards. Negative ones crop."""
    pairs = [(widths[n], widths[n + 1]) for n in range(0, len(widths), 2)]
    pairs = [(0, 0)] * (x.ndim - len(pairs)) + pairs[::-1]
    added = [[symbolic.apply(max, width, 0) for width in pair] for pair in pairs]
    x = ops.pad(x, added, mode, filler(value, x.dtype))
    for axis, pair in enumerate(pairs):
        if any(width < 0 for width in pair):
            before, after = (symbolic.apply(max, -width, 0) for width in pair)
            x = narrow(x, axis, before, x.shape[axis] - before - after)
    return x


converts("constant_pad_nd")(partial(_pad, "constant"))
converts("reflection_pad1d", "reflection_pad2d", "reflection_pad3d")(partial(_pad, "reflect"))
converts("replication_pad1d", "replication_pad2d", "replication_pad3d")(partial(_pad, "edge"))

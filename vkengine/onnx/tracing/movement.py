"""Rearranges tensors where they are: small ones stay on the host unless their shape is symbolic."""

from collections.abc import Sequence
from math import prod
from typing import TypeGuard

import numpy as np

from vkengine import ops
from vkengine.core.errors import InputError, InputTypeError
from vkengine.core.layout import Shape
from vkengine.core.shapes import as_axes, as_axis
from vkengine.onnx.tracing.values import SMALL, HostTensor, OnnxTensor, is_plain, is_small, to_array
from vkengine.ops import manipulation


def _stays(x: OnnxTensor, sizes: Sequence[int] = ()) -> TypeGuard[HostTensor]:
    return is_small(x) and is_plain(sizes)


def reshape(x: OnnxTensor, shape: Sequence[int]) -> OnnxTensor:
    if not _stays(x, shape):
        return ops.reshape(to_array(x), shape)
    try:
        return x.reshaped(tuple(shape))
    except ValueError:
        raise InputError(f"a tensor of shape {x.shape} cannot take the shape {shape}.") from None


def permute(x: OnnxTensor, axes: Sequence[int]) -> OnnxTensor:
    if _stays(x):
        return HostTensor(x.data.transpose(axes), x.dtype)
    return ops.permute_dims(to_array(x), axes)


def broadcast(x: OnnxTensor, shape: Shape) -> OnnxTensor:
    if _stays(x, shape) and min(shape, default=0) >= 0 and prod(shape) <= SMALL:
        return HostTensor(np.broadcast_to(x.data, shape), x.dtype)
    return ops.broadcast_to(to_array(x), shape)


def narrow(x: OnnxTensor, axis: int, start: int, length: int) -> OnnxTensor:
    """`length` positions along an axis, all of which must exist."""
    if _stays(x, (start, length)):
        return slice_axis(x, axis, start, start + length, 1)
    return manipulation.narrow(to_array(x), axis, start, length)


def slice_axis(x: OnnxTensor, axis: int, start: int, stop: int, step: int) -> OnnxTensor:
    """`start:stop:step` along an axis, by Python's rules."""
    if _stays(x, (start, stop, step)):
        return HostTensor(x.data[*[slice(None)] * axis, start:stop:step], x.dtype)
    return manipulation.slice_axis(to_array(x), axis, start, stop, step)


def concat(parts: Sequence[OnnxTensor], axis: int) -> OnnxTensor:
    if not parts:
        raise InputError("there is nothing to join.")
    if any(part.dtype != parts[0].dtype for part in parts):
        raise InputTypeError(f"its inputs differ in type: {[str(x.dtype) for x in parts]}.")
    small = [part for part in parts if _stays(part)]
    if len(small) == len(parts) and sum(part.size for part in small) <= SMALL:
        joined = np.concatenate([part.data for part in small], as_axis(axis, small[0].ndim))
        return HostTensor(joined, small[0].dtype)
    return ops.concat([to_array(part) for part in parts], axis=axis)


def squeeze(x: OnnxTensor, axes: Sequence[int]) -> OnnxTensor:
    dropped = as_axes(axes, x.ndim)
    for axis in dropped:
        if x.shape[axis] != 1:
            raise InputError(f"axis {axis} of shape {x.shape} does not have size 1.")
    return reshape(x, [size for axis, size in enumerate(x.shape) if axis not in dropped])


def unsqueeze(x: OnnxTensor, axes: Sequence[int]) -> OnnxTensor:
    ndim = x.ndim + len(axes)
    added, sizes = as_axes(axes, ndim), iter(x.shape)
    return reshape(x, [1 if axis in added else next(sizes) for axis in range(ndim)])


def stack(parts: Sequence[OnnxTensor], axis: int) -> OnnxTensor:
    return concat([unsqueeze(part, [axis]) for part in parts], axis)


def split(x: OnnxTensor, axis: int, lengths: Sequence[int]) -> list[OnnxTensor]:
    if any(length < 0 for length in lengths) or sum(lengths) != x.shape[axis]:
        raise InputError(f"axis {axis} of shape {x.shape} does not split into {tuple(lengths)}.")
    parts, start = [], 0
    for length in lengths:
        parts.append(narrow(x, axis, start, length))
        start += length
    return parts


def unstack(x: OnnxTensor, axis: int) -> list[OnnxTensor]:
    """The slices along an axis. Their number is fixed in the trace."""
    return [squeeze(narrow(x, axis, i, 1), [axis]) for i in range(x.shape[axis])]

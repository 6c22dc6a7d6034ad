"""Operators that give the same elements another shape or order."""

from math import prod
from typing import Literal

from vkengine import ops
from vkengine.array.array import Array
from vkengine.core.errors import InputError, InputIndexError
from vkengine.core.shapes import broadcast_shapes
from vkengine.onnx.converters.registry import Ints, converts, evaluates
from vkengine.onnx.tracing import movement
from vkengine.onnx.tracing.values import OnnxTensor, OnnxValue


@converts("Identity")
@evaluates("Identity")
def _(x: OnnxValue) -> OnnxValue:
    return x


@converts("Reshape", since=5)
@evaluates("Reshape", since=5)
def _(x: OnnxTensor, shape: Ints, *, allowzero: bool = False) -> OnnxTensor:
    sizes = list(shape)
    for axis, size in enumerate(() if allowzero else shape):
        is_unchanged = axis < x.ndim and size is x.shape[axis]
        if not is_unchanged and size == 0:
            if axis >= x.ndim:
                raise InputError(f"shape {shape} copies axis {axis}, which {x.shape} lacks.")
            sizes[axis] = x.shape[axis]
    return movement.reshape(x, tuple(sizes))


@converts("Flatten")
@evaluates("Flatten")
def _(x: OnnxTensor, *, axis: int = 1) -> OnnxTensor:
    if not -x.ndim <= axis <= x.ndim:
        raise InputIndexError(f"axis {axis} is out of range for shape {x.shape}.")
    return movement.reshape(x, (prod(x.shape[:axis]), prod(x.shape[axis:])))


@converts("Squeeze", since=13)
@evaluates("Squeeze", since=13)
def squeeze(x: OnnxTensor, axes: Ints | None = None) -> OnnxTensor:
    return movement.squeeze(x, axes or [axis for axis, size in enumerate(x.shape) if size == 1])


@converts("Squeeze")
@evaluates("Squeeze")
def _(x: OnnxTensor, *, axes: Ints | None = None) -> OnnxTensor:
    return squeeze(x, axes)


@converts("Unsqueeze", since=13)
@evaluates("Unsqueeze", since=13)
def _(x: OnnxTensor, axes: Ints) -> OnnxTensor:
    return movement.unsqueeze(x, axes)


@converts("Unsqueeze")
@evaluates("Unsqueeze")
def _(x: OnnxTensor, *, axes: Ints) -> OnnxTensor:
    return movement.unsqueeze(x, axes)


@converts("Transpose")
@evaluates("Transpose")
def _(x: OnnxTensor, *, perm: Ints | None = None) -> OnnxTensor:
    return movement.permute(x, perm or range(x.ndim)[::-1])


@converts("Expand", since=8)
@evaluates("Expand", since=8)
def _(x: OnnxTensor, shape: Ints) -> OnnxTensor:
    return movement.broadcast(x, broadcast_shapes([x.shape, shape], "Expand"))


@converts("Tile", since=6)
def _(x: Array, repeats: Ints) -> Array:
    if len(repeats) != x.ndim:
        raise InputError(f"repeats {repeats} must have a number for each axis of {x.shape}.")
    return ops.tile(x, repeats)


@converts("DepthToSpace")
def _(x: Array, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Array:
    batch, channels, height, width = x.shape
    depth = channels // blocksize**2
    if mode == "DCR":
        blocks = x.reshape(batch, blocksize, blocksize, depth, height, width)
        blocks = ops.permute_dims(blocks, (0, 3, 4, 1, 5, 2))
    else:
        blocks = x.reshape(batch, depth, blocksize, blocksize, height, width)
        blocks = ops.permute_dims(blocks, (0, 1, 4, 2, 5, 3))
    return blocks.reshape(batch, depth, height * blocksize, width * blocksize)


@converts("SpaceToDepth")
def _(x: Array, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Array:
    batch, channels, height, width = x.shape
    rows, columns = height // blocksize, width // blocksize
    blocks = x.reshape(batch, channels, rows, blocksize, columns, blocksize)
    order = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    blocks = ops.permute_dims(blocks, order)
    return blocks.reshape(batch, channels * blocksize**2, rows, columns)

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
from vkengine.ops.nn.shuffles import depth_to_space, space_to_depth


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
    return depth_to_space(x, blocksize, blocks_first=mode == "DCR")


@converts("SpaceToDepth")
def _(x: Array, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Array:
    return space_to_depth(x, blocksize, blocks_first=mode == "DCR")

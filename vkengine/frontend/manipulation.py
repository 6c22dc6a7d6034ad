"""Changing shapes, and joining arrays."""

from collections.abc import Sequence
from math import prod

from vkengine.core import dtypes
from vkengine.core.errors import InputError
from vkengine.core.shapes import as_axes, as_axis, as_shape, broadcast_shapes
from vkengine.frontend.array import Array, ArrayLike
from vkengine.frontend.creation import as_arrays, asarray
from vkengine.frontend.dispatch import apply, view
from vkengine.graph.primitives.movement import Concat, Copy
from vkengine.graph.primitives.views import Broadcast, Permute, Reshape


def copy(x: ArrayLike, /) -> Array:
    """The same elements in new memory, in C order."""
    return apply(Copy(), asarray(x))


def reshape(x: ArrayLike, /, shape: int | Sequence[int], *, copy: bool | None = None) -> Array:
    """The same elements under a new shape, in which one size may be -1. A view where possible."""
    x, sizes = asarray(x), list(as_shape(shape))
    open_axes = [axis for axis, size in enumerate(sizes) if size < 0]
    if len(open_axes) == 1 and sizes[open_axes[0]] == -1:
        others = prod(size for axis, size in enumerate(sizes) if axis not in open_axes)
        if others != 0:
            sizes[open_axes.pop()] = x.size // others
    if open_axes or prod(sizes) != x.size:
        raise InputError(f"reshape: an array of shape {x.shape} cannot take the shape {shape}.")
    return view(Reshape(tuple(sizes)), apply(Copy(), x) if copy else x)


def permute_dims(x: ArrayLike, /, axes: Sequence[int]) -> Array:
    x = asarray(x)
    order = as_axes(axes, x.ndim)
    if len(order) != x.ndim:
        raise InputError(f"permute_dims: axes {axes} do not list all {x.ndim} axes.")
    return view(Permute(order), x)


def squeeze(x: ArrayLike, /, axis: int | Sequence[int] | None = None, copy: bool = False) -> Array:
    """`x` without the given axes of size 1 (by default, all of them). A view unless `copy` is set."""
    x = asarray(x)
    dropped = [a for a in as_axes(axis, x.ndim) if axis is not None or x.shape[a] == 1]
    for a in dropped:
        if x.shape[a] != 1:
            raise InputError(f"squeeze: axis {a} of shape {x.shape} does not have size 1.")
    squeezed = view(Reshape(tuple(n for a, n in enumerate(x.shape) if a not in dropped)), x)
    return apply(Copy(), squeezed) if copy else squeezed


def expand_dims(x: ArrayLike, /, axis: int | Sequence[int] = 0) -> Array:
    """A view with new axes of size 1 at these positions of the result."""
    x = asarray(x)
    ndim = x.ndim + len(as_shape(axis))
    added, sizes = as_axes(axis, ndim), iter(x.shape)
    return view(Reshape(tuple(1 if a in added else next(sizes) for a in range(ndim))), x)


def broadcast_to(x: ArrayLike, /, shape: int | Sequence[int]) -> Array:
    """A read-only view that repeats `x` to fill `shape`."""
    x, sizes = asarray(x), as_shape(shape)
    if any(n < 0 for n in sizes) or broadcast_shapes([sizes, x.shape], "broadcast_to") != sizes:
        raise InputError(f"broadcast_to: shape {x.shape} does not broadcast to {sizes}.")
    return view(Broadcast(sizes), x)


def concat(arrays: Sequence[ArrayLike], /, axis: int | None = 0) -> Array:
    """The arrays joined along an axis, or flattened and joined if it is None."""
    parts = as_arrays(*arrays)
    if not parts:
        raise InputError("concat needs at least one array.")
    if axis is None:
        return concat([reshape(part, -1) for part in parts])
    dtype = dtypes.promote([part.dtype for part in parts])
    return apply(Concat(as_axis(axis, parts[0].ndim)), *[asarray(part, dtype) for part in parts])

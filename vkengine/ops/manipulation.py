"""Changing shapes, and joining arrays."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from math import prod

from vkengine import ops
from vkengine.array.array import Array, ArrayLike
from vkengine.array.conversion import as_arrays, asarray
from vkengine.array.dispatch import apply, on_host, tensor_of, view
from vkengine.array.storage import Traced
from vkengine.compiler.primitives.movement import Clone, Concat
from vkengine.compiler.primitives.views import Broadcast, Permute, Reshape, Slice
from vkengine.core import dtypes, symbolic
from vkengine.core.errors import InputError
from vkengine.core.layout import Layout
from vkengine.core.shapes import as_axes, as_axis, as_shape, broadcast_shapes

__all__ = [
    "broadcast_arrays", "broadcast_to", "concat", "copy", "expand_dims", "flip",
    "matrix_transpose", "moveaxis", "permute_dims", "repeat", "reshape", "roll", "split",
    "squeeze", "stack", "swapaxes", "tile", "transpose", "unstack",
]  # fmt: skip


def copy(x: ArrayLike, /) -> Array:
    """The same elements in new memory, in C order.

    >>> x = vke.asarray([1, 2])
    >>> y = vke.copy(x)
    >>> y[0] = 9
    >>> x.tolist(), y.tolist()
    ([1, 2], [9, 2])
    """
    return apply(Clone(), asarray(x))


def reshape(x: ArrayLike, /, shape: int | Sequence[int], *, copy: bool | None = None) -> Array:
    """The same elements under a new shape, in which one size may be -1. A view where possible.

    Elements are read in C order. With `copy=True` the result is always new; with False, a shape
    that no view can have is an `InputError`.

    >>> vke.reshape([1, 2, 3, 4], (2, -1)).tolist()
    [[1, 2], [3, 4]]
    """
    x, sizes = asarray(x), list(as_shape(shape))
    open_axes = [axis for axis, size in enumerate(sizes) if size < 0]
    if len(open_axes) == 1 and sizes[open_axes[0]] == -1:
        others = prod(size for axis, size in enumerate(sizes) if axis not in open_axes)
        if others != 0:
            sizes[open_axes.pop()] = x.size // others
    if open_axes or prod(sizes) != x.size:
        raise InputError(f"reshape: an array of shape {x.shape} cannot take the shape {shape}.")
    if copy is False and _layout(x).reshape(symbolic.hints(sizes)) is None:
        raise InputError(f"reshape: this view of shape {x.shape} must be copied to become {shape}.")
    return view(Reshape(tuple(sizes)), apply(Clone(), x) if copy else x)


def _layout(x: Array) -> Layout:
    """What a view of `x` starts from: a result with room to grow is first made dense."""
    x = x.real
    return x.content.layout if isinstance(x.content, Traced) else tensor_of(x, x.device).layout


def permute_dims(x: ArrayLike, /, axes: Sequence[int]) -> Array:
    """A view whose axis `i` is axis `axes[i]` of `x`. Every axis must be listed once.

    >>> vke.permute_dims(vke.zeros((2, 3, 4)), (2, 0, 1)).shape
    (4, 2, 3)
    """
    x = asarray(x)
    order = as_axes(axes, x.ndim)
    if len(order) != x.ndim:
        raise InputError(f"permute_dims: axes {axes} do not list all {x.ndim} axes.")
    return view(Permute(order), x)


def squeeze(x: ArrayLike, /, axis: int | Sequence[int] | None = None, copy: bool = False) -> Array:
    """`x` without the given axes of size 1 (by default, all). A view unless `copy` is set.

    >>> x = vke.zeros((1, 3, 1))
    >>> vke.squeeze(x).shape, vke.squeeze(x, 0).shape
    ((3,), (3, 1))
    """
    x = asarray(x)
    dropped = [a for a in as_axes(axis, x.ndim) if axis is not None or x.shape[a] == 1]
    for a in dropped:
        if x.shape[a] != 1:
            raise InputError(f"squeeze: axis {a} of shape {x.shape} does not have size 1.")
    squeezed = view(Reshape(tuple(n for a, n in enumerate(x.shape) if a not in dropped)), x)
    return apply(Clone(), squeezed) if copy else squeezed


def expand_dims(x: ArrayLike, /, axis: int | Sequence[int] = 0) -> Array:
    """A view with new axes of size 1 at these positions of the result.

    >>> vke.expand_dims([1, 2, 3], (0, -1)).shape
    (1, 3, 1)
    """
    x = asarray(x)
    ndim = x.ndim + len(as_shape(axis))
    added, sizes = as_axes(axis, ndim), iter(x.shape)
    return view(Reshape(tuple(1 if a in added else next(sizes) for a in range(ndim))), x)


def broadcast_to(x: ArrayLike, /, shape: int | Sequence[int]) -> Array:
    """A read-only view that repeats `x` to fill `shape`.

    >>> vke.broadcast_to([1, 2], (2, 2)).tolist()
    [[1, 2], [1, 2]]
    """
    x, sizes = asarray(x), as_shape(shape)
    if any(n < 0 for n in sizes) or broadcast_shapes([sizes, x.shape], "broadcast_to") != sizes:
        raise InputError(f"broadcast_to: shape {x.shape} does not broadcast to {sizes}.")
    return view(Broadcast(sizes), x)


def concat(arrays: Sequence[ArrayLike], /, axis: int | None = 0) -> Array:
    """The arrays joined along an axis, or flattened and joined if it is None.

    Their other axes must agree, and their dtypes are promoted.

    >>> vke.concat([[[1, 2]], [[3, 4]]], axis=1).tolist()
    [[1, 2, 3, 4]]
    """
    parts = as_arrays(*arrays)
    if not parts:
        raise InputError("concat needs at least one array.")
    if axis is None:
        return concat([reshape(part, -1) for part in parts])
    dtype = dtypes.promote([part.dtype for part in parts])
    return apply(Concat(as_axis(axis, parts[0].ndim)), *[asarray(part, dtype) for part in parts])


def stack(arrays: Sequence[ArrayLike], /, axis: int = 0) -> Array:
    """Arrays of one shape joined along a new axis.

    >>> vke.stack([[1, 2], [3, 4]], axis=1).tolist()
    [[1, 3], [2, 4]]
    """
    parts = as_arrays(*arrays)
    for part in parts:
        if part.shape != parts[0].shape:
            raise InputError(f"stack: shapes {parts[0].shape} and {part.shape} differ.")
    return concat([expand_dims(part, axis) for part in parts], axis)


def narrow(x: Array, axis: int, start: int, length: int, step: int = 1) -> Array:
    """A view of `length` elements along an axis. The caller has checked that they exist."""
    return view(Slice(as_axis(axis, x.ndim), start, length, step), x)


def slice_axis(
    x: Array, axis: int, start: int | None = None, stop: int | None = None, step: int = 1
) -> Array:
    """A view of `start:stop:step` along an axis, by Python's rules. It records no guard."""
    bounds = x.shape[as_axis(axis, x.ndim)], start, stop, step
    if symbolic.hint(step) == 0:
        raise InputError("a slice cannot have a step of zero.")
    first, length = symbolic.apply(_slice_start, *bounds), symbolic.apply(_slice_length, *bounds)
    return narrow(x, axis, first, length, step)


def _slice_start(size: int, *bounds: int | None) -> int:
    return range(size)[slice(*bounds)].start


def _slice_length(size: int, *bounds: int | None) -> int:
    return len(range(size)[slice(*bounds)])


def split(x: ArrayLike, /, indices_or_sections: int | Sequence[int], axis: int = 0) -> list[Array]:
    """Views of a number of equal sections along an axis, or of the parts between indices.

    >>> [part.tolist() for part in vke.split([1, 2, 3, 4], 2)]
    [[1, 2], [3, 4]]
    >>> [part.tolist() for part in vke.split([1, 2, 3, 4], [1])]
    [[1], [2, 3, 4]]
    """
    x = asarray(x)
    size = x.shape[as_axis(axis, x.ndim)]
    cuts = as_shape(indices_or_sections)
    if isinstance(indices_or_sections, Iterable):
        return [slice_axis(x, axis, *ends) for ends in pairwise([None, *cuts, None])]
    (sections,) = cuts
    if sections <= 0 or size % sections != 0:
        raise InputError(f"split: an axis of size {size} has no {sections} equal sections.")
    length = size // sections
    return [narrow(x, axis, section * length, length) for section in range(sections)]


def unstack(x: ArrayLike, /, axis: int = 0) -> tuple[Array, ...]:
    """A view for each position along an axis, without that axis.

    >>> [column.tolist() for column in vke.unstack([[1, 2], [3, 4]], axis=1)]
    [[1, 3], [2, 4]]
    """
    x = asarray(x)
    positions = range(x.shape[as_axis(axis, x.ndim)])
    return tuple(squeeze(narrow(x, axis, position, 1), axis) for position in positions)


def flip(x: ArrayLike, /, axis: int | Sequence[int] | None = None) -> Array:
    """A view with the given axes (by default, all) reversed.

    >>> vke.flip([[1, 2], [3, 4]], axis=1).tolist()
    [[2, 1], [4, 3]]
    """
    x = asarray(x)
    for a in as_axes(axis, x.ndim):
        x = narrow(x, a, x.shape[a] - 1, x.shape[a], -1)
    return x


def moveaxis(
    x: ArrayLike, source: int | Sequence[int], destination: int | Sequence[int], /
) -> Array:
    """A view with some axes in new positions, and the others in their order.

    >>> vke.moveaxis(vke.zeros((4, 5, 3)), -1, 0).shape
    (3, 4, 5)
    """
    x = asarray(x)
    sources, destinations = as_axes(source, x.ndim), as_axes(destination, x.ndim)
    if len(sources) != len(destinations):
        raise InputError(f"moveaxis: cannot move axes {source} to positions {destination}.")
    moved = dict(zip(destinations, sources, strict=True))
    others = (axis for axis in range(x.ndim) if axis not in sources)
    return permute_dims(x, [moved[a] if a in moved else next(others) for a in range(x.ndim)])


def swapaxes(x: ArrayLike, /, axis1: int, axis2: int) -> Array:
    """A view with two axes exchanged.

    >>> vke.swapaxes(vke.zeros((2, 3, 4)), 0, 2).shape
    (4, 3, 2)
    """
    x = asarray(x)
    first, second = as_axis(axis1, x.ndim), as_axis(axis2, x.ndim)
    return permute_dims(x, [{first: second, second: first}.get(a, a) for a in range(x.ndim)])


def transpose(x: ArrayLike, /, axes: Sequence[int] | None = None) -> Array:
    """`permute_dims`, which by default reverses the axes.

    >>> vke.transpose([[1, 2, 3]]).tolist()
    [[1], [2], [3]]
    """
    x = asarray(x)
    return permute_dims(x, range(x.ndim)[::-1] if axes is None else axes)


def matrix_transpose(x: ArrayLike, /) -> Array:
    """A view with the last two axes exchanged.

    >>> vke.matrix_transpose(vke.zeros((2, 3, 4))).shape
    (2, 4, 3)
    """
    return swapaxes(x, -2, -1)


def broadcast_arrays(*arrays: ArrayLike) -> list[Array]:
    """Read-only views of the arrays in their common shape.

    >>> [x.tolist() for x in vke.broadcast_arrays([1, 2], [[3], [4]])]
    [[[1, 2], [1, 2]], [[3, 3], [4, 4]]]
    """
    parts = as_arrays(*arrays)
    shape = broadcast_shapes([part.shape for part in parts], "broadcast_arrays")
    return [view(Broadcast(shape), part) for part in parts]


def roll(
    x: ArrayLike, /, shift: int | Sequence[int], axis: int | Sequence[int] | None = None
) -> Array:
    """The elements moved forward along axes, wrapping round. Without an axis, as if flattened.

    >>> vke.roll([1, 2, 3, 4], 1).tolist()
    [4, 1, 2, 3]
    """
    x = asarray(x)
    if axis is None:
        return reshape(roll(reshape(x, -1), shift, 0), x.shape)
    shifts, axes = as_shape(shift), as_shape(axis)
    if len(shifts) == 1 or len(axes) == 1:
        shifts, axes = shifts * len(axes), axes * len(shifts)
    if len(shifts) != len(axes):
        raise InputError(f"roll: shifts {shift} do not match axes {axis}.")
    for distance, a in zip(shifts, axes, strict=True):
        size = x.shape[as_axis(a, x.ndim)]
        wrapped = distance % symbolic.apply(max, size, 1)
        kept = size - wrapped
        x = concat([narrow(x, a, kept, wrapped), narrow(x, a, 0, kept)], a)
    return x if axes else copy(x)


def tile(x: ArrayLike, repetitions: int | Sequence[int], /) -> Array:
    """Copies of the whole of `x` side by side, so many along each axis.

    `repetitions` and the shape are lined up at their ends, and the shorter is extended with ones.

    >>> vke.tile([1, 2], (2, 2)).tolist()
    [[1, 2, 1, 2], [1, 2, 1, 2]]
    """
    x, counts = asarray(x), as_shape(repetitions)
    if any(count < 0 for count in counts):
        raise InputError(f"tile: repetitions {repetitions} include a negative number.")
    sizes = (1,) * (len(counts) - x.ndim) + x.shape
    pairs = list(zip((1,) * (x.ndim - len(counts)) + counts, sizes, strict=True))
    spaced = reshape(x, [n for size in sizes for n in (1, size)])
    tiles = view(Broadcast(tuple(n for pair in pairs for n in pair)), spaced)
    return reshape(tiles, [count * size for count, size in pairs], copy=True)


def repeat(x: ArrayLike, repeats: ArrayLike, /, axis: int | None = None) -> Array:
    """Each element along an axis repeated. An Array of counts makes the host wait for their sum.

    `repeats` is one count, or one for each position along the axis. Without an axis, `x` is
    flattened.

    >>> vke.repeat([1, 2], 2).tolist()
    [1, 1, 2, 2]
    """
    x = asarray(x)
    if axis is None:
        return repeat(reshape(x, -1), repeats, 0)
    axis = as_axis(axis, x.ndim)
    before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    if not symbolic.is_number(repeats):
        counts = broadcast_to(as_arrays(x, repeats)[1], size)
        return ops.take(x, on_host(_repeated_positions, counts)[0], axis=axis)
    (count,) = as_shape(repeats)
    if count < 0:
        raise InputError(f"repeat: cannot repeat {count} times.")
    copies = view(Broadcast((*before, size, count, *after)), expand_dims(x, axis + 1))
    return reshape(copies, (*before, size * count, *after), copy=True)


def _repeated_positions(counts: Array) -> list[Array]:
    if counts.size and (dtypes.is_float(counts.dtype) or (counts < 0).any()):
        raise InputError("repeat: the counts must be integers, and none may be negative.")
    ends = ops.cumulative_sum(counts, dtype=dtypes.INT64)
    positions = ops.arange(int(ends[-1]) if counts.size else 0, device=counts.device)
    return [ops.searchsorted(ends, positions, side="right")]

"""`x[key]` and `x[key] = value`, by NumPy's rules.

Slices, integers and None make a view. The axes that arrays and masks index are then merged into
one, so that a single gather or scatter serves every key.
"""

from math import prod
from typing import Any, NamedTuple

import numpy as np

from vkengine.array import dispatch
from vkengine.array.array import Array, ArrayLike
from vkengine.array.conversion import asarray, host_array
from vkengine.compiler.primitives.indexed import resized
from vkengine.core import dtypes
from vkengine.core.errors import InputError, InputIndexError
from vkengine.core.layout import Shape
from vkengine.core.shapes import broadcast_shapes
from vkengine.core.symbolic import as_size, is_number
from vkengine.ops import indexing
from vkengine.ops.elementwise import where
from vkengine.ops.manipulation import (
    broadcast_to,
    narrow,
    permute_dims,
    reshape,
    slice_axis,
)


class _Selection(NamedTuple):
    """A view, and unless the key is basic, an index into some of its neighbouring axes."""

    view: Array
    places: Array | None = None
    axis: int = 0
    sizes: Shape = ()  # of the indexed axes
    distinct: bool = False

    def merged(self) -> Array:
        shape, after = self.view.shape, self.axis + len(self.sizes)
        return reshape(self.view, (*shape[: self.axis], prod(self.sizes), *shape[after:]))


def getitem(x: Array, key: Any, blame: str | None = None) -> Array:
    """See `Gather` for `blame`."""
    selection = _select(x, _items(x, key), blame)
    if selection.places is None:
        return selection.view
    return indexing.gather_slices(selection.merged(), selection.places, selection.axis, blame)


def setitem(
    x: Array, key: Any, value: ArrayLike, adds: bool = False, blame: str | None = None
) -> None:
    """With `adds`, values are added to the elements, once for each time that an index occurs."""
    items, source = _items(x, key), asarray(value, x.dtype, device=x.device)
    if _is_mask(items[0]) and all(item is ... for item in items[1:]) and source.ndim == 0:
        # One value for all that a mask selects: the host need not wait for their number.
        mask = asarray(_checked_mask(items[0], x.shape), device=x.device)
        if mask.size != 0:
            mask = reshape(mask, (*mask.shape, *[1] * (x.ndim - mask.ndim)))
            dispatch.write(x, where(mask, x + source if adds else source, x))
        return
    selection = _select(x, items, blame)
    view, index, axis, _, distinct = selection
    if index is None:
        source = _fitted(source, view.shape)
        dispatch.write(view, view + source if adds else source)
        return
    table = selection.merged()
    source = _fitted(source, resized(table.shape, axis, *index.shape))
    values = reshape(source, resized(table.shape, axis, index.size))
    in_place = dispatch.is_writable_view(table, x)
    places = indexing.spread(index, axis, table.ndim)
    reduce: indexing.Reduction | None = "add" if adds else None
    result = indexing.scatter_elements(
        table, places, values, axis, reduce, blame=blame, distinct=distinct, in_place=in_place
    )
    if not in_place:
        dispatch.write(view, reshape(result, view.shape))


def _fitted(value: Array, shape: Shape) -> Array:
    """A value broadcast to the shape of its target. It may have extra leading axes of size 1."""
    extra = max(value.ndim - len(shape), 0)
    try:
        return broadcast_to(reshape(value, value.shape[extra:]), shape)
    except InputError:
        raise InputError(
            f"cannot assign a value of shape {value.shape} to a selection of shape {shape}."
        ) from None


def _items(x: Array, key: Any) -> list[Any]:
    """The parts of a key, with exactly one `...` among them."""
    items = [_item(item) for item in (key if isinstance(key, tuple) else (key,))]
    ellipses, used = sum(item is ... for item in items), sum(map(_axes_used, items))
    if ellipses > 1:
        raise InputIndexError("an index can have only one `...`.")
    if used > x.ndim:
        raise InputIndexError(f"{used} indices are too many for an array of shape {x.shape}.")
    return items if ellipses else [*items, ...]


def _item(item: Any) -> Any:
    """None, `...`, a slice, an integer, or an array of integers or booleans."""
    if item is None or item is ...:
        return item
    try:
        if isinstance(item, slice):
            bounds = (item.start, item.stop, item.step)
            return slice(*[None if bound is None else as_size(bound) for bound in bounds])
        if is_number(item) and not isinstance(item, bool | np.bool_):
            return as_size(item)
        if isinstance(item, Array) or indexing.is_symbolic(item):
            array: Any = asarray(item)
        else:
            array = host_array(item, None if np.size(item) or _is_mask(item) else dtypes.INT64)
        if not dtypes.is_float(array.dtype):
            return array
    except TypeError:
        pass
    what = f"an array of {item.dtype}" if _is_array(item) else repr(item)
    raise InputIndexError(
        f"{what} is not an index; use integers, slices of integers, None, `...`, or arrays of "
        "integers or booleans."
    )


def _is_array(item: Any) -> bool:
    return isinstance(item, Array | np.ndarray)


def _is_mask(item: Any) -> bool:
    return _is_array(item) and item.dtype == dtypes.BOOL


def _axes_used(item: Any) -> int:
    return int(item.ndim if _is_mask(item) else item is not None and item is not ...)


def _checked_mask(mask: Any, shape: Shape) -> Any:
    # As in NumPy, an empty axis of a mask fits any axis.
    if any(size != wanted and size != 0 for size, wanted in zip(mask.shape, shape, strict=False)):
        raise InputIndexError(
            f"a mask of shape {mask.shape} does not match axes of shape {shape[: mask.ndim]}."
        )
    return mask


def _select(x: Array, items: list[Any], blame: str | None) -> _Selection:
    skipped = x.ndim - sum(map(_axes_used, items))
    has_arrays = any(map(_is_array, items))
    shape: list[int] = []  # of the view
    indexed: list[int] = []  # its axes that arrays index
    indices: list[Array] = []
    sizes: list[int] = []  # that each of `indices` counts through
    # Beside arrays, integers count as arrays when it comes to where the indexed axes go.
    advanced: list[tuple[int, int]] = []  # the place in the key, and in the view
    axis = 0
    for place, item in enumerate(items):
        used = skipped if item is ... else _axes_used(item)
        if item is None:
            shape.append(1)
        elif item is ... or isinstance(item, slice):
            if item is not ... and not (item.start is item.stop is item.step is None):
                x = slice_axis(
                    x, axis, item.start, item.stop, 1 if item.step is None else item.step
                )
            shape += x.shape[axis : axis + used]
        elif _is_array(item):
            covered = x.shape[axis : axis + used] or (1,)
            advanced.append((place, len(shape)))
            indexed += range(len(shape), len(shape) + len(covered))
            shape += covered
            sizes.append(prod(covered))
            indices.append(_positions(x, item, axis, sizes[-1]))
        else:
            advanced.append((place, len(shape)))
            indexing.check_index(item, x.shape[axis])
            x = narrow(x, axis, item + x.shape[axis] if item < 0 else item, 1)
        axis += used
    view = reshape(x, shape)
    if not has_arrays:
        return _Selection(view)

    try:
        broadcast_shapes([index.shape for index in indices], "indexing")
    except InputError as error:
        raise InputIndexError(*error.args) from None
    are_adjacent = advanced[-1][0] - advanced[0][0] == len(advanced) - 1
    first = advanced[0][1] if are_adjacent else 0
    others = [a for a in range(view.ndim) if a not in indexed]
    return _Selection(
        permute_dims(view, [*others[:first], *indexed, *others[first:]]),
        indexing.flat_index(indices, sizes, blame),
        first,
        tuple(shape[a] for a in indexed),
        distinct=len(indices) == 1 and any(map(_is_mask, items)),
    )


def _positions(x: Array, item: Any, axis: int, size: int) -> Array:
    """An array or a mask from a key, as indices into the merged axes that it stands for."""
    if _is_mask(item):
        mask = _checked_mask(item, x.shape[axis:])
        item = indexing.flatnonzero(mask) if isinstance(mask, Array) else np.flatnonzero(mask)
    return indexing.as_indices(item, size, x.device)

"""NumPy's rules for shapes and axes. Sizes may be symbolic."""

from collections.abc import Iterable, Sequence
from typing import Any

from vkengine.core.errors import InputError, InputIndexError, InputTypeError
from vkengine.core.layout import Shape
from vkengine.core.symbolic import as_size, hint


def as_shape(sizes: Any) -> Shape:
    """One integer or several, as a tuple."""
    try:
        return tuple(map(as_size, sizes if isinstance(sizes, Iterable) else [sizes]))
    except TypeError:
        raise InputTypeError(f"expected an integer or several, not {sizes!r}.") from None


def as_axis(axis: int, ndim: int) -> int:
    """An axis counted from the front."""
    (axis,) = as_shape([axis])
    if not -ndim <= axis < ndim:
        raise InputIndexError(f"axis {axis} is out of range for an array with {ndim} axes.")
    return int(axis) % ndim


def as_axes(axes: int | Sequence[int] | None, ndim: int) -> tuple[int, ...]:
    """Distinct axes counted from the front, in the order given. None means all."""
    if axes is None:
        return tuple(range(ndim))
    result = tuple([as_axis(axis, ndim) for axis in as_shape(axes)])
    if len(set(result)) != len(result):
        raise InputError(f"axes {axes} name an axis twice.")
    return result


def broadcast_shapes(shapes: Sequence[Shape], operation: str) -> Shape:
    result: list[int] = []
    for shape in shapes:
        result[:0] = shape[: max(len(shape) - len(result), 0)]
        for axis, size in enumerate(shape, len(result) - len(shape)):
            known = result[axis]
            if size is known or (type(size) is int and size == 1):
                continue
            if type(known) is int and known == 1:
                result[axis] = size
            elif hint(size) == hint(known) and size == known:
                result[axis] = size if type(size) is int else known  # A plain size needs no guards.
            elif hint(known) == 1 and known == 1:
                result[axis] = size
            elif size != 1:
                listed = " and ".join(map(str, shapes))
                raise InputError(f"{operation}: shapes {listed} do not broadcast together.")
    return tuple(result)

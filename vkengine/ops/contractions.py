"""Sums of products over named axes. Each pair of operands becomes one batched `matmul`."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from math import prod
from typing import NamedTuple

from numpy.typing import DTypeLike

from vkengine.array.array import Array, ArrayLike
from vkengine.array.conversion import as_arrays, asarray
from vkengine.core import dtypes
from vkengine.core.errors import InputError
from vkengine.core.shapes import as_axes, as_axis, broadcast_shapes
from vkengine.ops import reductions
from vkengine.ops.elementwise import multiply
from vkengine.ops.manipulation import (
    broadcast_to,
    moveaxis,
    permute_dims,
    reshape,
    slice_axis,
)
from vkengine.ops.products import matmul

__all__ = ["diagonal", "dot", "einsum", "outer", "tensordot", "trace", "vecdot"]

_SUBSCRIPT = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")


class _Labelled(NamedTuple):
    """An array with a label for each axis. Those under "..." are numbered from the back."""

    array: Array
    labels: list[Hashable]

    def size(self, label: Hashable) -> int:
        return self.array.shape[self.labels.index(label)] if label in self.labels else 1

    def arranged(self, labels: Sequence[Hashable]) -> Array:
        return permute_dims(self.array, [self.labels.index(label) for label in labels])


def einsum(subscripts: str, /, *operands: ArrayLike) -> Array:
    """NumPy's Einstein summation. Operands are contracted from left to right.

    `subscripts` may hold letters, "..." and "->". There is no search for a cheaper order, so list
    first the operands whose product is small.

    >>> vke.einsum("ij,j->i", [[1.0, 2.0], [3.0, 4.0]], [1.0, 1.0]).tolist()
    [3.0, 7.0]
    """
    arrays = as_arrays(*operands)
    inputs, output = _parse(subscripts, arrays)
    dtype = dtypes.promote([x.dtype for x in arrays])
    pending = [
        _diagonal(_Labelled(asarray(x, dtype), labels))
        for x, labels in zip(arrays, inputs, strict=True)
    ]
    result = pending.pop(0)
    while pending:
        other = pending.pop(0)
        needed = {*output, *(label for later in pending for label in later.labels)}
        result = _contract(result, other, needed)
    return _summed(result, set(output)).arranged(output)


def tensordot(x1: ArrayLike, x2: ArrayLike, /, axes: int | Sequence[Sequence[int]] = 2) -> Array:
    """The sum over the last `axes` of `x1` and the first of `x2`, or over two lists of axes.

    >>> vke.tensordot([[1.0, 2.0], [3.0, 4.0]], [1.0, 1.0], axes=([0], [0])).tolist()
    [4.0, 6.0]
    """
    a, b = as_arrays(x1, x2)
    listed = axes if isinstance(axes, Sequence) else (range(-axes, 0), range(axes))
    if len(listed) != 2 or (not isinstance(axes, Sequence) and axes < 0):
        raise InputError(f"tensordot: axes must be a count or two lists of axes, not {axes}.")
    left, right = as_axes(listed[0], a.ndim), as_axes(listed[1], b.ndim)
    if [a.shape[axis] for axis in left] != [b.shape[axis] for axis in right]:
        raise InputError(f"tensordot: shapes {a.shape} and {b.shape} differ along axes {axes}.")
    partners = dict(zip(right, left, strict=True))
    first = _Labelled(a, list(range(a.ndim)))
    second = _Labelled(b, [partners.get(axis, a.ndim + axis) for axis in range(b.ndim)])
    return _contract(first, second, {*first.labels, *second.labels} - set(left)).array


def vecdot(x1: ArrayLike, x2: ArrayLike, /, axis: int = -1) -> Array:
    """The dot products of the vectors along an axis, with `x1` conjugated. Other axes broadcast.

    >>> vke.vecdot([[1.0, 2.0], [3.0, 4.0]], [1.0, 10.0]).tolist()
    [21.0, 43.0]
    """
    a, b = (moveaxis(x, as_axis(axis, x.ndim), -1) for x in as_arrays(x1, x2))
    if a.shape[-1] != b.shape[-1]:
        raise InputError(f"vecdot: vectors have lengths {a.shape[-1]} and {b.shape[-1]}.")
    return einsum("...i,...i->...", a.conj() if a.dtype.kind == "c" else a, b)


def dot(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """NumPy's `dot`: the sum over the last axis of `x1` and the last but one of `x2`, or its only.

    With a number, it is the plain product.

    >>> vke.dot([1.0, 2.0], [3.0, 4.0]).item()
    11.0
    """
    a, b = as_arrays(x1, x2)
    if a.ndim == 0 or b.ndim == 0:
        return multiply(x1, x2)
    return tensordot(a, b, ([-1], [-min(b.ndim, 2)]))


def outer(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The matrix of the products of each element of `x1` with each of `x2`.

    >>> vke.outer([1, 2], [1, 10]).tolist()
    [[1, 10], [2, 20]]
    """
    a, b = as_arrays(x1, x2)
    return a.ravel()[:, None] * b.ravel()


def diagonal(x: ArrayLike, /, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """A copy of the elements at (i, i + offset) along two axes, as a new last axis.

    >>> vke.diagonal([[1, 2], [3, 4]]).tolist()
    [1, 4]
    """
    x = moveaxis(x, (axis1, axis2), (-2, -1))
    x = x[..., max(-offset, 0) :, max(offset, 0) :]
    *batch, rows, columns = x.shape
    flat = reshape(x, (*batch, rows * columns))
    return slice_axis(flat, -1, None, columns * columns, columns + 1).copy()


def trace(
    x: ArrayLike,
    /,
    offset: int = 0,
    axis1: int = 0,
    axis2: int = 1,
    dtype: DTypeLike | None = None,
) -> Array:
    """The `sum` of a `diagonal`.

    >>> vke.trace([[1, 2], [3, 4]]).item()
    5
    """
    return reductions.sum(diagonal(x, offset, axis1, axis2), -1, dtype)


def _parse(subscripts: str, arrays: list[Array]) -> tuple[list[list[Hashable]], list[Hashable]]:
    sources, arrow, target = str(subscripts).replace(" ", "").partition("->")
    terms = sources.split(",")
    if len(terms) != len(arrays):
        raise InputError(f"einsum: '{subscripts}' has {len(terms)} operands, not {len(arrays)}.")
    inputs = []
    for term, x in zip(terms, arrays, strict=True):
        inputs.append(_labels(term, x.ndim - len(term.replace("...", ""))))
        if len(inputs[-1]) != x.ndim:
            raise InputError(f"einsum: '{term}' does not describe an array of shape {x.shape}.")
    counts = Counter(label for labels in inputs for label in labels)
    unnamed = sum(isinstance(label, int) for label in counts)
    if not arrow:
        target = "..." + "".join(sorted(x for x in counts if isinstance(x, str) and counts[x] == 1))
    output = _labels(target, unnamed)
    if len(set(output) & set(counts)) != len(output) or (unnamed and "..." not in target):
        raise InputError(
            f"einsum: the output of '{subscripts}' must have distinct labels from the inputs, "
            "and '...' if that stands for any axes."
        )
    return inputs, output


def _labels(term: str, unnamed: int) -> list[Hashable]:
    parsed = _SUBSCRIPT.fullmatch(term)
    if parsed is None:
        raise InputError(f"einsum: '{term}' may hold only letters and one '...'.")
    return [*parsed[1], *range(-unnamed if parsed[2] else 0, 0), *parsed[3]]


def _diagonal(operand: _Labelled) -> _Labelled:
    """The operand with each label once."""
    x, labels = operand
    for second, label in enumerate(labels):
        first = labels.index(label)
        if first == second:
            continue
        size = x.shape[first]
        if x.shape[second] != size:
            raise InputError(f"einsum: the axes '{label}' of shape {x.shape} differ in size.")
        x = moveaxis(x, (first, second), (-2, -1))
        x = slice_axis(reshape(x, (*x.shape[:-2], size * size)), -1, step=size + 1)
        others = [other for axis, other in enumerate(labels) if axis not in (first, second)]
        return _diagonal(_Labelled(x, [*others, label]))
    return operand


def _summed(operand: _Labelled, kept: set[Hashable]) -> _Labelled:
    x, labels = operand
    axes = [axis for axis, label in enumerate(labels) if label not in kept]
    return _Labelled(_sum(x, axes) if axes else x, [label for label in labels if label in kept])


def _sum(x: Array, axes: list[int]) -> Array:
    return reductions.any(x, axes) if x.dtype == dtypes.BOOL else reductions.sum(x, axes, x.dtype)


def _contract(a: _Labelled, b: _Labelled, needed: set[Hashable]) -> _Labelled:
    """The product of two operands, summed over the labels that are not needed."""
    a, b = _summed(a, needed | set(b.labels)), _summed(b, needed | set(a.labels))
    batch = [label for label in a.labels if label in b.labels and label in needed]
    inner = [label for label in a.labels if label not in needed]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]
    depths = broadcast_shapes([tuple(map(x.size, inner)) for x in (a, b)], "einsum")

    def as_matrices(operand: _Labelled, free: list[Hashable]) -> Array:
        outer, lines = tuple(map(operand.size, batch)), tuple(map(operand.size, free))
        x = broadcast_to(operand.arranged([*batch, *free, *inner]), (*outer, *lines, *depths))
        return reshape(x, (*outer, prod(lines), prod(depths)))

    left, right = as_matrices(a, rows), as_matrices(b, columns)
    if not inner:
        product = left * right.mT
    elif rows or columns or dtypes.is_half(left.dtype):  # whose products would be rounded
        product = matmul(left, right.mT)
    else:  # A tile of a matrix kernel would be all but empty.
        product = _sum(left * right, [-1])
    shape = (*product.shape[: len(batch)], *map(a.size, rows), *map(b.size, columns))
    return _Labelled(reshape(product, shape), [*batch, *rows, *columns])

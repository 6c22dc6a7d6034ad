"""Turns the arguments of an elementwise function into one formula, and so into one dispatch."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from vkengine.core import dtypes
from vkengine.core.dtypes import DType
from vkengine.core.errors import InputError
from vkengine.core.symbolic import Number, Symbolic, hint, is_number
from vkengine.frontend.array import Array, ArrayLike
from vkengine.frontend.creation import asarray
from vkengine.frontend.dispatch import apply
from vkengine.frontend.storage import Traced
from vkengine.graph.primitives.elementwise import Elementwise
from vkengine.graph.primitives.sources import Literal
from vkengine.kernels.formula import Formula, Term


def operands(*objects: ArrayLike) -> list[Any]:
    """Numbers as Python or symbolic numbers, and all else as Arrays on one device."""
    device = next((obj.device for obj in objects if isinstance(obj, Array)), None)
    return [
        (obj.item() if isinstance(obj, np.generic) else obj)
        if isinstance(obj, Array) or is_number(obj)
        else asarray(obj, device=device)
        for obj in objects
    ]


def common_dtype(values: Sequence[Any]) -> DType:
    return dtypes.promote(
        [value.dtype for value in values if isinstance(value, Array)],
        [hint(value) for value in values if not isinstance(value, Array)],
    )


def fits(number: Any, dtype: DType) -> bool:
    """False for an integer that an integer dtype cannot hold."""
    if dtype.kind not in "iu":
        return True
    limits = np.iinfo(dtype)
    return bool(limits.min <= hint(number) <= limits.max)


def known_number(value: Any, ndim: int) -> Number | None:
    """The one number that an operand of up to `ndim` axes holds, if no run can change it."""
    if not isinstance(value, Array):
        return None if isinstance(value, Symbolic) else value
    source = value.content.node.primitive if isinstance(value.content, Traced) else None
    if isinstance(source, Literal) and source.array.value.size == 1 and value.ndim <= ndim:
        number: Number = source.array.value.item()
        return number
    return None


class Chain:
    """A formula under construction. Its methods take and return the numbers of terms."""

    def __init__(self) -> None:
        self._terms: dict[Term, int] = {}
        self._arrays: list[Array] = []
        self._numbers: dict[int, int] = {}  # of the arrays, by identity
        self._scalars: list[Any] = []

    def operand(self, value: Any, dtype: DType) -> int:
        """One of `operands`, converted to `dtype`."""
        if not isinstance(value, Array):
            if not fits(value, dtype):
                raise InputError(f"the integer {value} is out of range for {dtype}; use astype.")
            self._scalars.append(value)
            return self._add(Term("scalar", dtype, (len(self._scalars) - 1,)))
        number = self._numbers.setdefault(id(value), len(self._arrays))
        if number == len(self._arrays):
            self._arrays.append(value)
        term = self._add(Term("input", value.dtype, (number,)))
        return term if value.dtype == dtype else self.step("cast", dtype, term)

    def step(self, op: str, result: DType, *arguments: int) -> int:
        """One of the shader's operations."""
        return self._add(Term(op, result, arguments))

    def run(self) -> Array:
        """The value of the last step."""
        formula = Formula(tuple(self._terms), tuple(self._scalars))
        return apply(Elementwise(formula), *self._arrays)

    def _add(self, term: Term) -> int:
        return self._terms.setdefault(term, len(self._terms))


def operation(op: str, values: Sequence[Any], types: Sequence[DType], result: DType) -> Array:
    """One of the shader's operations on `operands`, each first converted to its type."""
    chain = Chain()
    chain.step(op, result, *map(chain.operand, values, types))
    return chain.run()

"""Turns the arguments of an elementwise function into one formula, and so into one dispatch."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from vkengine.array.array import Array, ArrayLike
from vkengine.array.conversion import asarray
from vkengine.array.dispatch import apply
from vkengine.array.operations import ops
from vkengine.array.storage import Traced
from vkengine.compiler.primitives.elementwise import Elementwise
from vkengine.compiler.primitives.sources import Literal
from vkengine.core import dtypes
from vkengine.core.dtypes import DType
from vkengine.core.errors import InputError, InputTypeError
from vkengine.core.symbolic import Number, Symbolic, hint, is_number
from vkengine.kernels.common.formula import Formula, Term


def operands(*objects: ArrayLike) -> list[Any]:
    """Numbers as Python or symbolic numbers, and all else as Arrays on one device."""
    values: list[Any] = list(objects)
    for position, obj in enumerate(objects):
        if isinstance(obj, Array):
            continue
        if not (is_number(obj) or isinstance(obj, complex | np.complexfloating)):
            device = next((x.device for x in objects if isinstance(x, Array)), None)
            values[position] = asarray(obj, device=device)
        elif isinstance(obj, np.generic):
            values[position] = obj.item()
    return values


def common_dtype(values: Sequence[Any]) -> DType:
    arrays: tuple[DType, ...] = ()
    scalars: tuple[type, ...] = ()
    for value in values:
        if isinstance(value, Array):
            arrays += (value.content.dtype,)
        else:
            scalars += (type(hint(value)),)
    return dtypes.promote_types(arrays, scalars)


def fits(number: Any, dtype: DType) -> bool:
    """False for an integer that an integer dtype cannot hold."""
    if dtype.kind not in "iu":
        return True
    lowest, highest = dtypes.RANGES[dtype]
    return bool(lowest <= hint(number) <= highest)


def _check_fits(number: Any, dtype: DType) -> None:
    if dtype.kind == "c":
        raise InputTypeError("this function does not take complex numbers.")
    if not fits(number, dtype):
        raise InputError(f"the integer {number} is out of range for {dtype}; use astype.")


def known_number(value: Any, ndim: int) -> Number | None:
    """The one number that an operand of up to `ndim` axes holds, if no run can change it."""
    if not isinstance(value, Array):
        return None if isinstance(value, Symbolic) else value
    source = value.content.node.primitive if isinstance(value.content, Traced) else None
    if isinstance(source, Literal) and source.array.value.size == 1 and value.ndim <= ndim:
        number: Number = source.array.value.item()
        return number
    return None


class ArrayFormula:
    """A formula of Arrays, under construction. Its methods take and return the numbers of terms."""

    def __init__(self) -> None:
        self.terms: dict[Term, int] = {}
        self._arrays: list[Array] = []
        self._numbers: dict[int, int] = {}  # of the arrays, by identity
        self._scalars: list[Any] = []

    def operand(self, value: Any, dtype: DType) -> int:
        """One of `operands`, converted to `dtype`."""
        if not isinstance(value, Array):
            _check_fits(value, dtype)
            self._scalars.append(value)
            return self.step("scalar", dtype, len(self._scalars) - 1)
        number = self._numbers.setdefault(id(value), len(self._arrays))
        if number == len(self._arrays):
            self._arrays.append(value)
        return self.input(number, value.dtype, dtype)

    def input(self, number: int, stored: DType, dtype: DType) -> int:
        """The array with this number, converted to `dtype`."""
        term = self.step("input", stored, number)
        return term if stored == dtype else self.step("cast", dtype, term)

    def step(self, op: str, result: DType, *arguments: int) -> int:
        """One of the shader's operations."""
        return self.terms.setdefault(Term(op, result, arguments), len(self.terms))

    def run(self) -> Array:
        """The value of the last step."""
        built = Formula(tuple(self.terms), tuple(self._scalars))
        return apply(Elementwise(built), *self._arrays)


def operation(op: str, values: Sequence[Any], types: Sequence[DType], result: DType) -> Array:
    """One of the shader's operations on `operands`, each first converted to its type."""
    if types[-1].kind == "c":
        return ops.complex_math.evaluate(op, values, types[-1])
    primitive, arrays = single_step(op, values, types, result)
    return apply(primitive, *arrays)


def single_step(
    op: str, values: Sequence[Any], types: Sequence[DType], result: DType
) -> tuple[Elementwise, list[Array]]:
    """The primitive behind `operation`, and its inputs: the distinct arrays among `values`."""
    arrays: list[Array] = []
    scalars: tuple[Any, ...] = ()
    sources: tuple[tuple[int, DType | None], ...] = ()
    numbers: dict[int, int] = {}  # of the arrays, by identity
    for position, value in enumerate(values):
        if isinstance(value, Array):
            if (number := numbers.setdefault(id(value), len(arrays))) == len(arrays):
                arrays.append(value)
            sources += ((number, value.content.dtype),)
        else:
            _check_fits(value, types[position])
            sources += ((len(scalars), None),)
            scalars += (value,)
    primitive = _without_scalars(op, sources, tuple(types), result)
    if scalars:
        primitive = Elementwise(Formula(primitive.formula.terms, scalars))
    return primitive, arrays


@lru_cache(maxsize=1024)
def _without_scalars(
    op: str, sources: tuple[tuple[int, DType | None], ...], types: tuple[DType, ...], result: DType
) -> Elementwise:
    """Each source is the number and dtype of an array, or the number of a scalar and None."""
    formula = ArrayFormula()
    arguments = [
        formula.step("scalar", dtype, number)
        if stored is None
        else formula.input(number, stored, dtype)
        for (number, stored), dtype in zip(sources, types, strict=True)
    ]
    formula.step(op, result, *arguments)
    return Elementwise(Formula(tuple(formula.terms)))

"""Chains of elementwise operations, and their encoding for `formula.glsl`."""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from vkengine.core import dtypes
from vkengine.core.dtypes import DType
from vkengine.core.symbolic import Number, apply
from vkengine.runtime.pipelines import shaders

MAX_SCALARS = 12
MAX_OPERATIONS = 24
_FIRST_REGISTER = {"input": 0, "scalar": 8}
_FIRST_RESULT = 20


class Term(NamedTuple):
    """An input tensor, a scalar, or an operation on earlier terms."""

    op: str  # "input", "scalar", or an operation as the shaders name it, in lower case
    dtype: DType  # of the result
    arguments: tuple[int, ...]  # earlier terms; or the number of the input or the scalar

    @property
    def is_leaf(self) -> bool:
        return self.op in _FIRST_REGISTER


class Formula(NamedTuple):
    """Its value is that of the last term. Scalars are parameters, so they cost no pipeline."""

    terms: tuple[Term, ...]
    scalars: tuple[Number, ...] = ()

    @property
    def dtype(self) -> DType:
        return self.terms[-1].dtype

    @property
    def operations(self) -> list[Term]:
        return [term for term in self.terms if not term.is_leaf]

    def constants(self) -> dict[str, Any]:
        steps = _encode(self.terms)
        return {"STEPS": len(steps), "STEP": steps}

    def params(self) -> dict[str, Any]:
        words = [0] * (2 * len(self.scalars))
        for op, dtype, arguments in self.terms:
            if op == "scalar":
                (number,) = arguments
                words[2 * number : 2 * number + 2] = _widened(self.scalars[number], dtype)
        return {"scalars": words}


def identity_formula(dtype: DType) -> Formula:
    return Formula((Term("input", dtype, (0,)),))


@cache
def operation_codes(shader: str) -> dict[str, int]:
    """The operations that a shader can evaluate, read from its compiled form."""
    constants = shaders.builtin(shader).interface.constants
    return {
        name.removeprefix("operation_").lower(): constant.default
        for name, constant in constants.items()
        if name.startswith("operation_")
    }


def home_of(op: str) -> str:
    """The smallest shader with this operation. Larger ones are read only when they are needed."""
    return next(x for x in ("normalize", "elementwise", "extended") if op in operation_codes(x))


def operation_code(op: str) -> int:
    return operation_codes(home_of(op))[op]


def scalar_words(value: Number, dtype: DType) -> Sequence[int]:
    """A number's bits as `dtype` stores them, in two words."""
    return _words(apply(_bits, value, dtype))


def _bits(value: Number, dtype: DType) -> int:
    with np.errstate(over="ignore"):
        return int.from_bytes(np.array(value).astype(dtype).tobytes(), "little")


def _words(bits: int) -> Sequence[int]:
    return bits % 2**32, bits // 2**32 % 2**32


def _widened(value: Number, dtype: DType) -> Sequence[int]:
    if not dtypes.is_float(dtype):
        return _words(apply(int, value))
    return scalar_words(value, dtypes.FLOAT32 if dtypes.is_half(dtype) else dtype)


@lru_cache(maxsize=4096)
def _encode(terms: tuple[Term, ...]) -> tuple[int, ...]:
    registers: list[int] = []
    steps: list[int] = []
    for term in terms:
        if term.is_leaf:
            registers.append(_FIRST_REGISTER[term.op] + term.arguments[0])
            continue
        operand_type = dtypes.shader_code(terms[term.arguments[-1]].dtype)
        a, b, c, *_ = [registers[argument] for argument in term.arguments] * 3
        if term.op == "cast":
            step = dtypes.shader_code(term.dtype) << 7 | a << 14 | operand_type << 20
        else:
            step = operand_type << 7 | a << 14 | b << 20 | c << 26
        registers.append(_FIRST_RESULT + len(steps))
        steps.append(operation_code(term.op) | step)
    return tuple(steps)

"""Elementwise formulas, and `where` on its own."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from vkengine.core import dtypes
from vkengine.core.dtypes import FLOAT16, FLOAT64
from vkengine.core.errors import UnsupportedError
from vkengine.core.layout import Shape
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.common.formula import Formula, home_of, operation_code, scalar_words
from vkengine.kernels.common.half_range import fits_half
from vkengine.kernels.common.strided_iteration import walk
from vkengine.runtime.memory.tensor import Tensor

MAX_INPUTS = 6
_INPUT_NAMES = [f"x{number}" for number in range(MAX_INPUTS)]


def result_order(shape: Shape, inputs: Sequence[Tensor]) -> Shape | None:
    """The memory order of the first full-size input, so that channels-last stays channels-last."""
    for tensor in inputs:
        if tensor.shape == shape and 0 not in tensor.strides:
            return None if tensor.layout.is_contiguous else tensor.layout.order()
    return None


def evaluate(
    builder: KernelBuilder, formula: Formula, inputs: Sequence[Tensor], out: Tensor
) -> None:
    """Write a formula of the broadcast inputs to `out`. Floats of up to 32 bits mix freely."""
    if not _select(builder, formula, inputs, out):
        slots = {"y": out, **dict(zip_longest(_INPUT_NAMES, inputs))}
        shader, constants = _shader_for(builder, formula), formula.constants()
        if shader != "elementwise":
            constants |= _needs(formula)
        walk(builder, shader, slots, constants, formula.params(), constants["STEPS"])


def _shader_for(builder: KernelBuilder, formula: Formula) -> str:
    """The smallest shader that can evaluate the formula: a driver's time grows with the size."""
    for term in formula.operations:
        touched = [term.dtype, *(formula.terms[argument].dtype for argument in term.arguments)]
        if term.op != "where" and FLOAT64 in touched:
            if "float64" not in builder.info.features:
                raise UnsupportedError(
                    f"{term.op} on float64 needs arithmetic that {builder.info.name} lacks; "
                    "convert the data on the host, as "
                    "vkengine.asarray(data, dtype=vkengine.float32) does."
                )
            return "double"
    is_rare = any(home_of(term.op) == "extended" for term in formula.operations)
    return "extended" if is_rare else "elementwise"


def _needs(formula: Formula) -> dict[str, Any]:
    """Constants that let a driver drop most of a large shader at once; see `extended_ops.glsl`."""
    bits = sum({1 << operation_code(term.op) for term in formula.operations})
    computed = [term.dtype for term in formula.operations if home_of(term.op) == "extended"]
    return {
        "USED": tuple(bits >> shift & 0xFFFFFFFF for shift in (0, 32, 64)),
        "WIDEST_INTEGER": max((t.itemsize for t in computed if not dtypes.is_float(t)), default=0),
    }


def _select(
    builder: KernelBuilder, formula: Formula, inputs: Sequence[Tensor], out: Tensor
) -> bool:
    """Use the select shader if the formula is one `where` that needs no conversion."""
    *leaves, last = formula.terms
    if last.op != "where" or not all(term.is_leaf for term in leaves):
        return False
    condition, *branches = [formula.terms[argument] for argument in last.arguments]
    if condition.op != "input":
        return False
    slots: dict[str, Tensor | None] = {"y": out, "condition": inputs[condition.arguments[0]]}
    params = {}
    for name, (op, _, (number,)) in zip("ab", branches, strict=True):
        if op == "input" and inputs[number].dtype != out.dtype:
            return False
        slots[name] = inputs[number] if op == "input" else None
        value = 0 if op == "input" else formula.scalars[number]
        if out.dtype == FLOAT16 and not fits_half(value):
            return False  # A formula narrows it on the device, where a program notices overflow.
        params[f"{name}_scalar"] = scalar_words(value, out.dtype)
    walk(builder, "select", slots, {}, params)
    return True

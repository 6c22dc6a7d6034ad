"""Conversions between numbers and the integer codes that stand for them.

Each is elementwise. They are primitives of their own so that `passes/quantized` can recognise them;
it spells out what remains. Scales and zero points broadcast to the first input.
"""

from typing import Any, Literal, NamedTuple, TypeAlias

from vkengine.compiler.ir import Operand, Spec
from vkengine.compiler.primitives.elementwise import Elementwise
from vkengine.core.dtypes import BOOL, FLOAT32, INT8, UINT8, DType
from vkengine.core.shapes import broadcast_shapes
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.common.formula import Formula, Term
from vkengine.kernels.quantized.extremes import extremes
from vkengine.runtime.memory.tensor import Tensor

Value: TypeAlias = Any  # an Operation, a float, or a node or tensor, which is read as float32

_ROUNDINGS = {(0, 255): "round_to_uint8", (-128, 127): "round_to_int8"}


class Operation(NamedTuple):
    """An operation in an expression."""

    op: str
    arguments: tuple[Value, ...]
    dtype: DType = FLOAT32


def step(op: str, *arguments: Value) -> Operation:
    return Operation(op, arguments)


def spelled_out(expression: Operation, dtype: DType) -> tuple[Elementwise, list[Any]]:
    """The primitive that computes an expression as `dtype`, and its inputs."""
    terms: dict[Term, int] = {}
    leaves: dict[str, dict[int, Any]] = {"input": {}, "scalar": {}}  # by identity

    def term(op: str, result: DType, *arguments: int) -> int:
        return terms.setdefault(Term(op, result, arguments), len(terms))

    def visit(value: Value) -> int:
        if isinstance(value, Operation):
            return term(value.op, value.dtype, *map(visit, value.arguments))
        kind, stored = ("scalar", FLOAT32) if isinstance(value, float) else ("input", value.dtype)
        leaves[kind][id(value)] = value
        leaf = term(kind, stored, list(leaves[kind]).index(id(value)))
        return leaf if stored == FLOAT32 else term("cast", FLOAT32, leaf)

    visit(expression if dtype == FLOAT32 else Operation("cast", (expression,), dtype))
    formula = Formula(tuple(terms), tuple(leaves["scalar"].values()))
    return Elementwise(formula), list(leaves["input"].values())


class Codes(NamedTuple):
    """A type of codes. Those of fewer than 8 bits are stored as bytes."""

    dtype: DType
    lowest: int
    highest: int

    def nearest(self, steps: Value, zero: Value) -> Operation:
        """The code for a number that is measured in steps of the scale."""
        if op := _ROUNDINGS.get((self.lowest, self.highest)):
            return step(op, steps, zero)
        code = step("add", step("round", steps), zero)
        return step("minimum", step("maximum", code, float(self.lowest)), float(self.highest))


UNSIGNED_BYTES = Codes(UINT8, 0, 255)
BYTE_TYPES = (INT8, UINT8)


class Quantize(NamedTuple):
    codes: Codes

    def expression(self, x: Value, scale: Value, zero: Value) -> Operation:
        return self.codes.nearest(step("divide", x, scale), zero)

    def infer(self, *operands: Operand) -> Spec:
        return _spec(operands, self.codes.dtype)

    def lower(self, builder: KernelBuilder, out: Spec, *tensors: Tensor) -> Tensor:
        return _evaluate(builder, out, self.expression(*tensors))


class Requantize(NamedTuple):
    """The codes for sums of products of codes."""

    codes: Codes

    def expression(
        self, sums: Value, a_scale: Value, b_scale: Value, scale: Value, zero: Value
    ) -> Operation:
        factor = step("divide", step("multiply", a_scale, b_scale), scale)
        return self.codes.nearest(step("multiply", sums, factor), zero)

    def infer(self, *operands: Operand) -> Spec:
        return _spec(operands, self.codes.dtype)

    def lower(self, builder: KernelBuilder, out: Spec, *tensors: Tensor) -> Tensor:
        return _evaluate(builder, out, self.expression(*tensors))


class Dequantize(NamedTuple):
    dtype: DType = FLOAT32

    def expression(self, codes: Value, scale: Value, zero: Value) -> Operation:
        return step("multiply", step("subtract", codes, zero), scale)

    def infer(self, *operands: Operand) -> Spec:
        return _spec(operands, self.dtype)

    def lower(self, builder: KernelBuilder, out: Spec, *tensors: Tensor) -> Tensor:
        return _evaluate(builder, out, self.expression(*tensors))


class Extremes(NamedTuple):
    """How far the input reaches below zero, and how far above."""

    def infer(self, x: Operand) -> Spec:
        return Spec((2,), FLOAT32)

    def lower(self, builder: KernelBuilder, out: Spec, x: Tensor) -> Tensor:
        result = builder.empty(*out)
        extremes(builder, x, result)
        return result


class FromExtremes(NamedTuple):
    """A parameter of the unsigned bytes that span the two elements of `Extremes`."""

    parameter: Literal["scale", "zero"]

    def expression(self, below: Value, above: Value) -> Operation:
        span = step("add", above, below)
        is_empty = Operation("equal", (span, 0.0), BOOL)
        scale = step("where", is_empty, 1.0, step("divide", span, 255.0))
        if self.parameter == "scale":
            return scale
        return UNSIGNED_BYTES.nearest(step("divide", below, scale), 0.0)

    def infer(self, *operands: Operand) -> Spec:
        return _spec(operands, FLOAT32 if self.parameter == "scale" else UINT8)

    def lower(self, builder: KernelBuilder, out: Spec, *tensors: Tensor) -> Tensor:
        return _evaluate(builder, out, self.expression(*tensors))


def _spec(operands: tuple[Operand, ...], dtype: DType) -> Spec:
    return Spec(broadcast_shapes([x.shape for x in operands], "quantizing"), dtype)


def _evaluate(builder: KernelBuilder, out: Spec, expression: Operation) -> Tensor:
    primitive, tensors = spelled_out(expression, out.dtype)
    return primitive.lower(builder, out, *tensors)

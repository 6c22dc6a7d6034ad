"""What can be known about scales and zero points before a model runs."""

from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vkengine.compiler.ir import Graph, Node
from vkengine.compiler.passes.formulas import FormulaBuilder
from vkengine.compiler.primitives.codes import Dequantize, Operation, Quantize, Value, spelled_out
from vkengine.compiler.primitives.elementwise import Elementwise
from vkengine.compiler.primitives.matmul import Conv, MatMul
from vkengine.compiler.primitives.sources import Literal, Numbers
from vkengine.compiler.primitives.views import Permute, Reshape
from vkengine.core.dtypes import FLOAT32, DType, computes_in_float32
from vkengine.core.layout import Shape
from vkengine.core.symbolic import Number, Symbolic, identity, symbols_in


def is_single(node: Node) -> bool:
    """Whether it has one element for all shapes of the model's inputs."""
    return all(_is_one(size) for size in node.shape)


def _is_one(size: int) -> bool:
    return not isinstance(size, Symbolic) and size == 1


def values(node: Node) -> NDArray[Any] | None:
    """The elements of a constant that the host has, in any order."""
    match node.primitive:
        case Literal(array):
            return np.asarray(array.value)
        case Numbers() as listed if next(symbols_in(listed), None) is None:
            return np.array(listed.values, node.dtype)
        case Reshape() | Permute():
            return values(node.inputs[0])
    return None


def number(node: Node) -> float | None:
    """The one element of a constant, as float32 has it. It may have been quantized."""
    if not is_single(node):
        return None
    if (known := values(node)) is not None:
        return float(known.astype(FLOAT32).item())
    if not isinstance(node.primitive, Quantize | Dequantize):
        return None
    if None in (numbers := [number(x) for x in node.inputs]):
        return None
    x, scale, zero = np.array(numbers, FLOAT32)
    with np.errstate(all="ignore"):
        if isinstance(node.primitive, Dequantize):
            return float(((x - zero) * scale).astype(node.dtype))
        _, lowest, highest = node.primitive.codes
        return float(np.fmin(np.fmax(np.rint(x / scale) + zero, lowest), highest))


def as_value(node: Node) -> Value:
    """For an expression: numbers need no memory, and no place among an epilogue's few inputs."""
    known = number(node)
    return node if known is None else known


def as_node(like: Node, value: Node | Number, dtype: DType = FLOAT32) -> Node:
    return value if isinstance(value, Node) else like.derive(Numbers((value,), (), dtype))


def computed(like: Node, expression: Operation, dtype: DType = FLOAT32) -> Node:
    primitive, inputs = spelled_out(expression, dtype)
    return like.derive(primitive, *inputs)


def reshaped(node: Node, shape: Shape) -> Node:
    return node if identity(node.shape) == identity(shape) else node.derive(Reshape(shape), node)


def with_rank(parameter: Node, rank: int) -> Node:
    return reshaped(parameter, (*[1] * (rank - len(parameter.shape)), *parameter.shape))


def unreshaped(node: Node) -> Node:
    return unreshaped(node.inputs[0]) if isinstance(node.primitive, Reshape) else node


def same_number(first: Node, second: Node) -> bool:
    """Whether both are single numbers, and equal on every run."""
    if is_single(first) and unreshaped(first) is unreshaped(second):
        return True
    return (known := number(first)) is not None and known == number(second)


def varies_only_along(parameter: Node, axis: int) -> bool:
    """`axis` counts from the end, as broadcasting does."""
    return all(
        _is_one(size) or at == axis
        for at, size in enumerate(parameter.shape, -len(parameter.shape))
    )


def column_axes(product: MatMul | Conv, rank: int) -> tuple[int, int]:
    """Where a product's columns are in its weights, which have this rank, and in its result."""
    return (-1, -1) if isinstance(product, MatMul) else (-rank, 1 - rank)


def turned(parameter: Node, source_axis: int, axis: int) -> Node | None:
    """A parameter that varies only along one axis, made to vary along another."""
    if not varies_only_along(parameter, source_axis):
        return None
    shape = () if is_single(parameter) else (prod(parameter.shape), *[1] * (-1 - axis))
    return reshaped(parameter, shape)


def inline_numbers(graph: Graph) -> None:
    """Quantizers make tensors of single numbers too, where patterns expect plain numbers."""

    def plain(x: Node) -> Number | Symbolic | None:
        if not computes_in_float32(x.dtype):
            return None
        is_listed = isinstance(x.primitive, Numbers) and is_single(x)  # It may be symbolic.
        return (
            x.primitive.values[0] if isinstance(x.primitive, Numbers) and is_listed else number(x)
        )

    for node in graph.nodes():
        if not isinstance(node.primitive, Elementwise):
            continue
        numbers: dict[Node, Any] = {x: n for x in node.inputs if (n := plain(x)) is not None}
        ranks = [len(x.shape) for x in node.inputs if x not in numbers]
        if numbers and len(node.shape) in ranks:
            builder = FormulaBuilder()
            terms = [
                builder.scalar(numbers[x], x.dtype) if x in numbers else builder.input(x)
                for x in node.inputs
            ]
            builder.inline(node.primitive.formula, terms)
            if builder.fits(len(node.inputs)):
                node.primitive, node.inputs = Elementwise(builder.formula()), builder.inputs

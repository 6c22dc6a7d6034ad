"""Reading and combining the formulas of elementwise nodes."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from vkengine.compiler.ir import Node
from vkengine.compiler.primitives.elementwise import Elementwise
from vkengine.core.dtypes import DType
from vkengine.core.symbolic import Number
from vkengine.kernels.common.formula import MAX_OPERATIONS, MAX_SCALARS, Formula, Term


class _Inner(NamedTuple):
    """A term inside a node's formula."""

    node: Node
    term: int


Expression: TypeAlias = Any  # a Node, a number, or a term inside a node's formula


def arguments(value: Expression, op: str) -> list[Expression]:
    """What `value` is the result of `op` on, or an empty list if it is something else."""
    if isinstance(value, Node) and isinstance(value.primitive, Elementwise):
        value = _Inner(value, -1)
    if not isinstance(value, _Inner):
        return []
    node = value.node
    assert isinstance(node.primitive, Elementwise)
    terms, scalars = node.primitive.formula

    def describe(number: int) -> Expression:
        if not terms[number].is_leaf:
            return _Inner(node, number)
        return (node.inputs if terms[number].op == "input" else scalars)[terms[number].arguments[0]]

    term = terms[value.term]
    return [describe(number) for number in term.arguments] if term.op == op else []


def either_order(value: Expression, op: str) -> list[list[Expression]]:
    """The arguments of a commutative operation in both orders."""
    found = arguments(value, op)
    return [found, found[::-1]] if found else []


class FormulaBuilder:
    """Collects terms over distinct input nodes. Its methods return the numbers of terms."""

    def __init__(self) -> None:
        self.inputs: list[Node] = []
        self._terms: dict[Term, int] = {}
        self._scalars: list[Number] = []

    def input(self, node: Node) -> int:
        if node not in self.inputs:
            self.inputs.append(node)
        return self.step("input", node.dtype, self.inputs.index(node))

    def scalar(self, value: Number, dtype: DType) -> int:
        self._scalars.append(value)
        return self.step("scalar", dtype, len(self._scalars) - 1)

    def step(self, op: str, dtype: DType, *numbers: int) -> int:
        return self._terms.setdefault(Term(op, dtype, numbers), len(self._terms))

    def inline(self, formula: Formula, inputs: Sequence[int]) -> int:
        """Another formula, with terms of this one for its inputs."""
        numbers: list[int] = []
        for op, dtype, operands in formula.terms:
            if op == "input":
                numbers.append(inputs[operands[0]])
            elif op == "scalar":
                numbers.append(self.scalar(formula.scalars[operands[0]], dtype))
            else:
                numbers.append(self.step(op, dtype, *[numbers[n] for n in operands]))
        return numbers[-1]

    def formula(self) -> Formula:
        return Formula(tuple(self._terms), tuple(self._scalars))

    def fits(self, most_inputs: int) -> bool:
        return (
            len(self.inputs) <= most_inputs
            and len(self._scalars) <= MAX_SCALARS
            and len(self.formula().operations) <= MAX_OPERATIONS
        )


def operation(like: Node, op: str, *values: Node | Number) -> Node:
    """A new node for one operation, whose result and scalars have the dtype of `like`."""
    builder = FormulaBuilder()
    terms = [
        builder.input(value) if isinstance(value, Node) else builder.scalar(value, like.dtype)
        for value in values
    ]
    builder.step(op, like.dtype, *terms)
    return like.derive(Elementwise(builder.formula()), *builder.inputs)

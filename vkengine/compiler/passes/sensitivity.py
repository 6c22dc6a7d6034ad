"""Finds the values that half precision would harm, as far as the graph alone can tell."""

from collections.abc import Container, Iterator, Sequence
from enum import IntEnum

from vkengine.compiler.ir import Node
from vkengine.compiler.primitives.elementwise import Elementwise
from vkengine.compiler.primitives.indexed import Gather
from vkengine.compiler.primitives.pooling import Pooled
from vkengine.compiler.primitives.reduce import Reduce, Scan
from vkengine.compiler.primitives.rows import Normalize, Softmax
from vkengine.compiler.primitives.sequences import Iota
from vkengine.compiler.primitives.sources import Input
from vkengine.core import dtypes
from vkengine.core.symbolic import Number, hint
from vkengine.kernels.common.formula import Formula, Term


class Need(IntEnum):
    """How far back the calculation of a value must stay in float32."""

    NONE = 0
    STORAGE = 1  # to the nearest product, which may still round its operands
    ONE_PRODUCT = 2
    TWO_PRODUCTS = 3  # enough for a spectrum and a filter bank; ends early at a statistic
    RELATIVE = 4  # to the inputs, or to an exponential, whose small results have small errors
    EXACT = 5  # to the inputs


# A period is 2 pi however large the angle, and the other functions are steepest near 0 or 1.
_NEEDS = {
    **dict.fromkeys(["sin", "cos", "tan"], Need.EXACT),
    **dict.fromkeys(["log", "log2", "log10", "log1p", "atan2"], Need.RELATIVE),
    **dict.fromkeys(["sqrt", "asin", "acos", "acosh", "atanh"], Need.TWO_PRODUCTS),
    **dict.fromkeys(["exp", "sinh", "cosh"], Need.STORAGE),
}
_PERIODIC = {"remainder", "fmod"}
_ROUNDINGS = {"ceil", "floor", "round", "trunc", "floor_divide", "truncate_divide"}
_BOUNDED = {"sin", "cos", "tanh", "sigmoid", "erf"}


def needs_of(
    nodes: Sequence[Node], operands: dict[Node, int], leads_to_product: Container[Node]
) -> tuple[dict[Node, Need], set[Node]]:
    """The need of each node's result, and the products that must not round their operands.

    `nodes` are in graph order, and `operands` tells how many inputs each product multiplies.
    """
    needs = dict.fromkeys(nodes, Need.NONE)
    exact_products = set()
    for node in reversed(nodes):
        primitive, need = node.primitive, needs[node]
        formula, own = _formula(node)
        # A tiny error can change a step, such as a duration in speech synthesis. That matters
        # if a later product builds on it. Quantizing takes steps too, but asks for float32 itself.
        steps = node.origin.half and node in leads_to_product
        passed = _through_formula(formula, need, steps) if formula else {0: need}
        if isinstance(primitive, Elementwise):
            wanted = [passed.get(number, Need.NONE) for number in range(len(node.inputs))]
        else:
            need = passed.get(0, Need.NONE)
            if node in operands and need > Need.STORAGE:
                exact_products.add(node)
            extras = [passed.get(1 + n, Need.NONE) for n in range(len(node.inputs) - own)]
            wanted = [_through_kernel(node, need, node in operands)] * own + extras
        for source, need in zip(node.inputs, wanted, strict=True):
            if dtypes.is_float(source.dtype) or need == Need.EXACT:
                needs[source] = max(needs[source], need)
    return needs, exact_products


def _formula(node: Node) -> tuple[Formula | None, int]:
    """A node's formula or epilogue, and how many of its inputs come before those of that."""
    if isinstance(node.primitive, Elementwise):
        return node.primitive.formula, 0
    epilogue: Formula | None = getattr(node.primitive, "epilogue", None)
    extras = sum(term.op == "input" for term in epilogue.terms) - 1 if epilogue else 0
    return epilogue, len(node.inputs) - extras


def _through_kernel(node: Node, need: Need, is_product: bool) -> Need:
    if need == Need.EXACT:
        return Need.EXACT
    if isinstance(node.primitive, Softmax):
        return Need.NONE
    if need == Need.RELATIVE:
        return need
    if is_product:
        return Need(max(need - 1, Need.NONE))
    return Need.NONE if isinstance(node.primitive, Reduce | Pooled | Normalize) else need


def _through_formula(formula: Formula, need: Need, steps: bool) -> dict[int, Need]:
    """The need of each input, by its number."""
    terms = formula.terms
    needs = [Need.NONE] * (len(terms) - 1) + [need]
    for number in reversed(range(len(terms))):
        if not (term := terms[number]).is_leaf:
            wanted = _through_term(formula, term, needs[number], steps)
            for argument, need in zip(term.arguments, wanted, strict=False):
                needs[argument] = max(needs[argument], need)
    return {t.arguments[0]: need for t, need in zip(terms, needs, strict=True) if t.op == "input"}


def _through_term(formula: Formula, term: Term, need: Need, steps: bool) -> list[Need]:
    """The needs of an operation's arguments, of which there are at most three."""
    op, arguments = term.op, [formula.terms[number] for number in term.arguments]
    if need == Need.EXACT or (
        op in _ROUNDINGS | _PERIODIC and dtypes.is_float(term.dtype) and steps
    ):
        return [Need.EXACT] * 3
    scalars = [_scalar(formula, argument) for argument in arguments]
    lifted = op == "add" and any(x is not None and x >= 1 for x in scalars)  # away from zero
    if (
        op in ("exp", "sigmoid")
        or not dtypes.is_float(term.dtype)
        or (lifted and need < Need.RELATIVE)
    ):
        need = Need.NONE
    if op == "divide":
        return [need, max(need, Need.TWO_PRODUCTS)]
    if op == "pow" and (scalars[1] is None or scalars[1] < 1):
        return [max(need, Need.TWO_PRODUCTS), max(need, Need.STORAGE)]
    if op in _PERIODIC and dtypes.is_float(term.dtype):
        return [max(need, Need.TWO_PRODUCTS)] * 2
    return [max(need, _NEEDS.get(op, Need.NONE))] * 3


def _scalar(formula: Formula, term: Term) -> Number | None:
    """As it was when traced. Precision may depend on that, so it takes no guard."""
    return hint(formula.scalars[term.arguments[0]]) if term.op == "scalar" else None


def from_integers(
    nodes: Sequence[Node], products: Container[Node], constants: Container[Node]
) -> set[Node]:
    """What is computed from positions and counts, which float16 holds exactly only up to 2,048.

    Bytes always fit. So, for this purpose, do bounded functions and what a network has computed.
    """
    integral: set[Node] = set()
    learned: set[Node] = set()
    for node in nodes:
        primitive = node.primitive
        sources = node.inputs[:1] if isinstance(primitive, Gather) else node.inputs
        if node.dtype.itemsize == 1:
            continue
        if dtypes.is_float(node.dtype) and (
            node in products
            or not learned.isdisjoint(sources)
            or isinstance(primitive, Normalize | Softmax)
            or (isinstance(primitive, Gather) and sources[0] in constants)
        ):
            learned.add(node)
        elif isinstance(primitive, Elementwise):
            if any(node.inputs[number] in integral for number in _unbounded(primitive.formula)):
                integral.add(node)
        elif _counts(node, constants) or any(
            # Indices only say where floats go.
            x in integral and (dtypes.is_float(x.dtype) or not dtypes.is_float(node.dtype))
            for x in sources
        ):
            integral.add(node)
    return integral


def _counts(node: Node, constants: Container[Node]) -> bool:
    """Whether the node brings integers into the graph. Constant ones may be quantized weights."""
    if dtypes.is_float(node.dtype) or node in constants:
        return isinstance(node.primitive, Iota)
    return isinstance(node.primitive, Input | Iota | Reduce | Scan)


def _unbounded(formula: Formula) -> Iterator[int]:
    """The numbers of the inputs whose size carries over to the result."""
    reached = {len(formula.terms) - 1}
    for number, term in reversed(list(enumerate(formula.terms))):
        if number not in reached or term.op in _BOUNDED or term.dtype.itemsize == 1:
            continue
        if term.op == "input":
            yield term.arguments[0]
        elif not term.is_leaf:
            reached.update(term.arguments)

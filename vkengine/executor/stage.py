"""A stretch of a program that needs no help from the host, and its recipes for each set of sizes.

Little of that work is done afresh. Nodes that agree in attributes and input layouts share a recipe,
within one set of sizes and with the set before. The other recipes mostly come by a shortcut.
"""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

from vkengine.compiler.ir import Node, Primitive, Spec, ordered
from vkengine.compiler.primitives.movement import InCOrder
from vkengine.compiler.primitives.sources import Resident, Undefined
from vkengine.core.dtypes import DType
from vkengine.core.layout import Layout
from vkengine.core.shortcuts import Arguments, Picker, Shortcuts, picker
from vkengine.core.symbolic import Number, Symbolic, exact, identity, resolve, symbols_in
from vkengine.executor.lowering import Planner
from vkengine.executor.recipes import Form, Recipe


class Step(NamedTuple):
    sources: list[int]  # Tensors are numbered: the stage's weights, then the result of each step.
    label: str


class _Family:
    """Nodes that differ only in which symbols they name. `description` numbers those from 0."""

    def __init__(self, description: tuple[Primitive, Spec]) -> None:
        self._description = description
        self._shortcuts: Shortcuts[Recipe] = Shortcuts()

    def recipe(
        self, planner: Planner, keys: Arguments, values: Sequence[Number], forms: Sequence[Form]
    ) -> Recipe:
        """`values` are those of the description's symbols, and `keys` their `exact` forms."""
        arguments = keys
        for dtype, (shape, strides, offset) in forms:
            arguments += (dtype, offset, *shape, *strides)
        recipe = self._shortcuts.call(partial(self._lower, planner, values, forms), arguments)
        if recipe.tables:  # NumPy computes those, where no symbol can follow.
            self._shortcuts.give_up()
        return recipe

    def _lower(
        self, planner: Planner, values: Sequence[Number], forms: Sequence[Form], arguments: Any
    ) -> Recipe:
        """Sizes come from `arguments`, where a shortcut in the making has put its symbols."""
        numbers = [new if type(x) is int else x for x, new in zip(values, arguments, strict=False)]
        primitive, out = resolve(self._description, lambda symbol: numbers[symbol.index])
        rest, general = arguments[len(values) :], []
        for _, layout in forms:
            (dtype, offset), middle = rest[:2], 2 + len(layout.shape)
            end = middle + len(layout.shape)
            general.append((dtype, Layout(rest[2:middle], rest[middle:end], offset)))
            rest = rest[end:]
        return planner.lower(primitive, out, general)


class Stage:
    """Computes `outputs`, each in C order and as its dtype, from `inputs`.

    Its first steps make room for the inputs, and its last steps give the outputs.
    """

    def __init__(self, inputs: Sequence[Node], outputs: Sequence[tuple[Node, DType]]) -> None:
        self.inputs = inputs
        self.outputs = outputs
        nodes = ordered([node for node, _ in outputs], set(inputs))
        weights = {n: n.primitive.tensor for n in nodes if isinstance(n.primitive, Resident)}
        computed = [node for node in nodes if node not in weights]
        self.weights = list(weights.values())
        self.steps: list[Step] = []
        self._numbers = {node: n for n, node in enumerate([*weights, *inputs, *computed])}
        self._families: dict[Hashable, _Family] = {}
        # Each is a family, and the indices of the symbols that stand in its description.
        self._members: dict[tuple[_Family, tuple[int, ...]], int] = {}
        self._keys: list[tuple[int, Picker]] = []  # for each step: its member, and its inputs
        self._latest: dict[Hashable, Recipe] = {}
        for node in inputs:
            self._add(Undefined(Spec(node.shape, node.dtype)), node, node.dtype, [])
        for node in computed:
            self._add(node.primitive, node, node.dtype, node.inputs)
        for node, dtype in outputs:
            self._add(InCOrder(), node, dtype, [node])
        self._weight_forms = [(weight.dtype, weight.layout) for weight in self.weights]
        self._symbols = {index for _, symbols in self._members for index in symbols}
        self._pickers = [(family, picker(symbols)) for family, symbols in self._members]

    def lower(self, planner: Planner, values: dict[int, Number]) -> list[Recipe]:
        """The recipe of each step, given the values of the symbols. One thread at a time."""
        keys = {index: exact(values[index]) for index in self._symbols}
        members = [(family, symbols(keys)) for family, symbols in self._pickers]
        forms = self._weight_forms.copy()
        known: dict[Hashable, Recipe] = {}
        recipes = []
        for member, sources in self._keys:
            key = members[member], sources(forms)
            if (recipe := known.get(key)) is None:
                family, symbols = self._pickers[member]
                recipe = known[key] = self._latest.get(key) or family.recipe(
                    planner, symbols(keys), symbols(values), key[1]
                )
            recipes.append(recipe)
            forms.append(recipe.result)
        self._latest = known
        return recipes

    def _add(self, primitive: Primitive, node: Node, dtype: DType, inputs: Sequence[Node]) -> None:
        description = primitive, Spec(node.shape, dtype)
        symbols = tuple(dict.fromkeys([symbol.index for symbol in symbols_in(description)]))
        general = resolve(description, lambda x: Symbolic(x.scope, symbols.index(x.index), x.value))
        fixed_sizes = [tuple([n if type(n) is int else None for n in x.shape]) for x in inputs]
        family = self._families.setdefault((identity(general), *fixed_sizes), _Family(general))
        sources = [self._numbers[source] for source in inputs]
        member = self._members.setdefault((family, symbols), len(self._members))
        self._keys.append((member, picker(sources)))
        self.steps.append(Step(sources, node.origin.label))

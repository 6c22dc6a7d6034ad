"""Which nodes of an ATen graph share memory in PyTorch. Our graphs have values only."""

import operator
from collections import Counter
from collections.abc import Container, Sequence
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_arg


def base_of(node: Node) -> Node:
    """The node that owns the memory of this one."""
    while _is_view(node):
        node = node.args[0]
    return node


def _is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return _is_view(node.args[0])
    return isinstance(node.target, torch._ops.OpOverload) and bool(node.target.is_view)


class HostViews:
    """Lets the results of a graph share memory with its inputs, and with each other.

    For such results the device computes only the base, and PyTorch takes the views. `computed` are
    the nodes that the device must supply. `aliases` are the results that may view an input.
    """

    def __init__(
        self, inputs: Sequence[Node], results: Sequence[Any], aliases: Container[int]
    ) -> None:
        self._results = results
        nodes = {number: x for number, x in enumerate(results) if isinstance(x, Node)}
        sharers = Counter(map(base_of, nodes.values()))
        self._steps: dict[Node, None] = {}
        for number, node in nodes.items():
            base = base_of(node)
            if number in aliases if base.op == "placeholder" else sharers[base] > 1:
                self._add_steps(node)
        read = [source for step in self._steps for source in step.all_input_nodes]
        as_given = [*read, *(node for number, node in nodes.items() if number in aliases)]
        self._inputs = {x: inputs.index(x) for x in as_given if x.op == "placeholder"}
        needed = dict.fromkeys([*nodes.values(), *read])
        self.computed = [x for x in needed if x not in self._steps and x not in self._inputs]

    def results(self, arguments: Sequence[Any], computed: Sequence[Any]) -> list[Any]:
        values = dict(zip(self.computed, computed, strict=True))
        for node, position in self._inputs.items():
            values[node] = arguments[position]
        for step in self._steps:
            args, kwargs = map_arg((step.args, step.kwargs), values.__getitem__)
            values[step] = step.target(*args, **kwargs)
        return [values[x] if isinstance(x, Node) else x for x in self._results]

    def _add_steps(self, node: Node) -> None:
        if _is_view(node):
            self._add_steps(node.args[0])
            self._steps[node] = None

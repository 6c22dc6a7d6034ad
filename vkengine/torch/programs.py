"""An ATen graph with one state of its weights, compiled."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch

from vkengine.array.compiled import Compiled
from vkengine.array.conversion import constant
from vkengine.core.overlap import overlapping
from vkengine.runtime.engine import default_device
from vkengine.torch.converters import random
from vkengine.torch.interpreter import AtenGraph
from vkengine.torch.tensors import fixed_axes
from vkengine.torch.weights import Weights


class Inputs(NamedTuple):
    """How each input of a graph arrives, by position."""

    weights: list[int]
    arrays: list[int]
    numbers: list[int]


class WeightsChangedError(Exception):
    """The tensors are no longer what a `BoundGraph` has packed."""


class BoundGraph:
    """`finish(results, arrays)` runs within the trace, and gives what a run returns."""

    def __init__(
        self,
        graph: AtenGraph,
        inputs: Inputs,
        weights: Weights,
        precision: str,
        finish: Callable[[list[Any], Sequence[Any]], Any],
        previous: "BoundGraph | None" = None,
    ) -> None:
        self.weights, self.inputs = weights, inputs
        self._is_random = graph.is_random
        examples = [graph.inputs[position].meta["val"] for position in inputs.arrays]
        self._compiled = Compiled(
            partial(_trace, graph, inputs, weights.arrays, finish),
            precision,
            fixed_axes=[axes for example in examples for axes in fixed_axes(example)],
            shares_weights=True,
        )
        # Weights stay packed while some program uses them. That is worth having both programs in
        # memory for one run only if few have changed.
        self._previous = previous if previous and _mostly_kept(previous.weights, weights) else None
        self._latest_call: tuple[Any, ...] = ()

    def run(self, arrays: Sequence[Any], numbers: Sequence[Any], to_host: bool) -> Any:
        if self._is_random:
            random.follow_torch()
        results = self._compiled.run(arrays, {}, to_host, numbers)
        self._previous = None
        return results

    def run_checked(
        self, weights: Sequence[torch.Tensor], arrays: Sequence[Any], numbers: Sequence[Any]
    ) -> Any:
        """Run a graph that writes to nothing and wait for it, or raise `WeightsChangedError`.

        The weights are compared while the device works, if the call repeats the latest one's
        shapes. Any other may pack weights or use up a seed, so it waits for the comparison.
        """
        run, check = partial(self.run, arrays, numbers, True), partial(self._check, weights)
        call = default_device(), *numbers, *[x.shape for x in arrays]
        if call == self._latest_call and not self._is_random:
            return overlapping(run, check)
        check()
        results = run()
        self._latest_call = call
        return results

    def _check(self, weights: Sequence[torch.Tensor]) -> None:
        if not self.weights.match(weights):
            raise WeightsChangedError


def _mostly_kept(old: Weights, new: Weights) -> bool:
    known = set(map(id, old.arrays))
    return sum(x.nbytes if id(x) in known else -x.nbytes for x in new.arrays) > 0


def _trace(
    graph: AtenGraph,
    inputs: Inputs,
    weights: Sequence[Any],
    finish: Callable[[list[Any], Sequence[Any]], Any],
    *arrays: Any,
    numbers: Sequence[Any] = (),
) -> Any:
    arguments: list[Any] = [None] * len(graph.inputs)
    positions = [*inputs.weights, *inputs.arrays, *inputs.numbers]
    values = [*map(constant, weights), *arrays, *numbers]
    for position, value in zip(positions, values, strict=True):
        arguments[position] = value
    return finish(graph.run(*arguments), arrays)

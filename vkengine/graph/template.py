"""The order and the memory of a stage's dispatches, which many sets of sizes can share.

Both follow from the outlines of the recipes and from the room that each temporary has. So a
template is valid for any recipes with the same outlines whose allocations fit.
"""

from collections.abc import Sequence
from itertools import chain
from operator import eq, le

from vkengine.core.shortcuts import picker
from vkengine.graph import memory
from vkengine.graph.memory import Arena, Temporary
from vkengine.graph.recipes import Recipe
from vkengine.graph.stage import Stage
from vkengine.runtime.binding import Bound
from vkengine.runtime.device import Device
from vkengine.runtime.faults import Faults
from vkengine.runtime.stream import Recording
from vkengine.runtime.tensor import Memory, Tensor


class Template:
    """With an `outgrown` template of the same outlines, what has grown gets room to spare."""

    def __init__(
        self,
        device: Device,
        arena: Arena,
        stage: Stage,
        recipes: Sequence[Recipe],
        outgrown: "Template | None" = None,
    ) -> None:
        self.outlines = [recipe.outline for recipe in recipes]
        self.faults = Faults(device, sum(outline.flags for outline in self.outlines))
        self._needs = self._room = _needs(recipes)
        # Debug mode watches the bytes that follow a temporary, so it allows no room to spare.
        self._fits = eq if device.pool.guard_bytes else le
        if outgrown is not None and self._fits is le:
            sizes = zip(self._needs, outgrown._needs, outgrown._room, strict=True)
            self._room = [
                arena.generous(need, min(need, room)) if need > before else need
                for need, before, room in sizes
            ]
        self._memories: list[Memory] = [weight.memory for weight in stage.weights]
        self._tables: list[tuple[int, slice]] = []  # a step, and where its tables go in that list
        numbered, results = self._number_memory(stage, recipes)
        self._inputs = list(enumerate(results))[: len(stage.inputs)]
        self._outputs = list(enumerate(results))[len(results) - len(stage.outputs) :]

        phases = [(step, p) for step, outline in enumerate(self.outlines) for p in outline.phases]
        uses = [[(numbered[step][n], writes) for n, writes in p.uses] for step, p in phases]
        waves = memory.schedule(uses)
        self._order = []
        self._barriers: list[bool] = []
        for wave in waves:
            for step, phase in map(phases.__getitem__, wave):
                memories, label = picker(numbered[step]), stage.steps[step].label
                self._order += [(step, index, memories, label) for index in phase.dispatches]
            self._barriers += [True] + [False] * (len(self._order) - len(self._barriers) - 1)
        alive = [
            [self._memories[number] for _, number in self._inputs],
            *[[self._memories[n] for phase in wave for n, _ in uses[phase]] for wave in waves],
            [self._memories[number] for _, number in self._outputs],
        ]
        self.temporaries, self.needed = memory.pack(
            alive, arena.chunk_bytes, device.pool.guard_bytes
        )
        for _, place in self._tables:  # They belong to one set of sizes, and must not outlive it.
            self._memories[place] = [Temporary(0)] * (place.stop - place.start)

    def has_room_for(self, recipes: Sequence[Recipe]) -> bool:
        """For recipes that have this template's outlines."""
        return all(map(self._fits, _needs(recipes), self._room))

    def fill(self, recipes: Sequence[Recipe]) -> tuple[Recording, list[Tensor], list[Tensor]]:
        """The work of recipes that fit, where its inputs go, and where its outputs appear."""
        memories = self._memories.copy()
        for step, place in self._tables:
            memories[place] = recipes[step].tables
        bound = [
            Bound(recipes[step].encodings[index], own(memories), label)
            for step, index, own, label in self._order
        ]
        inputs, outputs = (
            [Tensor(memories[number], *recipes[step].result) for step, number in ends]
            for ends in (self._inputs, self._outputs)
        )
        return Recording(bound, self._barriers), inputs, outputs

    def _number_memory(
        self, stage: Stage, recipes: Sequence[Recipe]
    ) -> tuple[list[list[int]], list[int]]:
        """For each step: where in `_memories` its recipe's memory lies, and where its result."""
        memories, room, flags = self._memories, iter(self._room), iter(self.faults.flags)
        numbered, tensors = [], list(range(len(memories)))
        for step, ((sources, _), recipe) in enumerate(zip(stage.steps, recipes, strict=True)):
            start = len(memories)
            memories += [Temporary(next(room)) for _ in recipe.allocations]
            memories += [next(flags) for _ in recipe.checks]
            if recipe.tables:
                self._tables.append(
                    (step, slice(len(memories), len(memories) + len(recipe.tables)))
                )
                memories += recipe.tables
            numbered.append(
                [*[tensors[source] for source in sources], *range(start, len(memories))]
            )
            tensors.append(numbered[-1][recipe.outline.result])
        return numbered, tensors[len(stage.weights) :]


def _needs(recipes: Sequence[Recipe]) -> list[int]:
    return list(chain.from_iterable([recipe.allocations for recipe in recipes]))

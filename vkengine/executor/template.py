"""The order and the memory of a stage's dispatches, which many sets of sizes can share.

Both follow from the outlines of the recipes and from the room that each temporary has. So a
template is valid for any recipes with the same outlines whose allocations fit.
"""

from collections.abc import Sequence
from itertools import chain
from operator import eq, le
from typing import Any

from vkengine.core.shortcuts import Picker, picker
from vkengine.executor.arena import Arena, Temporary, pack, schedule
from vkengine.executor.recipes import Recipe
from vkengine.executor.stage import Stage
from vkengine.runtime.commands.binding import Bound
from vkengine.runtime.commands.faults import Faults
from vkengine.runtime.commands.stream import Recording
from vkengine.runtime.engine import Device
from vkengine.runtime.memory.tensor import Tensor

# A new template costs more than this much memory is worth, so below it room grows faster.
_SMALL_BYTES = 256 << 10
_SMALL_GROWTH = 4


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
                _grown(arena, need, room) if need > before else need for need, before, room in sizes
            ]
        # Tables belong to one set of sizes, so their places are left empty.
        self._memories: list[Any] = [weight.memory for weight in stage.weights]
        self._tables: list[tuple[int, slice]] = []  # a step, and the places of its tables
        numbered, results = self._number_memory(stage, recipes)
        self._inputs = results[: len(stage.inputs)]
        self._outputs = results[len(results) - len(stage.outputs) :]
        self._order: list[tuple[int, int, Picker, str]] = []  # step, dispatch, memory, label
        self._barriers: list[bool] = []
        used = [
            [number for _, number in self._inputs],
            *self._schedule(stage, numbered),
            [number for _, number in self._outputs],
        ]
        self.temporaries, self.needed = pack(
            [map(self._memories.__getitem__, numbers) for numbers in used],
            arena.chunk_bytes,
            device.pool.guard_bytes,
        )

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
    ) -> tuple[list[list[int]], list[tuple[int, int]]]:
        """For each step: where in `_memories` its recipe's memory lies, and where its result."""
        memories, room, flags = self._memories, iter(self._room), iter(self.faults.flags)
        numbered, tensors = [], list(range(len(memories)))
        for step, recipe in enumerate(recipes):
            start = len(memories)
            memories += [Temporary(next(room)) for _ in recipe.allocations]
            memories += [next(flags) for _ in recipe.checks]
            if count := len(recipe.tables):
                self._tables.append((step, slice(len(memories), len(memories) + count)))
                memories += [None] * count
            inputs = [tensors[source] for source in stage.steps[step].sources]
            numbered.append([*inputs, *range(start, len(memories))])
            tensors.append(numbered[-1][recipe.outline.result])
        return numbered, list(enumerate(tensors[len(stage.weights) :]))

    def _schedule(self, stage: Stage, numbered: list[list[int]]) -> list[list[int]]:
        """Settle the order and the barriers. Returns the memory that each wave uses."""
        phases = [(step, p) for step, outline in enumerate(self.outlines) for p in outline.phases]
        uses = [[(numbered[step][n], writes) for n, writes in p.uses] for step, p in phases]
        waves = schedule(uses)
        for wave in waves:
            start = len(self._order)
            for step, phase in map(phases.__getitem__, wave):
                own, label = picker(numbered[step]), stage.steps[step].label
                self._order += [(step, index, own, label) for index in phase.dispatches]
            self._barriers += [start > 0] + [False] * (len(self._order) - start - 1)
        return [[number for phase in wave for number, _ in uses[phase]] for wave in waves]


def _grown(arena: Arena, need: int, room: int) -> int:
    return max(arena.generous(need, min(need, room)), min(need * _SMALL_GROWTH, _SMALL_BYTES))


def _needs(recipes: Sequence[Recipe]) -> list[int]:
    return list(chain.from_iterable([recipe.allocations for recipe in recipes]))

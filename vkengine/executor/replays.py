"""A stage at one set of sizes, ready to run, and the store of those that a function has."""

import contextlib
import threading
from collections import OrderedDict
from collections.abc import Container, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from vkengine.compiler.trace import Feed
from vkengine.core.errors import OutOfMemoryError
from vkengine.core.layout import Layout
from vkengine.core.symbolic import Number
from vkengine.executor import arena, eager
from vkengine.executor.lowering import planner_of
from vkengine.executor.recipes import Recipe
from vkengine.executor.stage import Stage
from vkengine.executor.template import Template
from vkengine.runtime.commands.faults import Check, Faults
from vkengine.runtime.commands.stream import Recording, Work
from vkengine.runtime.engine import Device
from vkengine.runtime.memory.tensor import Memory, Tensor
from vkengine.runtime.pipelines.work import Copy

_RECORDINGS_KEPT = 128
_TEMPLATES_KEPT = 8  # of each stage

_Key: TypeAlias = tuple[Stage | Number, ...]  # a stage, then the values of the free symbols
_dense = lru_cache(maxsize=256)(Layout.dense)


class Replay(NamedTuple):
    recording: Recording
    inputs: list[Tensor]
    outputs: list[Tensor]
    values: dict[int, Number]  # of the symbols, by index
    faults: Faults
    checks: list[Check]

    def run(self, device: Device, feeds: Sequence[Feed], to_host: bool) -> list[Feed]:
        """Copy in, replay and copy out as one unit. Each run owns its staging and its results."""
        work: list[Work] = []
        for feed, slot in zip(feeds, self.inputs, strict=True):
            if isinstance(feed, Tensor):
                work.append(_copy(eager.in_c_order(device, feed), slot.memory))
            else:
                work.append(Copy(device.transfers.stage(feed), slot.memory, feed.nbytes))
        work.append(self.recording)
        pool = device.transfers.downloads if to_host else device.pool
        buffers, results = [], []
        for output in self.outputs:
            buffers.append(buffer := pool.allocate(output.nbytes))
            results.append(Tensor(buffer, output.dtype, _dense(output.shape)))
            work.append(_copy(output, buffer))
        submission = self.faults.enqueue(device, work, self.checks, submit=True)
        if not to_host:
            return list(results)
        device.stream.wait(submission)
        unstage = device.transfers.unstage
        return [unstage(b, r.shape, r.dtype) for b, r in zip(buffers, results, strict=True)]


def _copy(source: Tensor, target: Memory) -> Copy:
    start = source.layout.offset * source.dtype.itemsize
    return Copy(source.memory, target, source.nbytes, start)


class Replays:
    """A compiled function's most recently used recordings, and the arena that they share."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._arena = arena.Arena(device.pool, device.info)
        self._replays: OrderedDict[_Key, Replay] = OrderedDict()
        self._templates: dict[Stage, list[Template]] = {}  # newest first
        self._lock = threading.Lock()

    def get(self, key: _Key) -> Replay | None:
        """Takes no lock of its own, so that runs go on while another thread plans a new shape."""
        try:
            self._replays.move_to_end(key)
            replay = self._replays[key]
        except KeyError:
            return None
        # Many shapes come only once, so only now does this one get command buffers of its own.
        self._device.stream.store(replay.recording)
        return replay

    def forget(self, stages: Container[Stage]) -> None:
        """Drop the recordings of these stages, which hold on to their weights."""
        with self._lock:
            self._templates = {s: kept for s, kept in self._templates.items() if s not in stages}
            for key in list(self._replays):
                if key[0] in stages:
                    del self._replays[key]

    def add(self, key: _Key, stage: Stage, values: dict[int, Number]) -> Replay:
        device = self._device
        device.context.ensure_usable()  # In the child of a fork, the lock may be held for ever.
        with self._lock:
            recipes = stage.lower(planner_of(device), values)
            template = self._template(stage, recipes)
            recording, inputs, outputs = template.fill(recipes)
            device.stream.binder.compile([bound.encoding for bound in recording.bound])
            checks = [check for recipe in recipes for check in recipe.checks]
            replay = Replay(recording, inputs, outputs, values, template.faults, checks)
            self._replays[key] = replay
            if len(self._replays) > _RECORDINGS_KEPT:
                self._replays.popitem(last=False)
        return replay

    def _template(self, stage: Stage, recipes: Sequence[Recipe]) -> Template:
        outlines = [recipe.outline for recipe in recipes]
        alike = next((t for t in self._templates.get(stage, ()) if t.outlines == outlines), None)
        if alike is not None and alike.has_room_for(recipes):
            return alike
        if alike is not None:
            self._templates[stage].remove(alike)
            with contextlib.suppress(OutOfMemoryError):  # It may still fit without room to spare.
                roomy, alike = Template(self._device, self._arena, stage, recipes, alike), None
                return self._place(stage, roomy)
        return self._place(stage, Template(self._device, self._arena, stage, recipes))

    def _place(self, stage: Stage, template: Template) -> Template:
        if not self._arena.holds(template.needed):
            self._templates.clear()
            self._replays.clear()
            self._arena.grow(template.needed)
        self._arena.place(template.temporaries)
        others = self._templates.get(stage, [])[: _TEMPLATES_KEPT - 1]
        self._templates[stage] = [template, *others]
        return template

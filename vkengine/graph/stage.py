"""A stretch of a program that needs no help from the host: recorded per shape, then replayed."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Container, Hashable, Sequence
from typing import NamedTuple, TypeAlias

from vkengine.core.dtypes import DType
from vkengine.core.layout import Layout
from vkengine.core.symbolic import Number, Symbolic, identity, resolve
from vkengine.graph import eager, memory
from vkengine.graph.ir import Node, Primitive, Spec, ordered
from vkengine.graph.planner import Planner, planner_of
from vkengine.graph.primitives.sources import Resident
from vkengine.graph.trace import Feed
from vkengine.kernels.copy import contiguous
from vkengine.kernels.plan import Plan
from vkengine.runtime.device import Device
from vkengine.runtime.faults import Faults
from vkengine.runtime.stream import Recording, Work
from vkengine.runtime.tensor import Tensor
from vkengine.runtime.work import Copy

_RECORDINGS_KEPT = 128


class Stage:
    """Computes `outputs`, each in C order and as its dtype, from `inputs`."""

    def __init__(self, inputs: Sequence[Node], outputs: Sequence[tuple[Node, DType]]) -> None:
        self.inputs = inputs
        self.outputs = outputs
        nodes = ordered([node for node, _ in outputs], set(inputs))
        self._weights = {n: n.primitive.tensor for n in nodes if isinstance(n.primitive, Resident)}
        # Layers repeat their attributes and shapes, so each distinct pair is resolved only once.
        numbers: dict[Hashable, int] = {}
        self._symbolic: list[tuple[Primitive, Spec]] = []
        self._steps: list[tuple[Node, int]] = []
        for node in nodes:
            if node not in self._weights:
                description = node.primitive, Spec(node.shape, node.dtype)
                number = numbers.setdefault(identity(description), len(numbers))
                if number == len(self._symbolic):
                    self._symbolic.append(description)
                self._steps.append((node, number))

    def lower(
        self, planner: Planner, plan: Plan, lookup: Callable[[Symbolic], Number]
    ) -> tuple[list[Tensor], list[Tensor]]:
        """Plan the work for one set of sizes. Returns where inputs go, and where outputs appear."""
        tensors = self._weights | {
            node: plan.empty(resolve(node.shape, lookup), node.dtype) for node in self.inputs
        }
        resolved = [resolve(description, lookup) for description in self._symbolic]
        for node, number in self._steps:
            primitive, out = resolved[number]
            plan.label = node.origin.label
            tensors[node] = planner.lower(plan, primitive, out, [tensors[x] for x in node.inputs])
        outputs = [contiguous(plan, tensors[node], dtype) for node, dtype in self.outputs]
        return [tensors[node] for node in self.inputs], outputs


_Key: TypeAlias = tuple[Stage | Number, ...]  # a stage, then the values of the free symbols


class Replay(NamedTuple):
    """A stage at one set of sizes."""

    recording: Recording
    inputs: list[Tensor]
    outputs: list[Tensor]
    values: dict[int, Number]  # of the symbols, by index
    faults: Faults

    def run(self, device: Device, feeds: Sequence[Feed], to_host: bool) -> list[Feed]:
        """Copy in, replay and copy out as one unit. Each run owns its staging and its results."""
        work: list[Work] = []
        for feed, slot in zip(feeds, self.inputs, strict=True):
            if isinstance(feed, Tensor):
                work.append(_copy(eager.in_c_order(device, feed), slot))
            else:
                work.append(Copy(device.transfers.stage(feed), slot.memory, feed.nbytes))
        work.append(self.recording)
        pool = device.transfers.downloads if to_host else device.pool
        buffers = [pool.allocate(output.nbytes) for output in self.outputs]
        results = [
            Tensor(buffer, output.dtype, Layout.dense(output.shape))
            for buffer, output in zip(buffers, self.outputs, strict=True)
        ]
        work += map(_copy, self.outputs, results)
        submission = self.faults.enqueue(device, work, submit=True)
        if not to_host:
            return list(results)
        device.stream.wait(submission)
        unstage = device.transfers.unstage
        return [unstage(b, r.shape, r.dtype) for b, r in zip(buffers, results, strict=True)]


def _copy(source: Tensor, target: Tensor) -> Copy:
    start = source.layout.offset * source.dtype.itemsize
    return Copy(source.memory, target.memory, source.nbytes, start)


class Replays:
    """A compiled function's most recently used recordings, and the arena that they share."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._arena = memory.Arena(device.pool, device.info)
        self._replays: OrderedDict[_Key, Replay] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: _Key) -> Replay | None:
        """Takes no lock, so that runs go on while another thread records a new shape."""
        try:
            self._replays.move_to_end(key)
            return self._replays[key]
        except KeyError:
            return None

    def forget(self, stages: Container[Stage]) -> None:
        """Drop the recordings of these stages, which hold on to their weights."""
        with self._lock:
            for key in list(self._replays):
                if key[0] in stages:
                    del self._replays[key]

    def record(self, key: _Key, stage: Stage, values: dict[int, Number]) -> Replay:
        device = self._device
        device.context.ensure_usable()  # In the child of a fork, the lock may be held for ever.
        planner = planner_of(device)
        plan = planner.plan(memory.Temporary)
        inputs, outputs = stage.lower(planner, plan, lambda symbol: values[symbol.index])
        plan.faults.place(device)
        waves = memory.schedule(plan.dispatches, device.info)
        used = [
            [t.memory for dispatch in wave for t in dispatch.tensors.values()] for wave in waves
        ]
        steps = [[t.memory for t in inputs], *used, [t.memory for t in outputs]]
        temporaries, needed = memory.pack(steps, self._arena.chunk_bytes, device.pool.guard_bytes)
        with self._lock:
            if not self._arena.holds(needed):
                self._replays.clear()
                self._arena.grow(needed)
            self._arena.place(temporaries)
            recording = device.stream.record([dispatch for wave in waves for dispatch in wave])
            self._replays[key] = replay = Replay(recording, inputs, outputs, values, plan.faults)
            if len(self._replays) > _RECORDINGS_KEPT:
                self._replays.popitem(last=False)
        return replay

"""Runs primitives at once, by adding their dispatches to the device's stream."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from vkengine.compiler.ir import Node, Operand, Primitive, Spec, ordered
from vkengine.compiler.primitives.movement import InCOrder
from vkengine.core.symbolic import hint, resolve
from vkengine.executor.lowering import planner_of
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.movement.copy import copy, dense_copy
from vkengine.runtime.commands.binding import Bound
from vkengine.runtime.commands.faults import Faults
from vkengine.runtime.engine import Device
from vkengine.runtime.memory.tensor import Tensor

_LARGEST_REMEMBERED = 2**18  # bytes


class _Write(NamedTuple):
    """The one primitive that writes to an input, which no graph may hold."""

    overlapping: bool

    def infer(self, source: Operand, target: Operand) -> Spec:
        return Spec(target.shape, target.dtype)

    def lower(self, builder: KernelBuilder, out: Spec, source: Tensor, target: Tensor) -> Tensor:
        copy(builder, dense_copy(builder, source) if self.overlapping else source, target)
        return target


def run(
    device: Device, primitive: Primitive, inputs: Sequence[Tensor], out: Spec | None = None
) -> Tensor:
    forms, memories = [], []
    for x in inputs:
        forms.append((x.dtype, x.layout))
        memories.append(x.memory)
    recipe = planner_of(device).recipe(primitive, out, forms)
    for nbytes in recipe.allocations:
        memories.append(device.pool.allocate(nbytes))
    work = []
    for encoding in recipe.encodings:  # Before Python 3.12, a comprehension costs a call.
        work.append(Bound(encoding, memories))
    if recipe.checks:
        faults = Faults(device, len(recipe.checks))
        memories += *faults.flags, *recipe.tables
        faults.enqueue(device, work, recipe.checks)
    else:
        memories += recipe.tables
        if work:
            device.stream.enqueue(work)
    dtype, layout = recipe.result
    return Tensor(memories[recipe.outline.result], dtype, layout)


def write(device: Device, source: Tensor, target: Tensor) -> None:
    """Overwrite `target` with the broadcast `source`, even where they overlap."""
    run(device, _Write(overlapping=source.memory is target.memory), [source, target])
    target.memory.version += 1


def in_c_order(device: Device, tensor: Tensor) -> Tensor:
    return tensor if tensor.layout.is_contiguous else run(device, InCOrder(), [tensor])


def evaluate(device: Device, roots: Sequence[Node], known: dict[Node, Tensor]) -> list[Tensor]:
    """The values of nodes at their traced sizes, one primitive at a time.

    Small results are added to `known`, or each read-back would run the whole model up to it again.
    """
    nodes = ordered(roots, known)
    readers = Counter([*roots, *(source for node in nodes for source in node.inputs)])
    values: dict[Node, Tensor] = {}

    def take(node: Node) -> Tensor:
        readers[node] -= 1
        if node in known:
            return known[node]
        return values[node] if readers[node] else values.pop(node)

    for node in nodes:
        primitive, shape = resolve((node.primitive, node.shape), hint)
        inputs = [take(source) for source in node.inputs]
        values[node] = run(device, primitive, inputs, Spec(shape, node.dtype))
        if values[node].memory.nbytes <= _LARGEST_REMEMBERED:
            known[node] = values.pop(node)
    return [take(root) for root in roots]

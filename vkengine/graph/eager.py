"""Runs primitives at once, by adding their dispatches to the device's stream."""

from collections import Counter
from collections.abc import Sequence

from vkengine.core.symbolic import hint, resolve
from vkengine.graph.ir import Node, Primitive, Spec, ordered
from vkengine.graph.planner import planner_of
from vkengine.kernels.copy import contiguous, copy
from vkengine.kernels.plan import Plan
from vkengine.runtime.device import Device
from vkengine.runtime.tensor import Tensor

_LARGEST_REMEMBERED = 2**18  # bytes


def run(
    device: Device, primitive: Primitive, inputs: Sequence[Tensor], out: Spec | None = None
) -> Tensor:
    planner = planner_of(device)
    plan = planner.plan(device.pool.allocate)
    result = planner.lower(plan, primitive, out, inputs)
    _enqueue(device, plan)
    return result


def write(device: Device, source: Tensor, target: Tensor) -> None:
    """Overwrite `target` with the broadcast `source`, even where they overlap."""
    plan = planner_of(device).plan(device.pool.allocate)
    if source.memory is target.memory:
        source, original = plan.empty(source.shape, source.dtype), source
        copy(plan, original, source)
    copy(plan, source, target)
    _enqueue(device, plan)
    target.memory.version += 1


def in_c_order(device: Device, tensor: Tensor) -> Tensor:
    if tensor.layout.is_contiguous:
        return tensor
    plan = planner_of(device).plan(device.pool.allocate)
    result = contiguous(plan, tensor)
    _enqueue(device, plan)
    return result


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


def _enqueue(device: Device, plan: Plan) -> None:
    if plan.dispatches:
        plan.faults.place(device)
        plan.faults.enqueue(device, plan.dispatches)

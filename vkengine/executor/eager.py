"""Runs primitives at once, by adding their dispatches to the device's stream."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vkengine.compiler.ir import Node, Primitive, Spec, ordered
from vkengine.compiler.primitives.movement import Clone, InCOrder, Overwrite
from vkengine.core.dtypes import UINT32
from vkengine.core.layout import Layout
from vkengine.core.symbolic import hint, resolve
from vkengine.executor import provisional
from vkengine.executor.lowering import lowering_of
from vkengine.runtime.commands import faults
from vkengine.runtime.commands.binding import Bound
from vkengine.runtime.commands.stream import Callback, Work
from vkengine.runtime.engine import Device
from vkengine.runtime.memory.tensor import Region, Tensor
from vkengine.runtime.pipelines.work import Copy

_LARGEST_REMEMBERED = 2**18  # bytes


def run(
    device: Device,
    primitive: Primitive,
    inputs: Sequence[Tensor],
    out: Spec | None = None,
    in_place: bool = False,
) -> Tensor:
    specs, reports = [], []
    memories: list[Any] = []
    for x in inputs:  # Before Python 3.12, a comprehension costs a call.
        specs.append((x.dtype, x.layout))
        memories.append(x.memory)
        if x.memory.reports:
            reports.append(x.memory.reports)
    op = lowering_of(device).ready(primitive, out, specs, in_place)
    for nbytes in op.allocations:
        memories.append(device.pool.allocate(nbytes))
    work: list[Work] = []
    for encoding in op.encodings:
        work.append(Bound(encoding, memories))

    if op.checks:
        size = device.faults.flag_bytes
        flags = device.transfers.upload(np.zeros(len(op.checks) * size, np.uint8)).memory
        starts = range(0, flags.nbytes, size)
        memories += *[Region.within(flags, start, size) for start in starts], *op.tables
        report, fetch = device.faults.fetch(flags, op.checks)
        reports.append((report,))
        device.stream.enqueue([*work, fetch, Callback(report.collect)])
        device.faults.watch(report)
    else:
        memories += op.tables
        if work:
            device.stream.enqueue(work)
    result = memories[op.result_memory]
    if reports:
        result.reports = faults.merged(reports)
    return Tensor(result, *op.result)


def write(
    device: Device, source: Tensor, target: Tensor, scatter_axis: int | None = None, *places: Tensor
) -> None:
    """Write to `target` as `Overwrite` describes, even where `source` overlaps it."""
    provisional.before_write(target.memory)
    if source.memory is target.memory:
        source = run(device, Clone(), [source])
    run(device, Overwrite((), scatter_axis), [target, source, *places], in_place=True)
    target.memory.version += 1


def by_shader(device: Device, copy: Copy) -> list[Bound]:
    """The dispatches that do a copy of whole words to the start of its target."""
    layout = Layout((copy.nbytes // UINT32.itemsize,), (1,), copy.source_offset // UINT32.itemsize)
    op = lowering_of(device).ready(Clone(), None, [(UINT32, layout)], False)
    return [Bound(encoding, [copy.source, copy.target]) for encoding in op.encodings]


def in_c_order(device: Device, tensor: Tensor) -> Tensor:
    return tensor if tensor.layout.is_contiguous else run(device, InCOrder(), [tensor])


def read(device: Device, tensor: Tensor) -> NDArray[Any]:
    """Wait for a tensor's contents, or raise the error of the work that they come from."""
    array = device.transfers.download(in_c_order(device, tensor))
    if tensor.reports:
        if not array.size:  # Then nothing has been waited for.
            device.stream.synchronize()
        faults.raise_failure(tensor.reports)
    return array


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

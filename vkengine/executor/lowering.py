"""Lowers a primitive to dispatches that are encoded for the device, but tied to no memory.

They depend on the layouts of the inputs, not on where those lie. So the layers of a model, and the
turns of an eager loop, can mostly share one `LoweredOp`.
"""

import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

from vkengine.compiler.ir import Primitive, Spec
from vkengine.compiler.primitives.elementwise import Elementwise
from vkengine.core.cache import BoundedCache
from vkengine.core.dtypes import DType
from vkengine.core.errors import OutOfMemoryError
from vkengine.core.layout import Layout
from vkengine.core.symbolic import Symbolic, identity, pinned
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.probe import MatrixUnits
from vkengine.runtime.commands.binding import Encoding
from vkengine.runtime.commands.faults import Check
from vkengine.runtime.engine import Device
from vkengine.runtime.memory.tensor import Memory, Region, Tensor

TensorSpec: TypeAlias = tuple[DType, Layout]  # a tensor without its memory

_OPS_KEPT = 2048


class LoweredOp(NamedTuple):
    """Its memory is numbered: the inputs, then the allocations, the fault flags and the tables."""

    allocations: tuple[int, ...]  # in bytes
    checks: tuple[Check, ...]  # one for each flag
    tables: tuple[Memory | Symbolic, ...]  # what it brought along, or the array that is to fill it
    encodings: tuple[Encoding, ...]
    result: TensorSpec
    result_memory: int


class _StandIn(Region):
    """The memory of an input, while it is not known where that lies."""

    def __init__(self, spec: TensorSpec) -> None:
        self._spec = spec

    @property
    def nbytes(self) -> int:  # type: ignore[override]
        dtype, layout = self._spec
        return layout.extent()[1] * dtype.itemsize


class LoweringCache:
    """Lowers primitives for one device, and remembers those that run eagerly."""

    def __init__(self, device: Device) -> None:
        self._device = weakref.proxy(device)
        # Tables are held weakly: their pool decides for how long they are kept.
        self._ops = BoundedCache[Hashable, tuple[LoweredOp, list[weakref.ref[Any]]]](_OPS_KEPT)
        self._matrix_units = MatrixUnits(device)

    def builder(self, allocate: Callable[[int], Memory] | None = None) -> KernelBuilder:
        """By default, one whose allocations are only sizes."""
        device = self._device
        return KernelBuilder(
            device.info, allocate or self._unplaced, device.transfers, self._matrix_units
        )

    def lower(
        self,
        primitive: Primitive,
        out: Spec | None,
        specs: Sequence[TensorSpec],
        in_place: bool = False,
        fixed_size: int | None = None,
    ) -> LoweredOp:
        """A new op, which has no pipelines yet. `out` is what is inferred, unless given."""
        builder = self.builder()
        builder.in_place, builder.fixed_size = in_place, fixed_size
        inputs = [Tensor(_StandIn(spec), *spec) for spec in specs]
        out = out or primitive.infer(*inputs)
        result = builder.empty(*out) if 0 in out.shape else primitive.lower(builder, out, *inputs)

        own = [*[x.memory for x in inputs], *builder.allocated, *builder.checks]
        used = [x.memory for dispatch in builder.dispatches for x in dispatch.tensors.values()]
        memories = list(dict.fromkeys([*own, *used, result.memory]))
        numbers = {memory: number for number, memory in enumerate(memories)}
        encode = self._device.stream.binder.encode
        return LoweredOp(
            tuple([memory.nbytes for memory in builder.allocated]),
            tuple(builder.checks.values()),
            tuple([builder.varying_tables.get(x, x) for x in memories[len(own) :]]),
            tuple([encode(dispatch, numbers) for dispatch in builder.dispatches]),
            (result.dtype, result.layout),
            numbers[result.memory],
        )

    def ready(
        self, primitive: Primitive, out: Spec | None, specs: Sequence[TensorSpec], in_place: bool
    ) -> LoweredOp:
        """Like `lower` for plain sizes, but with pipelines, and remembered."""
        exact = None  # Tuples take 0.0 and -0.0 for equal.
        if not specs:
            exact = identity(primitive)
        elif type(primitive) is Elementwise and 0 in primitive.formula.scalars:
            exact = repr(primitive.formula.scalars)
        key: Any = (type(primitive), primitive, exact, out, in_place, *specs)
        if known := self._ops.get(key):
            op, references = known
            if not references:
                return op
            tables = tuple([table for each in references if (table := each()) is not None])
            if len(tables) == len(references):
                return op._replace(tables=tables)

        # A user's function may have kept a symbolic size beyond its trace.
        op = self.lower(pinned(primitive), pinned(out), specs, in_place)
        self._device.stream.binder.compile(op.encodings)
        # A result that the primitive brought along belongs to the caller, who may write to it.
        if op.result_memory < len(specs) + len(op.allocations):
            self._ops.put(key, (op._replace(tables=()), list(map(weakref.ref, op.tables))))
        return op

    def forget(self) -> None:
        self._ops.clear()

    def _unplaced(self, nbytes: int) -> Region:
        # Refused at once, as cutting a vast tensor to fit bindings would never end.
        if nbytes > (most := self._device.info.limits.allocation_bytes):
            raise OutOfMemoryError(
                f"a tensor needs {nbytes:,} bytes; one allocation holds at most {most:,}."
            )
        return Region(nbytes)


_caches: weakref.WeakKeyDictionary[Device, LoweringCache] = weakref.WeakKeyDictionary()


def lowering_of(device: Device) -> LoweringCache:
    return _caches.get(device) or _caches.setdefault(device, LoweringCache(device))

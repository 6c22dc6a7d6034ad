"""A primitive's work, encoded for the device but tied to no memory.

The dispatches of a primitive depend on its inputs' layouts, not on where they lie. So the layers of
a model, and the turns of an eager loop, can mostly follow one recipe.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from vkengine.compiler.ir import Primitive, Spec
from vkengine.core.dtypes import DType
from vkengine.core.layout import Layout
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.runtime.commands.binding import Binder, Encoding
from vkengine.runtime.commands.faults import Check
from vkengine.runtime.commands.hazards import Hazards
from vkengine.runtime.memory.blocks import Block
from vkengine.runtime.memory.tensor import Memory, Tensor

Form: TypeAlias = tuple[DType, Layout]  # a tensor without its memory


class Phase(NamedTuple):
    """Consecutive dispatches that need no barrier between them."""

    dispatches: tuple[int, ...]
    uses: tuple[tuple[int, bool], ...]  # the number of a memory, and whether it is written


class Outline(NamedTuple):
    """All that scheduling needs to know of a recipe. It seldom changes with sizes.

    Memory is numbered: the inputs, then the allocations, then the fault flags, then the tables.
    """

    allocations: int
    flags: int
    tables: int
    phases: tuple[Phase, ...]
    result: int


class Recipe(NamedTuple):
    outline: Outline
    allocations: tuple[int, ...]  # in bytes
    checks: tuple[Check, ...]  # one for each flag
    tables: tuple[Memory, ...]  # what the primitive brought along, such as an uploaded table
    encodings: tuple[Encoding, ...]
    result: Form


class _StandIn:
    """The memory of an input, while it is not known where that lies."""

    block: Block
    offset: int
    version = 0

    def __init__(self, form: Form) -> None:
        self._form = form

    @property
    def nbytes(self) -> int:
        dtype, layout = self._form
        return layout.extent()[1] * dtype.itemsize


def write_recipe(
    builder: KernelBuilder,
    binder: Binder,
    primitive: Primitive,
    out: Spec | None,
    forms: Sequence[Form],
) -> Recipe:
    """Lower a primitive into an empty plan. `out` is what it infers, unless given."""
    inputs = [Tensor(_StandIn(form), *form) for form in forms]
    out = out or primitive.infer(*inputs)
    result = builder.empty(*out) if 0 in out.shape else primitive.lower(builder, out, *inputs)

    own: list[Memory] = [*[x.memory for x in inputs], *builder.allocated, *builder.checks]
    used = [x.memory for dispatch in builder.dispatches for x in dispatch.tensors.values()]
    memories = list(dict.fromkeys([*own, *used, result.memory]))
    numbers = {memory: number for number, memory in enumerate(memories)}
    encodings = tuple([binder.encode(dispatch, numbers) for dispatch in builder.dispatches])
    tables = tuple(memories[len(own) :])
    counts = len(builder.allocated), len(builder.checks), len(tables)
    return Recipe(
        Outline(*counts, _phases(encodings), numbers[result.memory]),
        tuple([memory.nbytes for memory in builder.allocated]),
        tuple(builder.checks.values()),
        tables,
        encodings,
        (result.dtype, result.layout),
    )


def _phases(encodings: Sequence[Encoding]) -> tuple[Phase, ...]:
    hazards = Hazards()
    phases: list[tuple[list[int], dict[tuple[int, bool], None]]] = []
    for position, encoding in enumerate(encodings):
        accesses = [(n, start, start + size, w) for n, start, size, w, _ in encoding.ranges]
        if hazards.needs_barrier(accesses) or not phases:
            phases.append(([], {}))
        dispatches, uses = phases[-1]
        dispatches.append(position)
        uses |= {(number, writes): None for number, _, _, writes in accesses}
    return tuple([Phase(tuple(dispatches), tuple(uses)) for dispatches, uses in phases])

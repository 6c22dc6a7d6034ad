"""Lowers primitives for one device, and remembers how.

The dispatches of a primitive depend on its inputs' layouts, not on where they lie. So the layers of
a model, and the turns of an eager loop, can mostly follow the recipe of an earlier one.
"""

import logging
import random
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from vkengine.core.dtypes import FLOAT16, FLOAT32, DType
from vkengine.core.layout import Layout
from vkengine.graph.ir import Primitive, Spec
from vkengine.graph.primitives.elementwise import Elementwise
from vkengine.kernels.matmul import matmul
from vkengine.kernels.plan import Plan
from vkengine.runtime.device import Device
from vkengine.runtime.tensor import Memory, Tensor
from vkengine.runtime.work import Dispatch

_RECIPES_KEPT = 2048
_Place = tuple[int, DType, Layout]  # The number counts inputs, then tables, then allocations.


class _Recipe(NamedTuple):
    tables: list[weakref.ref[Memory]]  # Their pool decides for how long they are kept.
    allocations: list[int]
    dispatches: list[tuple[Dispatch, dict[str, _Place]]]
    result: _Place

    def follow(self, plan: Plan, inputs: Sequence[Tensor]) -> Tensor | None:
        """The result, or None if a table is gone."""
        memory = [x.memory for x in inputs]
        for kept in self.tables:
            if (table := kept()) is None:
                return None
            memory.append(table)
        memory += map(plan.allocate, self.allocations)
        for dispatch, places in self.dispatches:
            tensors = {
                name: Tensor(memory[n], dtype, layout)
                for name, (n, dtype, layout) in places.items()
            }
            plan.emit(dispatch.on(tensors))
        number, dtype, layout = self.result
        return Tensor(memory[number], dtype, layout)


class Planner:
    def __init__(self, device: Device) -> None:
        self._device = weakref.proxy(device)
        self._recipes: dict[Hashable, _Recipe] = {}
        self._matrix_units_work: bool | None = None

    def plan(self, allocate: Callable[[int], Memory]) -> Plan:
        device = self._device
        return Plan(device.info, allocate, device.transfers, self._trusts_matrix_units)

    def lower(
        self, plan: Plan, primitive: Primitive, out: Spec | None, inputs: Sequence[Tensor]
    ) -> Tensor:
        """Add a primitive's work to the plan. `out` is what it infers, unless given."""
        if not inputs:
            return _lower(plan, primitive, out, inputs)
        memory = [x.memory for x in inputs]
        key: Any = (
            type(primitive),
            primitive,
            # Tuples take 0.0 and -0.0 for equal.
            repr(primitive.formula.scalars) if isinstance(primitive, Elementwise) else None,
            out,
            *[(x.dtype, x.layout, memory.index(x.memory)) for x in inputs],
        )
        if (recipe := self._recipes.get(key)) and (result := recipe.follow(plan, inputs)):
            return result
        tables, allocated, emitted = len(plan.tables), len(plan.allocated), len(plan.dispatches)
        result = _lower(plan, primitive, out, inputs)
        added = plan.tables[tables:], plan.allocated[allocated:], plan.dispatches[emitted:]
        if recipe := _learn(memory, *added, result):
            if len(self._recipes) >= _RECIPES_KEPT:
                self.forget()
            self._recipes[key] = recipe
        return result

    def forget(self) -> None:
        self._recipes = {}

    def _trusts_matrix_units(self) -> bool:
        if self._matrix_units_work is None:
            self._matrix_units_work = _multiplies_correctly(self._device)
        return self._matrix_units_work


_planners: weakref.WeakKeyDictionary[Device, Planner] = weakref.WeakKeyDictionary()


def planner_of(device: Device) -> Planner:
    return _planners.get(device) or _planners.setdefault(device, Planner(device))


def _lower(plan: Plan, primitive: Primitive, out: Spec | None, inputs: Sequence[Tensor]) -> Tensor:
    out = out or primitive.infer(*inputs)
    return plan.empty(*out) if 0 in out.shape else primitive.lower(plan, out, *inputs)


def _learn(
    inputs: list[Memory],
    tables: list[Memory],
    allocated: list[Memory],
    dispatches: list[Dispatch],
    result: Tensor,
) -> _Recipe | None:
    """None if the work involves other memory, such as a flag for faults."""
    numbers = {memory: number for number, memory in enumerate([*inputs, *tables, *allocated])}

    def place(tensor: Tensor) -> _Place:
        return numbers[tensor.memory], tensor.dtype, tensor.layout

    try:
        steps = [(d.on({}), {n: place(t) for n, t in d.tensors.items()}) for d in dispatches]
        sizes = [memory.nbytes for memory in allocated]
        return _Recipe([weakref.ref(table) for table in tables], sizes, steps, place(result))
    except KeyError:
        return None


def _multiplies_correctly(device: Device) -> bool:
    """Some drivers advertise cooperative matrices, and then get them wrong."""
    # Importing `numpy.random` would take longer than this whole check.
    noise = np.frombuffer(random.Random(0).randbytes(2 * 64 * 64), np.int8)
    a, b = (noise // 16).reshape(2, 64, 64).astype(FLOAT16)  # Sums are exact.
    upload = device.transfers.upload
    plan = Plan(device.info, device.pool.allocate, device.transfers, lambda: True)
    result = plan.empty(a.shape, FLOAT32)
    matmul(plan, upload(a), upload(b).permute((1, 0)), result)
    device.stream.enqueue(plan.dispatches)
    correct = np.array_equal(device.transfers.download(result), a.astype(FLOAT32) @ b.T)
    if not correct:
        logging.getLogger("vkengine").warning(
            "The matrix units of %s give wrong results, so they are not used.", device.name
        )
    return correct

"""Lowers primitives for one device, and remembers the recipes of those that run eagerly."""

import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from vkengine.compiler.ir import Primitive, Spec
from vkengine.compiler.primitives.elementwise import Elementwise
from vkengine.core.errors import OutOfMemoryError
from vkengine.core.symbolic import identity
from vkengine.executor.arena import Temporary
from vkengine.executor.recipes import Form, Recipe, write_recipe
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.matmul.probe import MatrixUnits
from vkengine.runtime.engine import Device
from vkengine.runtime.memory.tensor import Memory

_RECIPES_KEPT = 2048


class Planner:
    def __init__(self, device: Device) -> None:
        self._device = weakref.proxy(device)
        # Tables are held weakly: their pool decides for how long they are kept.
        self._recipes: dict[Hashable, tuple[Recipe, list[weakref.ref[Memory]]]] = {}
        self._matrix_units = MatrixUnits(device)

    def plan(self, allocate: Callable[[int], Memory]) -> KernelBuilder:
        device = self._device
        return KernelBuilder(device.info, allocate, device.transfers, self._matrix_units)

    def lower(self, primitive: Primitive, out: Spec | None, inputs: Sequence[Form]) -> Recipe:
        """A new recipe, which has no pipelines yet. `out` is what is inferred, unless given."""
        builder = self.plan(self._temporary)
        return write_recipe(builder, self._device.stream.binder, primitive, out, inputs)

    def recipe(self, primitive: Primitive, out: Spec | None, inputs: Sequence[Form]) -> Recipe:
        """Like `lower`, but ready to run, and remembered."""
        exact = None  # Tuples take 0.0 and -0.0 for equal.
        if not inputs:
            exact = identity(primitive)
        elif type(primitive) is Elementwise and 0 in primitive.formula.scalars:
            exact = repr(primitive.formula.scalars)
        key: Any = (type(primitive), primitive, exact, out, *inputs)
        if known := self._recipes.get(key):
            recipe, references = known
            if not references:
                return recipe
            tables = tuple([table for each in references if (table := each()) is not None])
            if len(tables) == len(references):
                return recipe._replace(tables=tables)
        recipe = self.lower(primitive, out, inputs)
        self._device.stream.binder.compile(recipe.encodings)
        # A result that the primitive brought along belongs to the caller, who may write to it.
        if recipe.outline.result < len(inputs) + len(recipe.allocations):
            self._recipes[key] = recipe._replace(tables=()), list(map(weakref.ref, recipe.tables))
            if len(self._recipes) > _RECIPES_KEPT:
                self.forget()
        return recipe

    def forget(self) -> None:
        self._recipes = {}

    def _temporary(self, nbytes: int) -> Temporary:
        # Refused at once, as cutting a vast tensor into windows would never end.
        if nbytes > (most := self._device.info.limits.allocation_bytes):
            raise OutOfMemoryError(
                f"a tensor needs {nbytes:,} bytes; one allocation holds at most {most:,}."
            )
        return Temporary(nbytes)


_planners: weakref.WeakKeyDictionary[Device, Planner] = weakref.WeakKeyDictionary()


def planner_of(device: Device) -> Planner:
    return _planners.get(device) or _planners.setdefault(device, Planner(device))

"""Lowers nodes with symbolic sizes, and reuses each lowering for as long as its guards hold."""

from collections.abc import Hashable, Sequence
from math import prod
from typing import Any, NamedTuple

from vkengine.compiler.ir import Node, Primitive, Spec
from vkengine.core import symbolic
from vkengine.core.cache import BoundedCache
from vkengine.core.dtypes import DType
from vkengine.core.errors import Error
from vkengine.core.layout import Layout
from vkengine.core.symbolic import Scope, Symbolic, identity, pinned, resolve, symbols_in
from vkengine.executor.lowering import LoweredOp, TensorSpec, lowering_of
from vkengine.runtime.engine import Device

_LOWERINGS_KEPT = 8  # of one node, each with other guards
_SPARE_NODES = 64  # for the copies of inputs and outputs
# With more dispatches, as in a recurrence, their number most likely follows a size anyway.
_MOST_SYMBOLIC_DISPATCHES = 64


class _Guarded(NamedTuple):
    op: LoweredOp
    guards: dict[int, Any]


class SymbolicLowering:
    """`translated` gives, for each free symbol of a trace, a symbol of `scope` or a number."""

    def __init__(
        self, device: Device, scope: Scope, translated: dict[int, Any], nodes: int
    ) -> None:
        self._lowering, self._scope, self._translated = lowering_of(device), scope, translated
        self._descriptions: dict[Hashable, tuple[Primitive, Spec, Hashable]] = {}
        capacity = _LOWERINGS_KEPT * (nodes + _SPARE_NODES)
        self._known = BoundedCache[Hashable, BoundedCache[int, _Guarded]](capacity)
        self._needs_plain: set[Hashable] = set()
        self.begin()

    def begin(self) -> None:
        """Start on the sizes that the symbols now carry. `guards` gathers the ops' guards."""
        self.guards: dict[int, Any] = {}
        self._holding: dict[Hashable, LoweredOp] = {}

    def lower(
        self,
        primitive: Primitive,
        node: Node,
        dtype: DType,
        specs: Sequence[TensorSpec],
        in_place: bool,
    ) -> LoweredOp:
        """A lowering that holds for the present sizes. Like nodes share it."""
        if (described := self._descriptions.get(name := (node, type(primitive), dtype))) is None:
            translated, shape = self.translate((primitive, node.shape))
            what = identity((translated, shape, dtype, _fixed_size(node)))
            described = self._descriptions[name] = translated, Spec(shape, dtype), what
        primitive, out, what = described
        if op := self._holding.get(key := (what, in_place, *map(_spec_key, specs))):
            return op
        known = self._known.get(key) or self._known.put(key, BoundedCache(_LOWERINGS_KEPT))
        symbols = self._scope.symbols
        for guarded in known.values():
            if all(symbols[index].value == value for index, value in guarded.guards.items()):
                break
        else:
            self._scope.guards = {}
            op = self._lowered(what, primitive, out, specs, in_place, _fixed_size(node))
            guarded = known.put(id(op), _Guarded(op, self._scope.guards))
        self.guards |= guarded.guards
        self._holding[key] = guarded.op
        return guarded.op

    def _lowered(
        self,
        what: Hashable,
        primitive: Primitive,
        out: Spec,
        specs: Sequence[TensorSpec],
        *options: Any,
    ) -> LoweredOp:
        lower = self._lowering.lower
        if what not in self._needs_plain:
            try:
                op = lower(primitive, out, specs, *options)
            except Error:
                raise
            except Exception:  # It needs real integers, as NumPy or a cache does.
                if not self._scope.symbols:
                    raise
                self._needs_plain.add(what)
            else:
                if len(op.encodings) > _MOST_SYMBOLIC_DISPATCHES:
                    self._needs_plain.add(what)
                return op
        op = lower(*pinned((primitive, out, tuple(specs))), *options)
        # With its symbols back, the nodes that follow need not be lowered again for each size.
        dtype, layout = op.result
        general = Layout.dense(out.shape, layout.order())
        if not layout.offset and symbolic.hints(general.strides) == layout.strides:
            return op._replace(result=(dtype, general))
        return op._replace(result=(dtype, layout._replace(shape=out.shape)))

    def translate(self, value: Any) -> Any:
        """Nested tuples with the symbols of the trace replaced by this set's, or by numbers."""
        known = self._translated
        for symbol in symbolic.ancestry(symbols_in(value), known):
            operands = [known[x.index] if type(x) is Symbolic else x for x in symbol.arguments]
            known[symbol.index] = symbolic.repeat(symbol, operands)
        return resolve(value, lambda symbol: known[symbol.index])


def _fixed_size(node: Node) -> int | None:
    fixed = [size for size in node.shape if type(size) is int]
    return None if len(fixed) == len(node.shape) else prod(fixed)


def _spec_key(spec: TensorSpec) -> Hashable:
    dtype, (shape, strides, offset) = spec
    numbers: tuple[Any, ...] = (*shape, *strides, offset)
    return dtype, *[x if type(x) is int else (x.index,) for x in numbers]

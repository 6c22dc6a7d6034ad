"""Checks the sizes that reach a segment against the guards of its trace."""

import threading
from collections.abc import Hashable, Sequence
from typing import Any

from vkengine.compiler.ir import Node
from vkengine.core.cache import BoundedCache
from vkengine.core.size_function import SizeFunction, picker
from vkengine.core.symbolic import (
    Number,
    Scope,
    Symbolic,
    hint,
    hints,
    identity,
    resolve,
    symbols_in,
)
from vkengine.runtime.engine import Device

SHAPES_KEPT = 128
_NUMBERS = {bool, int, float, Symbolic}


class Sizes:
    """The values of a trace's symbols for one set of arguments."""

    __slots__ = ("free", "values")

    def __init__(self, free: tuple[Number, ...], values: dict[int, Any]) -> None:
        self.free = free
        self.values = values  # by index, of those that the host needs

    def evaluate(self, value: Any) -> Any:
        """Nested tuples with their symbolic numbers as they are in this run."""
        return resolve(value, lambda symbol: self.values[symbol.index])


_REFUSED = Sizes((), {})


class Guards:
    """Those that the `free` symbols settle, of which the last are the sizes of what is `given`.

    The caller checks the dtypes and ranks of what is given if it `is_first`.
    """

    def __init__(
        self,
        device: Device,
        scope: Scope,
        given: Sequence[Node | Symbolic],
        free: Sequence[Symbolic],
        needed: Sequence[Symbolic],
        is_first: bool,
    ) -> None:
        self._context, self._lock = device.context, threading.Lock()
        self._kinds = None if is_first else _kinds(given)
        flat = _flattened(given)
        self._pick_free = picker([place for place, x in enumerate(flat) if type(x) is Symbolic])
        self._pick_fixed = picker([place for place, x in enumerate(flat) if type(x) is int])
        self._fixed = self._pick_fixed(flat)
        self._pick_numbers = picker([n for n, x in enumerate(given) if type(x) is Symbolic])

        settled = {symbol.index for symbol in free}
        for symbol in scope.symbols:
            if symbol.function and all(x.index in settled for x in symbols_in(symbol.arguments)):
                settled.add(symbol.index)
        self._function = function = SizeFunction(scope, free)
        self._holds = function.checker({i: x for i, x in scope.guards.items() if i in settled})
        self._indices, self._pick_needed = [x.index for x in needed], function.picker(needed)
        self._traced = hints(free)
        self._known = BoundedCache[Hashable, Sizes](SHAPES_KEPT)

    def sizes(self, before: Sizes | None, given: Sequence[Any]) -> Sizes | None:
        """From those at the segment before and from what has come since. None if a guard fails."""
        if self._kinds is not None and _kinds(given) != self._kinds:
            return None
        flat = _flattened(given)
        key = before, flat, *map(identity, self._pick_numbers(given))  # 0.0 equals -0.0 and 0.
        sizes = self._known.get(key) or self._known.put(key, self._solve(before, flat))
        return None if sizes is _REFUSED else sizes

    def _solve(self, before: Sizes | None, flat: tuple[Any, ...]) -> Sizes:
        if self._pick_fixed(flat) != self._fixed:
            return _REFUSED
        free = (before.free if before else ()) + self._pick_free(flat)
        # Most functions only ever see the sizes that were traced, which take no compiling.
        is_traced = free == self._traced and identity(free) == identity(self._traced)
        self._context.ensure_usable()  # After a fork, the lock may be held for ever.
        with self._lock:
            values = self._function.traced() if is_traced else self._function(free)
        needed = self._pick_needed(values)
        if not self._holds(values) or not _NUMBERS.issuperset(map(type, needed)):
            return _REFUSED
        return Sizes(free, dict(zip(self._indices, needed, strict=True)))


def _kinds(items: Sequence[Any]) -> list[Any]:
    """Sizes were simplified as integers, so another type of number needs another trace."""
    return [type(hint(x)) if type(x) in _NUMBERS else (x.dtype, len(x.shape)) for x in items]


def _flattened(items: Sequence[Any]) -> tuple[Any, ...]:
    """The sizes of the tensors, and the numbers."""
    flat: list[Any] = []
    for item in items:
        if type(item) in _NUMBERS:
            flat.append(item)
        else:
            flat += item.shape
    return tuple(flat)

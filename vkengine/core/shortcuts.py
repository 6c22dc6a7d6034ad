"""Repeats a calculation for other integers, doing only the arithmetic that depends on them.

A function is run once with symbols in place of the integers that have been seen to vary. That
leaves a flat list of the steps that its result needs, with a guard wherever a symbol steered
Python. Other integers that pass every guard would have taken the same path through the function,
so the steps give exactly what it would.
"""

from collections.abc import Callable, Hashable, Sequence
from operator import itemgetter, pos
from typing import Any, Generic, TypeAlias, TypeVar

from vkengine.core.errors import Error
from vkengine.core.symbolic import Scope, Step, Symbolic, as_tuple, assemble, hint

Result = TypeVar("Result")
Arguments: TypeAlias = tuple[Hashable, ...]
Picker: TypeAlias = Callable[[Any], tuple[Any, ...]]

_SHORTCUTS_KEPT = 16
# Making a shortcut costs several plain calls. Beyond this many that were never taken, each further
# one doubles the misses that it takes to make the next.
_UNUSED_FORGIVEN = 3
_UNGUARDED = object()


def picker(positions: Sequence[int]) -> Picker:
    """`operator.itemgetter`, except that it always gives a tuple."""
    if len(positions) > 1:
        return itemgetter(*positions)
    return (lambda items: (items[positions[0]],)) if positions else (lambda _: ())


class Shortcut:
    """The steps from `arguments`, of which some are free symbols of `scope`, to `result`."""

    def __init__(self, scope: Scope, arguments: Sequence[Any], result: Any) -> None:
        free = {x.index: place for place, x in enumerate(arguments) if type(x) is Symbolic}
        # As steps, free symbols can be guarded, and a constant result has a place too.
        steps: list[Step] = [(i, pos, (arguments[free[i]],)) for i in free if i in scope.guards]
        steps += scope.steps_towards(result)
        steps.append((0, lambda value: value, (result,)))

        # While a shortcut runs, one list holds the free symbols, the constants and each result.
        self._free = picker(list(free.values()))
        self._blank: list[Any] = []
        of_symbol = {index: place for place, index in enumerate(free)}

        def place(item: Any) -> int:
            if type(item) is Symbolic:
                return of_symbol[item.index]
            self._blank.append(item)
            return len(free) + len(self._blank) - 1

        self._arguments = picker(list(map(place, arguments)))
        self._steps: list[tuple[int, Callable[..., Any], Any, int | None, Any]] = []
        for target, function, operands in steps:
            places = list(map(place, operands))
            # Most steps have two operands, which are quicker to fetch one by one.
            is_pair = len(places) == 2 and function is not as_tuple
            first, second = places if is_pair else (picker(places), None)
            of_symbol[target] = place(None)
            expected = scope.guards.get(target, _UNGUARDED)
            self._steps.append((of_symbol[target], function, first, second, expected))

    def take(self, arguments: Arguments) -> Any:
        """The result for these arguments, or None if they would have gone another way."""
        values = [*self._free(arguments), *self._blank]
        if self._arguments(values) != arguments:
            return None
        for target, function, first, second, expected in self._steps:
            if second is not None:
                value = function(values[first], values[second])
            elif function is as_tuple:
                value = first(values)
            else:
                value = function(*first(values))
            values[target] = value
            if expected is not _UNGUARDED and value != expected:
                return None
        return value


class Shortcuts(Generic[Result]):
    """Those of one pure function, whose result is nested tuples and whose arguments are flat."""

    def __init__(self) -> None:
        self._shortcuts: tuple[Shortcut, ...] = ()  # most recently taken first
        self._unused: set[Shortcut] = set()
        self._first: Arguments | None = None
        # Arguments with one label have always been equal. Those without have never changed.
        self._labels: list[int | None] = []
        self._misses = 0  # since a shortcut was last made
        self._possible = True

    def call(self, function: Callable[[Arguments], Result], arguments: Arguments) -> Result:
        """`function(arguments)`, by a shortcut where one applies."""
        for shortcut in self._shortcuts:
            if (result := shortcut.take(arguments)) is not None:
                if shortcut is not self._shortcuts[0]:
                    self._prefer(shortcut)
                self._unused.discard(shortcut)
                return result  # type: ignore[no-any-return]
        self._misses += 1
        if self._first is None:
            self._labels, self._first = [None] * len(arguments), arguments
        elif self._possible and self._misses >= 2 ** (len(self._unused) - _UNUSED_FORGIVEN):
            self._misses = 0
            try:
                return self._learn(function, self._first, arguments)
            except Error:
                pass  # The plain call reports it, with plain numbers.
            except Exception:  # It needs real integers, as NumPy or a cache does.
                self._possible = False
        return function(arguments)

    def give_up(self) -> None:
        """Make no more shortcuts."""
        self._possible = False

    def _learn(
        self, function: Callable[[Arguments], Result], first: Arguments, arguments: Arguments
    ) -> Result:
        scope = Scope(hashable=False)
        symbols: dict[Hashable, Symbolic] = {}
        general: list[Any] = []
        for label, original, value in zip(self._labels, first, arguments, strict=True):
            if type(value) is int and (label is not None or value != original):
                history = label, original, value
                if history not in symbols:
                    symbols[history] = scope.symbol(value)
                general.append(symbols[history])
            else:
                general.append(value)
        self._labels = [x.index if type(x) is Symbolic else None for x in general]
        result = assemble(function(tuple(general)))
        self._prefer(shortcut := Shortcut(scope, general, result))
        self._unused.add(shortcut)
        return hint(result)  # type: ignore[no-any-return]

    def _prefer(self, shortcut: Shortcut) -> None:
        others = [other for other in self._shortcuts if other is not shortcut]
        self._shortcuts = (shortcut, *others[: _SHORTCUTS_KEPT - 1])

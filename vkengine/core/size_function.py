"""Turns the calculations behind symbolic numbers into straight-line Python.

That is several times as fast as `Scope.solve`, and computes only what has been asked for.
"""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from vkengine.core.bounds import as_bounds
from vkengine.core.symbolic import Scope, Symbolic, ancestry, as_tuple

Picker: TypeAlias = Callable[[Any], tuple[Any, ...]]

_OPERATORS = {
    operator.add: "+", operator.sub: "-", operator.mul: "*", operator.floordiv: "//",
    operator.mod: "%", operator.eq: "==", operator.ne: "!=", operator.lt: "<", operator.le: "<=",
    operator.gt: ">", operator.ge: ">=",
}  # fmt: skip


def picker(positions: Sequence[int]) -> Picker:
    """`operator.itemgetter`, except that it always gives a tuple."""
    if len(positions) > 1:
        return operator.itemgetter(*positions)
    return (lambda items: (items[positions[0]],)) if positions else (lambda _: ())


class SizeFunction:
    """From the values of the `free` symbols to a list of all that pickers have been made for.

    It grows as more is asked for, without compiling anything twice. One thread at a time.
    """

    def __init__(self, scope: Scope, free: Sequence[Symbolic]) -> None:
        self.scope = scope
        self._free = free
        self._listed = list(free)
        self._places = {symbol.index: place for place, symbol in enumerate(free)}
        self._parts: list[Callable[[list[Any]], None]] = []
        self._compiled = len(free)  # how many of the listed symbols the parts give

    def picker(self, symbols: Iterable[Symbolic]) -> Picker:
        """A function that takes the values of these symbols from the list."""
        places = []
        for symbol in symbols:
            places.append(place := self._places.setdefault(symbol.index, len(self._listed)))
            if place == len(self._listed):
                self._listed.append(symbol)
        return picker(places)

    def checker(
        self, guards: Mapping[int, Any], ceilings: Iterable[tuple[Symbolic, int]] = ()
    ) -> Callable[[list[Any]], bool]:
        """A function that tells whether the list satisfies guards, and keeps within ceilings."""
        symbols = self.scope.symbols
        bounds, others = as_bounds([(symbols[i], value) for i, value in guards.items()], ceilings)
        lows, highs = [low for _, low, _ in bounds], [high for _, _, high in bounds]
        bounded, pinned = self.picker(x for x, _, _ in bounds), self.picker(x for x, _ in others)
        expected = tuple([value for _, value in others])

        def check(values: list[Any]) -> bool:
            numbers = bounded(values)
            try:
                within = all(map(operator.le, numbers, highs)) and all(
                    map(operator.ge, numbers, lows)
                )
            except TypeError:  # One of them could not be calculated.
                return False
            return within and pinned(values) == expected

        return check

    def __call__(self, arguments: Sequence[Any]) -> list[Any]:
        if self._compiled < len(self._listed):
            self._parts, self._compiled = [*self._parts, self._compile()], len(self._listed)
        values = list(arguments)
        try:
            for part in self._parts:
                part(values)
        except Exception:  # A step may fail where the guards that once led to it do not hold.
            self.scope.solve(solved := self._by_index(arguments))
            return [solved[symbol.index] for symbol in self._listed]
        return values

    def traced(self) -> list[Any]:
        """The list for the values that the symbols carry, which takes no compiling."""
        return [symbol.value for symbol in self._listed]

    def rebind(self, arguments: Sequence[Any]) -> None:
        """Make the symbols carry the values that follow from these arguments."""
        self.scope.rebind(self._by_index(arguments))

    def _by_index(self, arguments: Sequence[Any]) -> dict[int, Any]:
        return {symbol.index: value for symbol, value in zip(self._free, arguments, strict=True)}

    def _compile(self) -> Callable[[list[Any]], None]:
        """A function that appends the values of the symbols which have been listed since."""
        wanted = self._listed[self._compiled :]
        known = {symbol.index: place for place, symbol in enumerate(self._listed[: self._compiled])}
        names: dict[str, Any] = {}

        def spelled(item: Any) -> str:
            if type(item) is Symbolic:
                return f"values[{known[item.index]}]" if item.index in known else f"s{item.index}"
            if type(item) is int and item.bit_length() <= 64:
                return str(item)
            names[name := f"c{len(names)}"] = item
            return name

        lines = ["def part(values):"]
        for symbol in ancestry(wanted, known):
            operands = list(map(spelled, symbol.arguments))
            if symbol.function in _OPERATORS:
                lines.append(f" s{symbol.index}={_OPERATORS[symbol.function].join(operands)}")
            elif symbol.function is as_tuple:
                lines.append(f" s{symbol.index}={','.join(operands)},")
            else:
                lines.append(f" s{symbol.index}={spelled(symbol.function)}({','.join(operands)})")
        lines.append(f" values+=({','.join(map(spelled, wanted))},)")
        exec(compile("\n".join(lines), "<size function>", "exec"), names)
        part: Callable[[list[Any]], None] = names.pop("part")
        return part

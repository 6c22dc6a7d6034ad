"""Numbers that depend on the shapes of a program's inputs.

A `Symbolic` carries the value it had while tracing, and the calculation that gave it. Arithmetic
extends the calculation. Anything that lets the value steer Python (a comparison, `int()`, a hash)
answers from the traced value and records a guard: the trace is reused only for inputs that give
the same answer. No algebra is needed, only re-evaluation.
"""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, SupportsFloat, SupportsIndex, TypeAlias

import numpy as np

Number: TypeAlias = bool | int | float


class _Step(NamedTuple):
    target: int
    function: Callable[..., Number]
    arguments: tuple[Any, ...]


class Scope:
    """The symbols of one trace, the calculations on them, and the guards they must satisfy."""

    def __init__(self) -> None:
        self._symbols = 0
        self._steps: list[_Step] = []
        self._derived: dict[tuple[Any, ...], Symbolic] = {}
        self._guards: dict[int, Number] = {}

    def symbol(self, value: Number) -> "Symbolic":
        """A new free symbol, such as the size of one input axis."""
        self._symbols += 1
        return Symbolic(self, self._symbols, value)

    def derive(self, function: Callable[..., Number], arguments: tuple[Any, ...]) -> "Symbolic":
        """`function` of the arguments. The same calculation always gives the same object."""
        key = (function, *map(identity, arguments))
        if key not in self._derived:
            result = self._derived[key] = self.symbol(function(*map(hint, arguments)))
            self._steps.append(_Step(result.index, function, arguments))
        return self._derived[key]

    def guard(self, number: "Symbolic") -> Number:
        self._guards[number.index] = number.value
        return number.value

    def solve(self, values: dict[int, Number]) -> bool:
        """Add to `values` (by symbol index) all that follows from them. False if a guard fails."""
        for target, function, arguments in self._steps:
            try:
                values[target] = function(
                    *[values[a.index] if type(a) is Symbolic else a for a in arguments]
                )
            except KeyError:
                continue  # It depends on a symbol that a later stage of the program supplies.
            except (ArithmeticError, ValueError):
                return False
        return all(values.get(index, value) == value for index, value in self._guards.items())


def _arithmetic(function: Callable[[Any, Any], Any], neutral: int | None = None) -> Any:
    def forward(self: "Symbolic", other: Any) -> Any:
        if type(other) is int and other == neutral:
            return self
        return apply(function, self, other) if is_number(other) else NotImplemented

    return forward


def _reflected(function: Callable[[Any, Any], Any], neutral: int | None = None) -> Any:
    return _arithmetic(lambda self, other: function(other, self), neutral)


def _comparison(function: Callable[[Any, Any], Any]) -> Any:
    def compare(self: "Symbolic", other: Any) -> Any:
        if other is self:
            return function(0, 0)
        return apply(function, self, other).pin() if is_number(other) else NotImplemented

    return compare


class Symbolic:
    """A number that is only known for sure once the program is called. See the module's text."""

    __slots__ = ("index", "scope", "value")

    def __init__(self, scope: Scope, index: int, value: Number) -> None:
        self.scope = scope
        self.index = index
        self.value = value

    def pin(self) -> Number:
        """The traced value, at the price of a new trace whenever it differs."""
        return self.scope.guard(self)

    __add__, __radd__ = _arithmetic(operator.add, 0), _reflected(operator.add, 0)
    __sub__, __rsub__ = _arithmetic(operator.sub, 0), _reflected(operator.sub)
    __mul__, __rmul__ = _arithmetic(operator.mul, 1), _reflected(operator.mul, 1)
    __truediv__, __rtruediv__ = _arithmetic(operator.truediv), _reflected(operator.truediv)
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv), _reflected(operator.floordiv)
    __mod__, __rmod__ = _arithmetic(operator.mod), _reflected(operator.mod)
    __pow__, __rpow__ = _arithmetic(operator.pow), _reflected(operator.pow)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)

    def __neg__(self) -> Any:
        return apply(operator.neg, self)

    def __abs__(self) -> Any:
        return apply(abs, self)

    def __floor__(self) -> Any:
        return apply(math.floor, self)

    def __ceil__(self) -> Any:
        return apply(math.ceil, self)

    def __trunc__(self) -> Any:
        return apply(math.trunc, self)

    def __bool__(self) -> bool:
        return bool(apply(bool, self).pin())

    def __index__(self) -> int:
        pinned: Any = self.pin()
        return operator.index(pinned)

    def __int__(self) -> int:
        return int(self.pin())

    def __float__(self) -> float:
        return float(self.pin())

    def __hash__(self) -> int:
        return hash(self.pin())

    def __repr__(self) -> str:
        return repr(self.value)


_NESTED = (tuple, Symbolic)


def is_number(value: object) -> bool:
    return isinstance(value, int | float | Symbolic | np.integer | np.floating | np.bool_)


def apply(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a pure function of numbers, symbolically if any is symbolic. Records no guard.

    `apply(min, a, b)` holds for every shape, whereas `min(a, b)` guards on which is smaller.
    """
    plain = tuple(a.item() if isinstance(a, np.generic) else a for a in arguments)
    for argument in plain:
        if type(argument) is Symbolic:
            return argument.scope.derive(function, plain)
    return function(*plain)


def hint(number: Any) -> Any:
    """The traced value, without a guard: for choices where either answer is correct."""
    return number.value if type(number) is Symbolic else number


def hints(numbers: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(map(hint, numbers))


def as_size(value: SupportsIndex | SupportsFloat) -> int:
    """`operator.index`, except that a symbolic integer stays symbolic.

    Sizes are annotated as `int` throughout: a symbolic one behaves like one.
    """
    size: Any = value
    if type(size) is Symbolic and isinstance(size.value, int):
        return size  # type: ignore[return-value]
    return operator.index(size)


def identity(value: Any) -> Any:
    """A hashable key that is equal for the same nested numbers, and records no guard."""
    if type(value) is Symbolic:
        return Symbolic, value.index
    if isinstance(value, tuple):
        return type(value), *map(identity, value)
    return type(value), value.hex() if isinstance(value, float) else value


def symbols_in(value: Any) -> Iterator[Symbolic]:
    """The symbolic numbers in nested tuples."""
    if type(value) is Symbolic:
        yield value
    elif isinstance(value, tuple):
        for item in value:
            yield from symbols_in(item)


def resolve(value: Any, lookup: Callable[[Symbolic], Number]) -> Any:
    """Nested tuples (named ones too) with each symbolic number replaced by a plain one."""
    if type(value) is Symbolic:
        return lookup(value)
    if isinstance(value, tuple):
        items = [resolve(x, lookup) if isinstance(x, _NESTED) else x for x in value]
        return tuple.__new__(type(value), items)
    return value

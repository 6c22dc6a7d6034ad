"""Numbers that depend on the shapes of a program's inputs.

A `Symbolic` carries the value it had while tracing, and the calculation that gave it. Arithmetic
extends the calculation. Anything that lets the value steer Python (a comparison, `int()`, a hash)
answers from the traced value and records a guard: the trace is reused only for inputs that give
the same answer. No algebra is needed, only re-evaluation.
"""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, SupportsFloat, SupportsIndex, TypeAlias

import numpy as np

Number: TypeAlias = bool | int | float


Step: TypeAlias = tuple[int, Callable[..., Any], tuple[Any, ...]]  # target, function, arguments


class Scope:
    """The symbols of one trace, the calculations on them, and the guards they must satisfy.

    Unless `hashable`, hashing a symbol is a TypeError, so that none can stay behind in a cache.
    """

    def __init__(self, hashable: bool = True) -> None:
        self.hashable = hashable
        self.guards: dict[int, Any] = {}  # the value that each guarded symbol must have, by index
        self._symbols = 0
        self._steps: list[Step] = []
        self._derived: dict[tuple[Any, ...], Symbolic] = {}

    def symbol(self, value: Number) -> "Symbolic":
        """A new free symbol, such as the size of one input axis."""
        self._symbols += 1
        return Symbolic(self, self._symbols, value)

    def derive(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> "Symbolic":
        """`function` of the arguments. The same calculation always gives the same object."""
        parts: list[Any] = [function]
        values = []
        for argument in arguments:
            is_symbolic = type(argument) is Symbolic
            parts.append((argument.index,) if is_symbolic else exact(argument))
            values.append(argument.value if is_symbolic else argument)
        if (result := self._derived.get(key := tuple(parts))) is None:
            result = self._derived[key] = self.symbol(function(*values))
            self._steps.append((result.index, function, arguments))
        return result

    def solve(self, values: dict[int, Number]) -> bool:
        """Add to `values` (by symbol index) all that follows from them. False if a guard fails."""
        for target, function, arguments in self._steps:
            operands = []
            try:
                for x in arguments:  # Before Python 3.12, a comprehension costs a call.
                    operands.append(values[x.index] if type(x) is Symbolic else x)
                values[target] = function(*operands)
            except KeyError:
                continue  # It depends on a symbol that a later stage of the program supplies.
            except (ArithmeticError, ValueError):
                return False
        return all(values.get(index, value) == value for index, value in self.guards.items())

    def steps_towards(self, result: Any) -> list[Step]:
        """The steps that one value or any guard needs, in order."""
        wanted, steps = {*self.guards, *[x.index for x in symbols_in(result)]}, []
        for step in reversed(self._steps):
            if step[0] in wanted:
                wanted.update([x.index for x in step[2] if type(x) is Symbolic])
                steps.append(step)
        return steps[::-1]


def _arithmetic(
    function: Callable[[Any, Any], Any], neutral: int | None = None, reflected: bool = False
) -> Any:
    def calculate(self: "Symbolic", other: Any) -> Any:
        operands = (other, self) if reflected else (self, other)
        if type(other) is int:
            return self if other == neutral else self.scope.derive(function, operands)
        return apply(function, *operands) if is_number(other) else NotImplemented

    return calculate


def _reflected(function: Callable[[Any, Any], Any], neutral: int | None = None) -> Any:
    return _arithmetic(function, neutral, reflected=True)


def _comparison(function: Callable[[Any, Any], Any]) -> Any:
    def compare(self: "Symbolic", other: Any) -> Any:
        if other is self:
            return function(0, 0)
        if type(other) is int:
            return self.scope.derive(function, (self, other)).pin()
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
        self.scope.guards[self.index] = self.value
        return self.value

    __add__, __radd__ = _arithmetic(operator.add, 0), _reflected(operator.add, 0)
    __sub__, __rsub__ = _arithmetic(operator.sub, 0), _reflected(operator.sub)
    __mul__, __rmul__ = _arithmetic(operator.mul, 1), _reflected(operator.mul, 1)
    __truediv__, __rtruediv__ = _arithmetic(operator.truediv), _reflected(operator.truediv)
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv), _reflected(operator.floordiv)
    __mod__, __rmod__ = _arithmetic(operator.mod), _reflected(operator.mod)
    __pow__, __rpow__ = _arithmetic(operator.pow), _reflected(operator.pow)
    __lshift__, __rlshift__ = _arithmetic(operator.lshift), _reflected(operator.lshift)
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
        if not self.scope.hashable:
            raise TypeError("this symbol cannot be hashed.")
        return hash(self.pin())

    def __format__(self, specification: str) -> str:
        return format(self.value, specification)

    def bit_length(self) -> Any:
        return apply(int.bit_length, self)

    def __repr__(self) -> str:
        return repr(self.value)


_NESTED = (tuple, Symbolic)
_NUMBERS = (int, float, Symbolic, np.integer, np.floating, np.bool_)


def is_number(value: object) -> bool:
    return isinstance(value, _NUMBERS)


def apply(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a pure function of numbers, symbolically if any is symbolic. Records no guard.

    `apply(min, a, b)` holds for every shape, whereas `min(a, b)` guards on which is smaller.
    """
    plain = tuple([a.item() if isinstance(a, np.generic) else a for a in arguments])
    for argument in plain:
        if type(argument) is Symbolic:
            return argument.scope.derive(function, plain)
    return function(*plain)


def decide(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function on the plain values of nested tuples, and guard only on its answer.

    For a choice, such as that of a tile, whose many comparisons would each be a guard.
    """
    return pinned(apply(function, *map(assemble, arguments)))


def assemble(value: Any) -> Any:
    """Nested tuples as one symbolic value, or as they are if they hold no symbol."""
    if not isinstance(value, tuple):
        return value
    items = tuple([assemble(x) if isinstance(x, tuple) else x for x in value])
    for item in items:
        if type(item) is Symbolic:
            return item.scope.derive(_maker(type(value)), items)
    return value


@cache
def _maker(kind: type[tuple[Any, ...]]) -> Callable[..., tuple[Any, ...]]:
    make = tuple.__new__
    return as_tuple if kind is tuple else lambda *items: make(kind, items)


def as_tuple(*items: Any) -> tuple[Any, ...]:
    return items


def pinned(value: Any) -> Any:
    """Nested tuples with each symbolic number pinned."""
    return resolve(value, Symbolic.pin) if isinstance(value, _NESTED) else value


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


def exact(value: Any) -> Any:
    """Like `identity`, except that an integer stands for itself."""
    return value if type(value) is int else identity(value)


def symbols_in(value: Any) -> Iterator[Symbolic]:
    """The symbolic numbers in nested tuples."""
    if type(value) is Symbolic:
        yield value
    elif isinstance(value, tuple):
        for item in value:
            yield from symbols_in(item)


def resolve(value: Any, lookup: Callable[[Symbolic], Any]) -> Any:
    """Nested tuples (named ones too) with each symbolic number replaced by a plain one."""
    if type(value) is Symbolic:
        return lookup(value)
    if isinstance(value, tuple):
        items = [resolve(x, lookup) if isinstance(x, _NESTED) else x for x in value]
        return tuple.__new__(type(value), items)
    return value

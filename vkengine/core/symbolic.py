"""Numbers that depend on the shapes of a program's inputs.

A `Symbolic` carries the value it had while tracing, and the calculation that gave it. Arithmetic
extends the calculation. Anything that lets the value steer Python (a comparison, `int()`, a hash)
answers from the traced value and records a guard: the trace is reused only for inputs that give
the same answer. Nothing is proved, only evaluated again. The one simplification is that integer
constants are gathered, so that `(n + 2 - 3) // 1 + 1` is `n` itself.
"""

import itertools
import math
import operator
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from functools import cache
from typing import Any, SupportsFloat, SupportsIndex, TypeAlias

import numpy as np

from vkengine.core.number_protocols import ActsAsNumber, has_own_arithmetic

Number: TypeAlias = bool | int | float


_Operator: TypeAlias = Callable[[Any, Any], Any]
_serials = itertools.count()


class Scope:
    """The symbols of one trace or lowering, and the guards that they must satisfy.

    Unless `hashable`, hashing a symbol is a TypeError, so that none can stay behind in a cache.
    """

    def __init__(self, hashable: bool = True) -> None:
        self.hashable = hashable
        self.is_exposed = False  # whether a user's code sees its symbols
        self.serial = next(_serials)
        self.symbols: list[Symbolic] = []  # by index; each follows those that it is derived from
        self.guards: dict[int, Any] = {}  # the value that each guarded symbol must have, by index
        self._derived: dict[tuple[Any, ...], Symbolic] = {}

    def symbol(self, value: Any) -> "Symbolic":
        """A new free symbol, such as the size of one input axis."""
        self.symbols.append(symbol := Symbolic(self, len(self.symbols), value))
        return symbol

    def derive(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> "Symbolic":
        """`function` of the arguments. The same calculation always gives the same object."""
        parts: list[Any] = [function]
        for x in arguments:  # Before Python 3.12, a comprehension costs a call.
            if type(x) is Symbolic and x.scope is not self:
                result_there: Symbolic = apply(function, *_in_newest_scope(arguments))
                return result_there
            parts.append(x if type(x) is int else (x.index,) if type(x) is Symbolic else exact(x))
        if (result := self._derived.get(key := tuple(parts))) is None:
            result = self._derived[key] = self.symbol(function(*map(hint, arguments)))
            result.function, result.arguments = function, arguments
        elif isinstance(result.value, Exception):
            result.value = function(*map(hint, arguments))  # This raises it afresh.
        return result

    def solve(self, values: dict[int, Any]) -> bool:
        """Add to `values` (by symbol index) all that follows from them. False if a guard fails.

        A calculation that fails has its exception as its value, as do those that need it.
        """
        solved = True
        for symbol in self.symbols:
            if symbol.function is None:
                continue
            operands = []
            try:
                for x in symbol.arguments:
                    operands.append(values[x.index] if type(x) is Symbolic else x)
            except KeyError:
                continue  # It depends on a symbol that a later segment of the program supplies.
            try:
                failure = None if solved else _first_exception(operands)
                values[symbol.index] = failure or symbol.function(*operands)
            except Exception as error:
                values[symbol.index], solved = error.with_traceback(None), False
        return solved and all(values.get(i, value) == value for i, value in self.guards.items())

    def rebind(self, values: dict[int, Any]) -> None:
        """Give the free symbols other values, as if everything had been traced with those."""
        self.solve(values)
        for symbol in self.symbols:
            symbol.value = values[symbol.index]


def _first_exception(values: Sequence[Any]) -> Exception | None:
    return next((value for value in values if isinstance(value, Exception)), None)


def ancestry(symbols: Iterable["Symbolic"], known: Container[int] = ()) -> list["Symbolic"]:
    """These symbols and all that they derive from, short of the `known` indices, in order."""
    found: dict[int, Symbolic] = {}
    pending = list(symbols)
    while pending:
        symbol = pending.pop()
        if symbol.index not in found and symbol.index not in known:
            found[symbol.index] = symbol
            pending += [x for x in symbol.arguments if type(x) is Symbolic]
    return [found[index] for index in sorted(found)]


def repeat(symbol: "Symbolic", arguments: Sequence[Any]) -> Any:
    """The calculation that gave `symbol`, on other numbers or on symbols of another scope."""
    assert symbol.function is not None
    if symbol.function in _GATHERED:
        return symbol.function(*arguments)
    return apply(symbol.function, *arguments)


def _linear(base: "Symbolic", scale: int, shift: int) -> Any:
    """`base * scale + shift`, which remembers that it is."""
    if scale == 0:
        return shift
    result = base
    if scale != 1:
        result = base.scope.derive(operator.mul, (base, scale))
        result.linear = base, scale, 0
    if shift != 0:
        result = base.scope.derive(operator.add, (result, shift))
        result.linear = base, scale, shift
    return result


def _with_constant(function: _Operator, x: "Symbolic", constant: int) -> Any:
    """`function(x, constant)` of integers."""
    base, scale, shift = x.linear or (x, 1, 0)
    if function is operator.add or function is operator.sub:
        return _linear(base, scale, function(shift, constant))
    if function is operator.mul:
        return _linear(base, scale * constant, shift * constant)
    if constant > 0 and scale % constant == 0:
        if function is operator.mod:
            return shift % constant
        return _linear(base, scale // constant, shift // constant)
    return x.scope.derive(function, (x, constant))


def _with_symbol(function: _Operator, x: "Symbolic", y: "Symbolic") -> Any:
    """`function(x, y)` of integers. Common factors move outside, so that more is shared."""
    (a, a_scale, a_shift), (b, b_scale, b_shift) = x.linear or (x, 1, 0), y.linear or (y, 1, 0)
    if function is operator.mul:
        first, second = math.gcd(a_scale, a_shift), math.gcd(b_scale, b_shift)
        return _commuted(function, x // first, y // second) * (first * second)
    if function is operator.sub:
        b_scale, b_shift = -b_scale, -b_shift
    elif function is not operator.add:
        return x.scope.derive(function, (x, y))
    if a is b:
        return _linear(a, a_scale + b_scale, a_shift + b_shift)
    common = math.gcd(a_scale, b_scale)
    total = _commuted(operator.add, a * (a_scale // common), b * (b_scale // common))
    return _linear(total, common, a_shift + b_shift)


def _commuted(function: _Operator, x: "Symbolic", y: "Symbolic") -> "Symbolic":
    return x.scope.derive(function, (x, y) if x.index < y.index else (y, x))


_GATHERED = (operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod)


def _operate(function: _Operator, symbol: "Symbolic", other: Any, *operands: Any) -> Any:
    """An operator on `operands`, which are a symbol and some other value in either order."""
    if symbol.scope.is_exposed and type(other) is not Symbolic and has_own_arithmetic(other):
        return function(*[x.pin() if x is symbol else x for x in operands])
    return apply(function, *operands) if is_number(other) else NotImplemented


def _in_newest_scope(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """A size that a user's function has kept from an earlier trace counts as a plain number."""
    newest = max(x.scope.serial for x in arguments if type(x) is Symbolic)
    is_old = [type(x) is Symbolic and x.scope.serial < newest for x in arguments]
    return tuple([x.value if old else x for x, old in zip(arguments, is_old, strict=True)])


def _arithmetic(function: _Operator) -> Any:
    gathers = function in _GATHERED

    def calculate(self: "Symbolic", other: Any) -> Any:
        if type(other) is Symbolic and other.scope is not self.scope:
            return function(*_in_newest_scope((self, other)))
        if gathers and type(self.value) is int:
            if type(other) in (int, bool):
                return _with_constant(function, self, int(other))
            if type(other) is Symbolic and type(other.value) is int:
                return _with_symbol(function, self, other)
        return _operate(function, self, other, self, other)

    return calculate


def _reflected(function: _Operator) -> Any:
    def calculate(self: "Symbolic", other: Any) -> Any:
        if type(other) is int and type(self.value) is int:
            if function is operator.add or function is operator.mul:
                return _with_constant(function, self, other)
            if function is operator.sub:
                return self * -1 + other
        return _operate(function, self, other, other, self)

    return calculate


def _comparison(function: _Operator) -> Any:
    def compare(self: "Symbolic", other: Any) -> Any:
        if other is self:
            return function(0, 0)
        if type(other) is int:
            return self.scope.derive(function, (self, other)).pin()
        return pinned(_operate(function, self, other, self, other))

    return compare


class Symbolic(ActsAsNumber):
    """A number that is only known for sure once the program is called. See the module's text."""

    __slots__ = ("arguments", "function", "index", "linear", "scope", "value")

    def __init__(self, scope: Scope, index: int, value: Any) -> None:
        self.scope = scope
        self.index = index
        self.value = value
        self.function: Callable[..., Any] | None = None  # None for a free symbol
        self.arguments: tuple[Any, ...] = ()
        self.linear: tuple[Symbolic, int, int] | None = None  # as a base, a scale and a shift

    @property
    def is_exposed(self) -> bool:
        return self.scope.is_exposed

    def pin(self) -> Any:
        """The traced value, at the price of a new trace whenever it differs."""
        self.scope.guards[self.index] = self.value
        return self.value

    __add__, __radd__ = _arithmetic(operator.add), _reflected(operator.add)
    __sub__, __rsub__ = _arithmetic(operator.sub), _reflected(operator.sub)
    __mul__, __rmul__ = _arithmetic(operator.mul), _reflected(operator.mul)
    __truediv__, __rtruediv__ = _arithmetic(operator.truediv), _reflected(operator.truediv)
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv), _reflected(operator.floordiv)
    __mod__, __rmod__ = _arithmetic(operator.mod), _reflected(operator.mod)
    __pow__, __rpow__ = _arithmetic(operator.pow), _reflected(operator.pow)
    __lshift__, __rlshift__ = _arithmetic(operator.lshift), _reflected(operator.lshift)
    __rshift__, __rrshift__ = _arithmetic(operator.rshift), _reflected(operator.rshift)
    __and__, __rand__ = _arithmetic(operator.and_), _reflected(operator.and_)
    __or__, __ror__ = _arithmetic(operator.or_), _reflected(operator.or_)
    __xor__, __rxor__ = _arithmetic(operator.xor), _reflected(operator.xor)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)

    def __neg__(self) -> Any:
        return self * -1 if type(self.value) is int else apply(operator.neg, self)

    def __pos__(self) -> Any:
        return self

    def __invert__(self) -> Any:
        return apply(operator.invert, self)

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    def __round__(self, digits: int | None = None) -> Any:
        return apply(round, self) if digits is None else apply(round, self, digits)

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
        return operator.index(self.pin())

    def __int__(self) -> int:
        return int(self.pin())

    def __float__(self) -> float:
        return float(self.pin())

    def __hash__(self) -> int:
        if not self.scope.hashable:
            raise TypeError("this symbol cannot be hashed.")
        return hash(self.pin())

    def bit_length(self) -> Any:
        return apply(int.bit_length, self)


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


def are_multiples(numbers: Iterable[int], of: int) -> bool:
    """For choosing a fast path. Only a yes is guarded, as the general path serves any numbers."""
    remainders = [number % of for number in numbers]
    return not any(map(hint, remainders)) and all(remainder == 0 for remainder in remainders)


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

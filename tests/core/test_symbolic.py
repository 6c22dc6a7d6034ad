"""A trace may be reused exactly for the values on which Python would have done the same."""

import itertools
import math
import operator

import pytest

from vkengine.core import symbolic
from vkengine.core.size_function import SizeFunction
from vkengine.core.symbolic import Scope, Symbolic

ARITHMETIC = [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod]
QUESTIONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]
QUESTIONS += [lambda a, _: bool(a), lambda a, _: int(a)]


def run(steps, *inputs):
    """Each step asks about two numbers so far, or computes another from them."""
    numbers, answers = [*inputs, 0, 1, 3, -2], []
    for function, first, second in steps:
        result = function(numbers[first % len(numbers)], numbers[second % len(numbers)])
        (answers if function in QUESTIONS else numbers).append(result)
    return numbers, answers


def outcome(steps, *inputs):
    try:
        return run(steps, *inputs)
    except ZeroDivisionError:
        return None, None


def test_guards_hold_exactly_when_every_answer_is_the_same(rng):
    reuses = 0
    for _ in range(1000):
        steps = [(rng.choice(ARITHMETIC + QUESTIONS), *rng.integers(99, size=2)) for _ in range(8)]
        scope = Scope()
        symbols = [scope.symbol(int(value)) for value in rng.integers(0, 5, 2)]
        traced, answers = outcome(steps, *symbols)
        holds = (function := SizeFunction(scope, symbols)).checker(scope.guards)
        for inputs in itertools.product(range(-2, 5), repeat=2) if traced else ():
            expected, expected_answers = outcome(steps, *inputs)
            values = {symbol.index: value for symbol, value in zip(symbols, inputs, strict=True)}
            assert scope.solve(values) == (expected_answers == answers)
            if expected is not None:
                assert holds(function(inputs)) == (expected_answers == answers)
            if expected_answers == answers:
                reuses += 1
                assert [values[n.index] if type(n) is Symbolic else n for n in traced] == expected
    assert reuses > 1000


@pytest.mark.parametrize("use", [int, float, hash, range, lambda n: [0] * n, lambda n: "abcd"[n]])
def test_letting_python_see_the_value_pins_it(use):
    scope = Scope()
    use(size := scope.symbol(3))
    assert scope.solve({size.index: 3})
    assert not scope.solve({size.index: 2})


@pytest.mark.parametrize(
    "use",
    [
        repr,
        symbolic.hint,
        symbolic.identity,
        symbolic.as_size,
        lambda n: n == n,
        lambda n: symbolic.apply(min, n, 2),
        lambda n: math.ceil(abs(-n) / 2) ** 2,
    ],
)
def test_other_uses_hold_for_every_value(use):
    scope = Scope()
    use(size := scope.symbol(3))
    assert all(scope.solve({size.index: value}) for value in range(9))


def test_identity_tells_apart_what_equality_does_not():
    assert len({symbolic.identity((value,)) for value in (0, False, 0.0, -0.0)}) == 4
    assert symbolic.identity(math.nan) == symbolic.identity(float("nan"))

import itertools
import operator

from vkengine.core import symbolic
from vkengine.core.cache import BoundedCache
from vkengine.core.size_function import SizeFunction
from vkengine.core.symbolic import Scope, Symbolic

OPERATIONS = [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod]


def calculate(steps, *inputs):
    numbers = [*inputs, -4, -1, 0, 1, 2, 4]
    for function, first, second in steps:
        numbers.append(function(numbers[first % len(numbers)], numbers[second % len(numbers)]))
    return numbers


def test_it_gives_what_python_gives_however_it_was_extended(rng):
    compared = 0
    for _ in range(400):
        steps = [(rng.choice(OPERATIONS), *rng.integers(99, size=2)) for _ in range(10)]
        scope = Scope()
        free = [scope.symbol(7), scope.symbol(12)]
        try:
            traced = calculate(steps, *free)
        except ZeroDivisionError:
            continue
        function, pickers = SizeFunction(scope, free), []
        for number in traced[::-1]:
            pickers.insert(0, function.picker([number]) if type(number) is Symbolic else None)
            function((7, 12))
        for inputs in itertools.product((-3, 0, 1, 6), repeat=2):
            values = function(inputs)
            found = [
                pick(values)[0] if pick else x for pick, x in zip(pickers, traced, strict=True)
            ]
            if any(isinstance(x, ZeroDivisionError) for x in found):
                continue
            assert found == calculate(steps, *inputs)
            compared += 1
    assert compared > 1000


def test_a_step_that_fails_spoils_only_what_needs_it():
    scope = Scope()
    size = scope.symbol(2)
    function = SizeFunction(scope, [size])
    pick = function.picker([symbolic.apply(operator.eq, 8 // size, 0), size + 1])
    failed, other = pick(function([0]))
    assert isinstance(failed, ZeroDivisionError)
    assert other == 1


def test_only_a_fast_path_is_guarded():
    for traced, holds_for in ((8, [0, 4, 8]), (7, list(range(9)))):
        scope = Scope()
        size = scope.symbol(traced)
        assert symbolic.are_multiples([size, 4 * size], 4) == (traced == 8)
        assert [n for n in range(9) if scope.solve({size.index: n})] == holds_for


def test_the_cache_drops_what_was_used_longest_ago():
    cache = BoundedCache(2)
    cache.put("a", 1)
    cache.put("b", 2)
    assert cache.get("a") == 1
    cache.put("c", 3)
    assert (cache.get("b"), cache.values()) == (None, [3, 1])

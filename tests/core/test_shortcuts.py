import functools
import itertools
from typing import NamedTuple
from unittest import mock

import pytest

from vkengine.core.errors import InputError
from vkengine.core.integers import ceil_div, next_power_of_two
from vkengine.core.shortcuts import Shortcuts
from vkengine.core.symbolic import Symbolic, decide, symbols_in


class Grid(NamedTuple):
    groups: int
    sizes: tuple[int, ...]


def branching(arguments):
    name, rows, columns = arguments
    tile = decide(lambda sizes: 4 if max(sizes) > 5 else 2, (rows, columns))
    if rows == columns:
        return (name,)
    padded = columns if columns % 4 == 0 else next_power_of_two(columns)
    return name, tile, Grid(ceil_div(rows, tile), (min(rows, 3), padded))


def counting(arguments):
    return tuple(range(arguments[1] % 3)), [0, 10, 20, 30, 40, 50, 60, 70][arguments[2]]


@pytest.mark.parametrize("function", [branching, counting, lambda arguments: arguments])
def test_results_are_those_of_the_function(rng, function):
    cases = list(itertools.product(["a", "a", "a", "b"], range(8), range(8)))
    for _ in range(30):
        shortcuts = Shortcuts()
        for index in rng.permutation(len(cases))[:40]:
            result = shortcuts.call(function, cases[index])
            assert not list(symbols_in(result))
            assert repr(result) == repr(function(cases[index]))


def test_the_function_runs_only_where_it_would_take_a_new_path():
    function, shortcuts = mock.Mock(wraps=branching), Shortcuts()
    for rows in range(9, 100):
        shortcuts.call(function, ("a", rows, 8))
    assert function.call_count == 2
    for rows in (2, 1, 3, 100, 2):
        assert shortcuts.call(function, ("a", rows, 8)) == branching(("a", rows, 8))
    assert function.call_count == 3


def test_numbers_that_were_always_equal_may_part():
    shortcuts = Shortcuts()
    for pair in [(1, 1), (2, 2), (3, 3), (3, 4), (9, 5)]:
        assert shortcuts.call(lambda x: (x[0] - x[1],), pair) == (pair[0] - pair[1],)


def test_no_symbol_stays_behind_in_a_cache():
    cached, shortcuts = functools.cache(lambda size: (size + 1,)), Shortcuts()
    for size in range(4):
        assert shortcuts.call(lambda arguments: cached(*arguments), (size,)) == (size + 1,)
        assert type(cached(size)[0]) is int


def test_shortcuts_that_are_never_taken_are_made_ever_more_seldom():
    symbolic_calls, shortcuts = [], Shortcuts()

    def pinning(arguments):
        symbolic_calls.append(type(arguments[0]) is Symbolic)
        return (int(arguments[0]),)

    assert [shortcuts.call(pinning, (n,)) for n in range(200)] == [(n,) for n in range(200)]
    assert sum(symbolic_calls) <= 12
    assert any(symbolic_calls[100:])


def test_an_error_names_the_numbers_of_its_own_call():
    def limited(arguments):
        if arguments[0] > 5:
            raise InputError(f"{arguments[0]:,} is too large.")
        return arguments

    shortcuts = Shortcuts()
    for size in range(4):
        shortcuts.call(limited, (size,))
    with pytest.raises(InputError, match="7,000 is too large"):
        shortcuts.call(limited, (7000,))
    assert shortcuts.call(limited, (5,)) == (5,)

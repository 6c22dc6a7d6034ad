"""Gathers the many guards that compare one integer with constants into a lower and an upper bound.

Lowering asks of each size, and of its multiples, whether it is 0, whether it is 1, whether it fits
a binding and so on. Checked one by one, those would be most of the cost of a new shape.
"""

import operator
from collections.abc import Iterable
from math import inf
from typing import Any

from vkengine.core.symbolic import Symbolic

Guard = tuple[Symbolic, Any]  # a symbol, and the value that it must have

_OPPOSITES = {operator.lt: operator.ge, operator.le: operator.gt, operator.eq: operator.ne}
_OPPOSITES |= {opposite: relation for relation, opposite in _OPPOSITES.items()}


def as_bounds(
    guards: Iterable[Guard], ceilings: Iterable[tuple[Symbolic, int]] = ()
) -> tuple[list[tuple[Symbolic, float, float]], list[Guard]]:
    """Bounds (symbol, lowest, highest) and the remaining guards, which together say the same.

    `ceilings` are further conditions: each symbol is at most its number.
    """
    bounds: dict[int, tuple[Symbolic, float, float]] = {}
    exclusions, others = [], []
    comparisons: list[tuple[Any, ...]] = [(x, operator.le, most, None) for x, most in ceilings]
    for guard in guards:
        if comparison := _comparison(*guard):
            comparisons.append((*comparison, guard))
        else:
            others.append(guard)
    for x, relation, constant, guard in comparisons:
        base, scale, shift = x.linear or (x, 1, 0)
        if relation is operator.ne:
            if (constant - shift) % scale == 0:
                exclusions.append(((constant - shift) // scale, base, guard))
            continue
        low = (
            None if relation in (operator.lt, operator.le) else constant + (relation is operator.gt)
        )
        high = (
            None if relation in (operator.gt, operator.ge) else constant - (relation is operator.lt)
        )
        if scale < 0:
            low, high = high, low
        _, lowest, highest = bounds.get(base.index, (base, -inf, inf))
        bounds[base.index] = (
            base,
            lowest if low is None else max(lowest, -((shift - low) // scale)),
            highest if high is None else min(highest, (high - shift) // scale),
        )
    for excluded, base, guard in sorted(exclusions, key=operator.itemgetter(0)):
        _, lowest, highest = bounds.get(base.index, (base, -inf, inf))
        if excluded == lowest:
            bounds[base.index] = base, lowest + 1, highest
        elif lowest < excluded <= highest:
            others.append(guard)
    return list(bounds.values()), others


def _comparison(symbol: Symbolic, value: Any) -> tuple[Symbolic, Any, int] | None:
    """What a guard says about an integer and a constant, if that is its form."""
    if type(value) is int:
        return symbol, operator.eq, value
    relation, arguments = symbol.function, symbol.arguments
    if relation is bool:
        relation, arguments = operator.ne, (*arguments, 0)
    if relation in _OPPOSITES and type(arguments[1]) is int and type(arguments[0].value) is int:
        return arguments[0], relation if value else _OPPOSITES[relation], arguments[1]
    return None

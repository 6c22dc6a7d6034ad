"""Random histories of arrays that compiled functions append to and write in place.

Each array has a NumPy twin, to which the same is done with plain copies. However the engine shares
memory between them, all must still equal their twins after any history.
"""

import random
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import vkengine as vke

# `a` and `b` are arrays of shape (2, length, 3), `row` has length 1, and `i` holds an index.
APPENDS = [
    "xp.concat([a, row], axis=1)", "xp.concat([a, b], axis=1)", "xp.concat([a, a[:, :1]], axis=1)",
    "xp.concat([a, row + 1, b[:, -2:]], axis=1)", "xp.concat([row, a], axis=1)",
    "xp.concat([a, row[:, :0]], axis=1)",
]  # fmt: skip
WRITES = [
    "a[:, -1:] = row", "a[:, 1:] = a[:, :-1]", "a[0, :, 1] += 1", "a[:, i] = row", "a *= -1",
    "a[:, ::2] = b[:, :1]", "a.mT[1, 2] = 5", "a[:, :1] = a[:, -1:]; a[:, -1:] = row",
]  # fmt: skip
_STEPS, _ARRAYS_KEPT, _LONGEST = 60, 5, 700
_CHOICES_EACH = 2  # Few, so that each compiled function meets many sizes and layouts.


class Twins(NamedTuple):
    array: vke.Array
    expected: NDArray[Any]


def _function(line: str) -> Callable[..., Any]:
    """It also gives a sum of `a` as it was before, which an early write would spoil."""

    def step(xp: Any, a: Any, b: Any, row: Any, i: Any) -> Any:
        names = {"xp": xp, "a": a, "b": b, "row": row, "i": i, "result": None}
        before = xp.sum(a, axis=1)
        exec(line if line in WRITES else f"result = {line}", names)
        return names["result"], before

    return step


def check(seed: int) -> None:
    """Raises an AssertionError, or whatever vkengine raised, with the history in a note."""
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    lines = rng.sample(APPENDS, _CHOICES_EACH) * 3 + rng.sample(WRITES, _CHOICES_EACH)
    compiled = {line: vke.compile(_function(line)) for line in lines}

    def fresh(length: int) -> Twins:
        expected = numbers.integers(-99, 99, (2, length, 3), np.int32)
        return Twins(vke.asarray(expected), expected)

    alive, history = [fresh(rng.choice([0, 1, 2, 40])), fresh(1)], []
    try:
        for _ in range(_STEPS):
            line, row, i = rng.choice(lines), fresh(1), np.array([rng.choice([0, -1])])
            first = -1 if rng.random() < 0.6 else rng.randrange(len(alive))
            a, b = alive[first], rng.choice(alive)
            if line in WRITES and not (a.expected.size and b.expected.size):
                continue
            # Inside a compiled function, a write to one argument does not show in another.
            result, before = _function(line)(np, a.expected, b.expected.copy(), row.expected, i)
            is_eager = a is not b and rng.random() < 0.15
            history.append(f"{line} on number {first} of {len(alive)}" + ", eagerly" * is_eager)
            run = _function(line) if is_eager else compiled[line]
            array, total = run(vke, a.array, b.array, row.array, i)
            np.testing.assert_array_equal(total.numpy(), before)
            if result is not None and result.shape[1] <= _LONGEST:
                alive.append(Twins(array, result))
            if len(alive) > rng.randint(2, _ARRAYS_KEPT):
                del alive[rng.randrange(len(alive))]
            del a, b, array
            for array, expected in alive:
                np.testing.assert_array_equal(array.numpy(), expected)
    except Exception as error:
        error.add_note("\n".join(history))
        raise

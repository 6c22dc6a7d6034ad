"""Factors a transform's length into passes over memory, and each pass into stages in registers."""

from collections.abc import Iterator
from functools import lru_cache
from math import prod
from typing import NamedTuple

from vkengine.core.integers import ceil_div, round_up

STAGES = 4
# Each radix as two factors for which `butterflies.glsl` has a short transform.
RADICES = {
    20: (4, 5), 16: (4, 4), 15: (3, 5), 14: (2, 7), 13: (13, 1), 12: (4, 3), 11: (11, 1),
    10: (2, 5), 9: (3, 3), 8: (4, 2), 7: (7, 1), 6: (2, 3), 5: (5, 1), 4: (4, 1), 3: (3, 1),
    2: (2, 1), 1: (1, 1),
}  # fmt: skip
_PRIMES = (2, 3, 5, 7, 11, 13)
_MOST_THREADS = 256
_LONGEST_LINE = 4096  # Beyond it, an invocation's points no longer fit its registers.
# Where a line's points lie apart, it takes this many neighbouring lines to use whole memory bursts.
_FEWEST_STRIDED_LINES = 16
_USUAL_POINTS = 2048  # of a workgroup: few enough that several share a compute unit


class Pass(NamedTuple):
    radices: tuple[int, ...]
    lines: int  # of a workgroup

    @property
    def length(self) -> int:
        return prod(self.radices)

    @property
    def line_pitch(self) -> int:
        """The room that a line takes in shared memory."""
        return max([r * (self.length // r | 1) for r in self.radices[:-1]], default=1) | 1

    @property
    def threads(self) -> int:
        return min(round_up(self.lines * self.length // self.radices[0], 32), _MOST_THREADS)

    @property
    def held(self) -> int:
        """The most points that an invocation holds."""
        return max(r * ceil_div(self.lines * self.length // r, self.threads) for r in self.radices)


def is_smooth(points: int) -> bool:
    """Whether the radices can make up this length."""
    for prime in _PRIMES:
        while points % prime == 0:
            points //= prime
    return points == 1


def padded_length(least: int) -> int:
    """A length that is quick to transform, and at most a quarter longer."""
    return min(odd << (ceil_div(least, odd) - 1).bit_length() for odd in (1, 3, 5))


@lru_cache(maxsize=256)
def passes(points: int, is_strided: bool, room: int) -> tuple[Pass, ...]:
    """The fewest passes for a smooth length, where shared memory has `room` for so many points."""
    if not is_strided and points <= _LONGEST_LINE and (whole := _pass(points, 1, room)):
        return (whole,)
    longest = _LONGEST_LINE // _FEWEST_STRIDED_LINES
    options = {
        length: option
        for length in range(min(longest, points), 0, -1)
        if points % length == 0 and (option := _pass(length, _FEWEST_STRIDED_LINES, room))
    }
    lengths = _evenest(points, tuple(options), points.bit_length())
    return tuple(options[length] for length in lengths)


def _pass(length: int, fewest_lines: int, room: int) -> Pass | None:
    if not (radices := _evenest(length, tuple(RADICES), STAGES)):
        return None
    usual = min(_USUAL_POINTS // length, _MOST_THREADS)
    lines = max(usual // fewest_lines, 1) * fewest_lines
    while lines >= fewest_lines:
        if lines * (option := Pass(radices, lines)).line_pitch <= room:
            return option
        lines -= fewest_lines
    return None


def _evenest(number: int, factors: tuple[int, ...], most: int) -> tuple[int, ...]:
    """The fewest of these descending factors that make the number, as alike as can be; or none."""
    for count in range(1, most + 1):
        if ways := list(_factorings(number, factors, count)):
            return min(ways, key=sum)
    return ()


def _factorings(number: int, factors: tuple[int, ...], count: int) -> Iterator[tuple[int, ...]]:
    if count == 1:
        yield from [(number,)] * (number in factors)
        return
    for index, factor in enumerate(factors):
        if number % factor == 0 and factor**count >= number:
            for rest in _factorings(number // factor, factors[index:], count - 1):
                yield (factor, *rest)

"""The places of a compiled function where values have been seen to leave float16's range."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

from vkengine.core.errors import HalfRangeError

_log = logging.getLogger("vkengine")


class Site(NamedTuple):
    """Where float32 becomes float16, named so that it is found again in another trace."""

    kind: str
    labels: tuple[str, ...]  # of the model's node, and of those that were fused into it
    number: int  # from 1, among the nodes of this kind and labels
    in_operands: bool = False  # or else in the result

    def counterpart(self) -> "Site":
        return self._replace(in_operands=not self.in_operands)

    def __str__(self) -> str:
        name = f"{self.kind} number {self.number}"
        if self.labels:
            first, *fused = (f"{label!r:.200}" for label in self.labels)
            name = f"node {first}" + (f" (fused with {', '.join(fused)})" if fused else "")
        return f"{'an operand' if self.in_operands else 'the result'} of {name}"


class Widening:
    """The sites that avoid float16 from now on. Any thread may add one; none is removed."""

    def __init__(self) -> None:
        self.sites: dict[Site, None] = {}

    def check(self, *sites: Site) -> "RangeCheck":
        return RangeCheck(self, sites)


class RangeCheck:
    """What the flag of a shader that narrows stands for. Its number tells overflow by 1."""

    def __init__(self, widening: Widening, sites: Sequence[Site]) -> None:
        self._widening, self._sites = widening, sites

    def __or__(self, other: "RangeCheck | None") -> "RangeCheck":
        """For a flag that cannot tell which of the two has failed."""
        return RangeCheck(self._widening, [*self._sites, *other._sites]) if other else self

    def notice(self, number: int) -> bool:
        known = self._widening.sites
        # A node is named once, though both its operands and its result may be out of range.
        new = [x for x in self._sites if x not in known and x.counterpart() not in known]
        known.update(dict.fromkeys(self._sites))
        if new:
            _log.warning("%s, so it is no longer stored in that type.", _problem(new, number))
        return True

    def error(self, number: int) -> HalfRangeError:
        return HalfRangeError(
            f"{_problem(self._sites, number)}, so what that run computed or wrote is wrong. "
            "It is no longer stored in float16: run again."
        )


def _problem(sites: Sequence[Site], number: int) -> str:
    return f"{' or '.join(map(str, sites))} {'overflows' if number else 'underflows'} float16"


class Watch(NamedTuple):
    """What to check while a node runs."""

    result: RangeCheck | None = None
    operands: RangeCheck | None = None
    absorbed: RangeCheck | None = None  # the results of the nodes that it has taken over
    survey: bool = False  # whether the result is checked although it is stored in float32

    def absorbing(self, other: "Watch") -> "Watch":
        """For a node that computes another one's result on the way to its own."""
        if other.result is None:
            return self
        return self._replace(absorbed=other.result | self.absorbed)

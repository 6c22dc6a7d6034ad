"""Bounds on what a model file may ask for. An environment variable moves each."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from vkengine.core.errors import InputError, ModelError


class Limit(threading.local):
    def __init__(self, variable: str, default: int, unit: str) -> None:
        self.variable = variable
        self.default = default
        self.unit = unit
        self._total: int | None = None

    @property
    def value(self) -> int:
        text = os.environ.get(self.variable, str(self.default))
        if not text.isdecimal():
            raise InputError(f"{self.variable} must be a whole number, not {text!r}.")
        return int(text)

    def check(self, amount: int) -> None:
        if amount > self.value:
            raise ModelError(
                f"the model needs more than {self.value:,} {self.unit}; "
                f"set {self.variable} to allow more."
            )

    @contextmanager
    def tally(self) -> Iterator[Callable[[int], None]]:
        """Gives a function that adds to a checked total, which tallies within this one share."""
        is_outermost = self._total is None
        try:
            self._add(0)
            yield self._add
        finally:
            if is_outermost:
                self._total = None

    def _add(self, amount: int) -> None:
        self._total = (self._total or 0) + amount
        self.check(self._total)


NESTING = Limit("VKENGINE_MAX_NESTING", 24, "levels of nested subgraphs and functions")
NODES = Limit("VKENGINE_MAX_NODES", 200_000, "nodes, with functions and loops written out")
LOOP_STEPS = Limit("VKENGINE_MAX_LOOP_STEPS", 20_000, "steps of a loop and the loops within it")
ELEMENTS = Limit("VKENGINE_MAX_ELEMENTS", 2**33, "elements in one tensor")

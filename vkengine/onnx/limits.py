"""Bounds on what a model file may ask for. An environment variable moves each."""

import os
from typing import NamedTuple

from vkengine.core.errors import InputError, ModelError


class Limit(NamedTuple):
    variable: str
    default: int
    unit: str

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


NESTING = Limit("VKENGINE_MAX_NESTING", 24, "levels of nested subgraphs and functions")
NODES = Limit("VKENGINE_MAX_NODES", 500_000, "nodes, with functions and loops written out")
LOOP_STEPS = Limit("VKENGINE_MAX_LOOP_STEPS", 10_000, "steps of one loop")
ELEMENTS = Limit("VKENGINE_MAX_ELEMENTS", 2**34, "elements in one tensor")

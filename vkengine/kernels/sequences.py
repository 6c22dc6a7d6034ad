"""Vectors whose elements follow from their positions: counting numbers and random numbers."""

from collections.abc import Mapping, Sequence
from typing import Any

from vkengine.kernels.plan import Plan
from vkengine.kernels.walk import walk
from vkengine.kernels.windows import stretches
from vkengine.runtime.tensor import Tensor


def iota(plan: Plan, out: Tensor) -> None:
    """Fill a vector with 0, 1, 2 ..."""
    _fill(plan, "iota", out, {}, {}, {})


def random(
    plan: Plan, state: Tensor, skipped_draws: int, normal: bool, low: int, high: int, out: Tensor
) -> None:
    """Fill a vector with normal or uniform floats, or with integers from `low` up to `high`.

    `state` holds the seed and the number of a draw, as uint64.
    """
    inputs = {"seed": state.slice(0, 0, 1), "draw": state.slice(0, 1, 1)}
    numbers = {"skipped_draws": skipped_draws, "lowest": low, "span": high - low}
    params = {name: _words(number) for name, number in numbers.items()}
    _fill(plan, "random", out, inputs, {"NORMAL": normal}, params)


def _fill(
    plan: Plan,
    shader: str,
    out: Tensor,
    inputs: Mapping[str, Tensor],
    constants: Mapping[str, Any],
    params: Mapping[str, Any],
) -> None:
    for start, count in stretches(plan, out, 0):
        slots = {"y": out.slice(0, start, count), **inputs}
        walk(plan, shader, slots, constants, {"first": _words(start), **params})


def _words(number: int) -> Sequence[int]:
    return divmod(number % 2**64, 2**32)[::-1]

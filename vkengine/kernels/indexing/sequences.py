"""Vectors whose elements follow from their positions: counting numbers and random numbers."""

from collections.abc import Mapping, Sequence
from typing import Any

from vkengine.kernels.common.binding_splits import axis_splits
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.common.strided_iteration import walk
from vkengine.runtime.memory.tensor import Tensor


def iota(builder: KernelBuilder, out: Tensor) -> None:
    """Fill a vector with 0, 1, 2 ..."""
    _fill(builder, "iota", out, {}, {}, {})


def random(
    builder: KernelBuilder,
    state: Tensor,
    skipped_draws: int,
    normal: bool,
    low: int,
    high: int,
    out: Tensor,
) -> None:
    """Fill a vector with normal or uniform floats, or with integers from `low` up to `high`.

    `state` holds the seed and the number of a draw, as uint64.
    """
    inputs = {"seed": state.slice(0, 0, 1), "draw": state.slice(0, 1, 1)}
    numbers = {"skipped_draws": skipped_draws, "lowest": low, "span": high - low}
    params = {name: _words(number) for name, number in numbers.items()}
    _fill(builder, "random", out, inputs, {"NORMAL": normal}, params)


def _fill(
    builder: KernelBuilder,
    shader: str,
    out: Tensor,
    inputs: Mapping[str, Tensor],
    constants: Mapping[str, Any],
    params: Mapping[str, Any],
) -> None:
    for start, count in axis_splits(builder, out, 0):
        slots = {"y": out.slice(0, start, count), **inputs}
        walk(builder, shader, slots, constants, {"first": _words(start), **params})


def _words(number: int) -> Sequence[int]:
    return divmod(number % 2**64, 2**32)[::-1]

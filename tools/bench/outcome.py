"""What a measurement yields, and the check that comes before it."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Precision = Literal["fp32", "fp16"]

# The relative L2 error that vkengine promises not to exceed.
TOLERANCES: dict[Precision, float] = {"fp32": 1e-4, "fp16": 1e-2}
# Outputs reach a gigabyte, so they are widened to float64 in pieces that stay in the cache.
CHUNK = 1 << 13


@dataclass(frozen=True)
class Measured:
    """A figure (seconds, bytes or a count) for an output that was within `error` of right."""

    value: float
    error: float
    profile: str = ""
    waited: float | None = None
    """For queued calls, if it was asked for: the seconds of one that is waited for."""


@dataclass(frozen=True)
class Failed:
    """Why there is no figure."""

    kind: Literal["wrong", "failed", "crashed", "timed out"]
    reason: str


Outcome = Measured | Failed
Results = dict[str, dict[str, Outcome]]  # by row, then by column


class WrongOutputError(Exception):
    """An engine ran, but its time would mean nothing."""


def check(actual: NDArray[Any], expected: NDArray[Any], tolerance: float) -> float:
    """The relative L2 error of `actual`, or `WrongOutputError` if it is beyond `tolerance`."""
    if actual.shape != expected.shape:
        raise WrongOutputError(f"shape {actual.shape}, expected {expected.shape}")
    error = _relative_error(actual.ravel(), expected.ravel())
    if math.isnan(error) or error > tolerance:
        raise WrongOutputError(f"relative error {error:.1e}, allowed {tolerance:.0e}")
    return error


def _relative_error(actual: NDArray[Any], expected: NDArray[Any]) -> float:
    residual = total = 0.0
    for start in range(0, expected.size, CHUNK):
        right = expected[start : start + CHUNK].astype(np.float64)
        difference = actual[start : start + CHUNK] - right
        residual += float(difference @ difference)
        total += float(right @ right)
    return math.sqrt(residual / total)

"""The discrete Fourier transform of any length."""

from math import isqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vkengine.core import dtypes
from vkengine.core.integers import ceil_div
from vkengine.kernels.common.binding_splits import split_to_fit
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch

_THREADS = 256
# A pass costs a trip through memory and, for each point, as many terms as its radix.
_LARGEST_CHOSEN_RADIX = 16
# Keeps a dispatch short, and within the loop limit of software drivers.
_MOST_TERMS = 2**13


class Transform(NamedTuple):
    points: int  # the input is cut, or padded with zeros, to this length
    inverse: bool = False
    onesided: bool = False  # the spectrum lacks the half that a real signal makes redundant


def fourier(builder: KernelBuilder, transform: Transform, x: Tensor, y: Tensor) -> None:
    """Transform (rows, points, 1 or 2) along its middle axis, into a dense float32 `y`."""
    points, inverse, onesided = transform
    roots = builder.table(_roots_of_unity(points, inverse))
    radices = _radices(points)
    done = 1
    for number, radix in enumerate(radices, 1):
        is_last = number == len(radices)
        target = y if is_last else builder.empty((y.shape[0], points, 2), dtypes.FLOAT32)
        params = {
            "points": points,
            "done": done,
            "radix": radix,
            "is_half_spectrum": inverse and onesided and number == 1,
            "scale": 1 / points if inverse and is_last else 1.0,
        }
        for source, part in split_to_fit(builder, [x, target], [[0, 0]]):
            for first in range(0, radix, _MOST_TERMS):
                terms = range(first, min(first + _MOST_TERMS, radix))
                _sum_terms(builder, {"y": part, "x": source, "roots": roots}, terms, params)
        x, done = target, done * radix


def _sum_terms(
    builder: KernelBuilder, tensors: dict[str, Tensor], terms: range, params: dict[str, Any]
) -> None:
    x, y = tensors["x"], tensors["y"]
    items = y.shape[0] * y.shape[1]
    params = params | {
        "first_term": terms.start,
        "end_term": terms.stop,
        "items": items,
        "x_points": x.shape[1],
        "x_parts": x.shape[2],
        "y_points": y.shape[1],
        "y_parts": y.shape[2],
        "x_row_stride": x.strides[0],
        "x_point_stride": x.strides[1],
        "x_part_stride": x.strides[2],
    }
    flops = 8 * items * len(terms)
    builder.emit(Dispatch("fourier", ceil_div(items, _THREADS), tensors, {}, params, flops))


def _radices(points: int) -> list[int]:
    small = range(_LARGEST_CHOSEN_RADIX, 1, -1)
    large = range(_LARGEST_CHOSEN_RADIX + 1, isqrt(points) + 1)
    radix = next((r for r in (*small, *large) if points % r == 0), points)
    return [radix] if radix == points else [radix, *_radices(points // radix)]


def _roots_of_unity(points: int, inverse: bool) -> NDArray[np.float32]:
    """A table, because the sines of GPUs are only good to about eleven bits."""
    angles = np.arange(points) * ((2 if inverse else -2) * np.pi / points)
    # Rounding makes the zeros exact, so that a real signal's first and middle bins are real.
    return np.stack([np.cos(angles), np.sin(angles)], axis=-1).round(14).astype(np.float32)

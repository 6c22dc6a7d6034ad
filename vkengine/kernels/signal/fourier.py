"""The discrete Fourier transform of any length, in O(n log n)."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vkengine.core.dtypes import DType
from vkengine.core.integers import ceil_div
from vkengine.kernels.common.binding_splits import split_to_fit
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.common.real import shader_for
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch

_THREADS = 256
# A pass costs a trip through memory and, for each point, as many terms as its radix.
_LARGEST_CHOSEN_RADIX = 16
# A larger prime takes more terms than the two padded transforms of Bluestein's algorithm.
_LARGEST_RADIX = 256


class Transform(NamedTuple):
    points: int  # the input is cut, or padded with zeros, to this length
    inverse: bool = False
    onesided: bool = False  # the spectrum lacks the half that a real signal makes redundant


def fourier(builder: KernelBuilder, transform: Transform, x: Tensor, y: Tensor) -> None:
    """Transform (rows, points, 1 or 2) along its middle axis, into a dense float32 or float64."""
    points, inverse = int(transform.points), transform.inverse
    mirrored = points if inverse and transform.onesided else 0
    divisor = points if inverse else 1
    if x.shape[1] > points:
        x = x.slice(1, 0, points)
    if _radices(points):
        _passes(builder, x, y, points, inverse, mirrored, divisor)
        return
    # Bluestein: 2jk = j² + k² - (k - j)², so between two chirps the transform is a convolution.
    padded = 1 << (2 * points - 2).bit_length()
    chirp = _on_circle(np.arange(points, dtype=np.int64) ** 2 % (2 * points), 2 * points, inverse)
    taps = np.concatenate([chirp, np.zeros(padded - 2 * points + 1), chirp[:0:-1]]).conj()
    factors, response = (_table(builder, z, y.dtype) for z in (chirp, np.fft.fft(taps) / padded))
    spectrum = builder.empty((y.shape[0], padded, 2), y.dtype)
    _passes(builder, x, spectrum, padded, False, mirrored, 1, before=factors, after=response)
    _passes(builder, spectrum, y, padded, True, 0, divisor, after=factors)


def _passes(
    builder: KernelBuilder,
    x: Tensor,
    y: Tensor,
    points: int,
    inverse: bool,
    mirrored: int,
    divisor: int,
    **factors: Tensor,
) -> None:
    """`factors` are the shader's `before` and `after`, for the first pass and the last."""
    roots = _table(builder, _on_circle(np.arange(points), points, inverse), y.dtype)
    radices = _radices(points)
    done = 1
    for number, radix in enumerate(radices, 1):
        is_first, is_last = number == 1, number == len(radices)
        target = y if is_last else builder.empty((y.shape[0], points, 2), y.dtype)
        applies = {"before": is_first, "after": is_last}
        tables = {"roots": roots, **{name: z for name, z in factors.items() if applies[name]}}
        params = {
            "points": points,
            "done": done,
            "radix": radix,
            "mirrored_points": mirrored if is_first else 0,
            "divisor": divisor if is_last else 1,
        }
        for source, part in split_to_fit(builder, [x, target], [[0, 0]]):
            _sum_terms(builder, {"y": part, "x": source, **tables}, params)
        x, done = target, done * radix


def _sum_terms(builder: KernelBuilder, tensors: dict[str, Tensor], params: dict[str, Any]) -> None:
    x, y = tensors["x"], tensors["y"]
    items = y.shape[0] * y.shape[1]
    params = params | {
        "items": items,
        "x_points": x.shape[1],
        "x_parts": x.shape[2],
        "y_points": y.shape[1],
        "y_parts": y.shape[2],
        "x_row_stride": x.strides[0],
        "x_point_stride": x.strides[1],
        "x_part_stride": x.strides[2],
    }
    shader, flops = shader_for(builder, "fourier", y.dtype), 8 * items * params["radix"]
    builder.emit(Dispatch(shader, ceil_div(items, _THREADS), tensors, {}, params, flops))


def _radices(points: int) -> list[int]:
    """Factors of the length, or none if it has a prime one that is too large."""
    small = range(_LARGEST_CHOSEN_RADIX, 1, -1)
    large = range(_LARGEST_CHOSEN_RADIX + 1, _LARGEST_RADIX + 1)
    radices = []
    for radix in (*small, *large):
        while points % radix == 0:
            radices.append(radix)
            points //= radix
    return (radices or [1]) if points == 1 else []


def _on_circle(steps: NDArray[Any], per_turn: int, inverse: bool) -> NDArray[Any]:
    """Roots of unity, for a table: the sines of GPUs are only good to about eleven bits."""
    roots = np.exp(steps * ((2j if inverse else -2j) * np.pi / per_turn))
    # Exact zeros make a real signal's first and middle bins real.
    roots.real[4 * steps % (2 * per_turn) == per_turn] = 0
    roots.imag[2 * steps % per_turn == 0] = 0
    return np.asarray(roots)


def _table(builder: KernelBuilder, values: NDArray[Any], dtype: DType) -> Tensor:
    return builder.table(np.stack([values.real, values.imag], axis=-1).astype(dtype))

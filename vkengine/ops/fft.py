"""Fourier transforms, and the windows and mel filters that go with them.

A signal's last axis holds the real part of each sample and, if it has size 2, the imaginary part.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from vkengine.array.array import Array
from vkengine.array.dispatch import apply, view
from vkengine.array.tracing import full_precision
from vkengine.compiler.primitives.signal import Fourier, Frames
from vkengine.compiler.primitives.views import Slice
from vkengine.core import dtypes
from vkengine.core.errors import InputError
from vkengine.core.shapes import as_axis
from vkengine.kernels.signal.fourier import Transform
from vkengine.ops.manipulation import moveaxis, unstack
from vkengine.ops.nn.sliding import check_float


def dft(
    x: Array,
    points: int | None = None,
    axis: int = -2,
    *,
    inverse: bool = False,
    onesided: bool = False,
) -> Array:
    """The discrete Fourier transform along an axis, which is cut or padded to `points`.

    A `onesided` spectrum lacks the half that a real signal makes redundant.
    """
    axis = as_axis(axis, x.ndim)
    if axis == x.ndim - 1:
        raise InputError("the last axis holds real and imaginary parts; it cannot be transformed.")
    if points is None:
        points = 2 * (x.shape[axis] - 1) if inverse and onesided else x.shape[axis]
    return _interleaved(x, axis, Transform(points, bool(inverse), bool(onesided), bool(inverse)))


def stft(
    signal: Array, length: int, step: int, window: Array | None = None, *, onesided: bool = True
) -> Array:
    """The short-time spectra of a (batch, samples, parts) signal, as (batch, frames, bins, 2)."""
    if step < 1 or not 1 <= length <= signal.shape[1]:
        raise InputError(
            f"{signal.shape[1]} samples have no frames of {length} in steps of {step}."
        )
    with full_precision():
        frames = apply(Frames(1, length, step), signal)
        frames = frames if window is None else frames * window
        return _interleaved(frames.mT, 2, Transform(length, onesided=bool(onesided)))


def _interleaved(x: Array, axis: int, transform: Transform) -> Array:
    if x.dtype != dtypes.FLOAT64:
        check_float(x, "the Fourier transform")
    if x.shape[-1] not in (1, 2) or x.shape[axis] < 1 or transform.points < 1:
        raise InputError(f"a signal of shape {x.shape} has no {transform.points}-point transform.")
    with full_precision():
        parts, primitive = unstack(x, axis=-1), Fourier(transform, axis)
        shape = primitive.part_count, *primitive.part_shape(parts[0].shape)
        return moveaxis(apply(primitive, *parts).reshape(shape), 0, -1)


def transformed(parts: Sequence[Array], axis: int, transform: Transform) -> list[Array]:
    """The parts of the transform of a real part and perhaps an imaginary one."""
    primitive = Fourier(transform, axis)
    y, rows = apply(primitive, *parts), primitive.part_shape(parts[0].shape)[0]
    return [view(Slice(0, number * rows, rows), y) for number in range(primitive.part_count)]


def cosine_window(size: int, weights: Sequence[float], periodic: bool) -> NDArray[np.float64]:
    """A sum of the first harmonics, such as the windows of Hann, Hamming and Blackman."""
    angles = np.linspace(0, 2 * np.pi, size, endpoint=not periodic)
    return np.asarray(np.cos(np.outer(angles, range(len(weights)))) @ weights)


def mel_filters(
    bands: int, points: int, sample_rate: int, lowest_hertz: float, highest_hertz: float
) -> NDArray[np.float64]:
    """A (bins, bands) table of triangles on whole bins, evenly spaced on the mel scale."""
    low, high = np.log1p(np.array([lowest_hertz, highest_hertz]) / 700)
    hertz = 700 * np.expm1(np.linspace(low, high, bands + 2, endpoint=False))
    corners = (points + 1) * hertz // sample_rate
    left, centre, right = corners[:-2], corners[1:-1], corners[2:]
    offsets = np.arange(points // 2 + 1)[:, None] - centre
    widths = np.maximum(np.where(offsets < 0, centre - left, right - centre), 1)
    return np.asarray(np.maximum(1 - abs(offsets) / widths, 0))

"""Fourier transforms, and the windows and mel filters that go with them."""

from collections.abc import Sequence
from math import prod

import numpy as np

from vkengine.array.dispatch import apply
from vkengine.array.tracing import full_precision
from vkengine.compiler.primitives.signal import Fourier, Frames
from vkengine.core.errors import InputError
from vkengine.core.shapes import as_axis
from vkengine.kernels.signal.fourier import Transform
from vkengine.onnx.converters.registry import converts
from vkengine.onnx.messages import protos
from vkengine.onnx.tracing.values import HostTensor
from vkengine.onnx.types import dtype_of
from vkengine.ops import Array, expand_dims, moveaxis
from vkengine.ops.nn.sliding import check_float

# ONNX has no atan2, so models take a phase as atan(imaginary / real), and count on rounding errors
# to keep both from zero. Here sums can cancel exactly. This is too small to change any other value.
_NUDGE = 2.0**-100


def _transformed(x: Array, transform: Transform) -> Array:
    """Along the last axis but one."""
    check_float(x, "the Fourier transform")
    *batch, length, parts = x.shape
    if parts not in (1, 2) or length < 1 or transform.points < 1:
        raise InputError(f"a signal of shape {x.shape} has no {transform.points}-point transform.")
    with full_precision():
        y = apply(Fourier(transform), x.reshape(prod(batch), length, parts))
        return y.reshape(*batch, *y.shape[1:])


@converts("DFT", since=20)
def _dft(
    x: Array,
    dft_length: int | None = None,
    axis: int = -2,
    *,
    inverse: bool = False,
    onesided: bool = False,
) -> Array:
    axis = as_axis(axis, x.ndim)
    if axis == x.ndim - 1:
        raise InputError("the last axis holds real and imaginary parts; it cannot be transformed.")
    if dft_length is None:
        dft_length = 2 * (x.shape[axis] - 1) if inverse and onesided else x.shape[axis]
    transform = Transform(dft_length, bool(inverse), bool(onesided))
    return moveaxis(_transformed(moveaxis(x, axis, -2), transform), -2, axis)


@converts("DFT", since=17)
def _(
    x: Array,
    dft_length: int | None = None,
    *,
    axis: int = 1,
    inverse: bool = False,
    onesided: bool = False,
) -> Array:
    return _dft(x, dft_length, axis, inverse=inverse, onesided=onesided)


@converts("STFT", since=17)
def _(
    signal: Array,
    frame_step: int,
    window: Array | None = None,
    frame_length: int | None = None,
    *,
    onesided: bool = True,
) -> Array:
    if signal.ndim == 2:  # Exporters leave out the axis of parts, and onnxruntime accepts that.
        signal = expand_dims(signal, -1)
    if frame_length is None:
        frame_length = signal.shape[1] if window is None else window.shape[0]
    if frame_step < 1 or not 1 <= frame_length <= signal.shape[1]:
        raise InputError(
            f"{signal.shape[1]} samples have no frames of {frame_length} in steps of {frame_step}."
        )
    with full_precision():
        frames = apply(Frames(1, frame_length, frame_step), signal)
        frames = frames if window is None else frames * window
        return _transformed(frames.mT, Transform(frame_length, onesided=bool(onesided))) + _NUDGE


def _cosine_window(size: int, periodic: bool, dtype: int, weights: Sequence[float]) -> HostTensor:
    angles = np.linspace(0, 2 * np.pi, int(size), endpoint=not periodic)
    values = np.cos(np.outer(angles, range(len(weights)))) @ weights
    return HostTensor(values.astype(dtype_of(dtype)))


@converts("HannWindow", since=17)
def _(
    size: int, *, output_datatype: int = protos.TensorProto.FLOAT, periodic: bool = True
) -> HostTensor:
    return _cosine_window(size, periodic, output_datatype, [0.5, -0.5])


@converts("HammingWindow", since=17)
def _(
    size: int, *, output_datatype: int = protos.TensorProto.FLOAT, periodic: bool = True
) -> HostTensor:
    return _cosine_window(size, periodic, output_datatype, [25 / 46, -21 / 46])


@converts("HammingWindow", since=29)
def _(
    size: int,
    *,
    alpha: float = 0.54,
    beta: float = 0.46,
    output_datatype: int = protos.TensorProto.FLOAT,
    periodic: bool = True,
) -> HostTensor:
    return _cosine_window(size, periodic, output_datatype, [alpha, -beta])


@converts("BlackmanWindow", since=17)
def _(
    size: int, *, output_datatype: int = protos.TensorProto.FLOAT, periodic: bool = True
) -> HostTensor:
    return _cosine_window(size, periodic, output_datatype, [0.42, -0.5, 0.08])


@converts("MelWeightMatrix", since=17)
def _(
    bands: int,
    dft_length: int,
    sample_rate: int,
    lowest_hertz: float,
    highest_hertz: float,
    *,
    output_datatype: int = protos.TensorProto.FLOAT,
) -> HostTensor:
    """Triangles with corners on whole bins, evenly spaced on the mel scale."""
    low, high = np.log1p(np.array([float(lowest_hertz), float(highest_hertz)]) / 700)
    hertz = 700 * np.expm1(np.linspace(low, high, int(bands) + 2, endpoint=False))
    corners = (int(dft_length) + 1) * hertz // int(sample_rate)
    left, centre, right = corners[:-2], corners[1:-1], corners[2:]
    offsets = np.arange(int(dft_length) // 2 + 1)[:, None] - centre
    widths = np.maximum(np.where(offsets < 0, centre - left, right - centre), 1)
    return HostTensor(np.maximum(1 - abs(offsets) / widths, 0).astype(dtype_of(output_datatype)))

"""Fourier transforms, and the windows and mel filters that go with them."""

from collections.abc import Sequence

from vkengine.array.tracing import full_precision
from vkengine.onnx.converters.registry import converts
from vkengine.onnx.messages import protos
from vkengine.onnx.tracing.values import HostTensor
from vkengine.onnx.types import dtype_of
from vkengine.ops import Array, expand_dims, fft

# ONNX has no atan2, so models take a phase as atan(imaginary / real), and count on rounding errors
# to keep both from zero. Here sums can cancel exactly. This is too small to change any other value.
_NUDGE = 2.0**-100


@converts("DFT", since=20)
def _(
    x: Array,
    dft_length: int | None = None,
    axis: int = -2,
    *,
    inverse: bool = False,
    onesided: bool = False,
) -> Array:
    return fft.dft(x, dft_length, axis, inverse=inverse, onesided=onesided)


@converts("DFT", since=17)
def _(
    x: Array,
    dft_length: int | None = None,
    *,
    axis: int = 1,
    inverse: bool = False,
    onesided: bool = False,
) -> Array:
    return fft.dft(x, dft_length, axis, inverse=inverse, onesided=onesided)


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
    with full_precision():
        return fft.stft(signal, frame_length, frame_step, window, onesided=onesided) + _NUDGE


def _cosine_window(size: int, periodic: bool, dtype: int, weights: Sequence[float]) -> HostTensor:
    return HostTensor(fft.cosine_window(int(size), weights, periodic).astype(dtype_of(dtype)))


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
    hertz = float(lowest_hertz), float(highest_hertz)
    filters = fft.mel_filters(int(bands), int(dft_length), int(sample_rate), *hertz)
    return HostTensor(filters.astype(dtype_of(output_datatype)))

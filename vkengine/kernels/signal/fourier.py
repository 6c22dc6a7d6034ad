"""The discrete Fourier transform of any length, in O(n log n).

A signal is a list of its real part and, if it has one, its imaginary part. Each is a tensor of
(outer, points, inner). The shader only transforms forwards; conjugates on both sides invert it.
"""

from collections.abc import Sequence
from math import isqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vkengine.core.dtypes import DType
from vkengine.core.integers import ceil_div
from vkengine.kernels.common.binding_splits import split_to_fit
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.common.real import shader_for
from vkengine.kernels.signal import fourier_plan
from vkengine.kernels.signal.fourier_plan import RADICES, STAGES, Pass
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch

Signal = Sequence[Tensor]

_MOST_TWIDDLES = 1 << 15  # in one table, which should stay in the cache


class Transform(NamedTuple):
    points: int  # the input is cut, or padded with zeros, to this length
    inverse: bool = False
    onesided: bool = False  # the spectrum lacks the half that a real signal makes redundant
    power: float = 0  # of the length, by which the result is divided


class _End(NamedTuple):
    """The signal that a series of passes reads or writes, and what is done to it on the way."""

    parts: Signal
    conjugates: bool = False
    factors: NDArray[Any] | None = None  # one for each point
    is_hermitian: bool = False  # whether it is the spectrum of a real signal
    scale: float = 1


def fourier(builder: KernelBuilder, transform: Transform, x: Signal, y: Signal) -> None:
    """Transform along the middle axis, into dense float32 or float64 parts."""
    points, inverse = int(transform.points), transform.inverse
    if x[0].shape[1] > points:
        x = [part.slice(1, 0, points) for part in x]
    source = _End(x, inverse, is_hermitian=inverse and transform.onesided)
    target = _End(y, inverse, None, len(x) == 1 and len(y) == 2, points**-transform.power)
    if fourier_plan.is_smooth(points):
        _passes(builder, source, target, points, points)
        return
    # Bluestein: 2jk = j² + k² - (k - j)², so between two chirps the transform is a convolution.
    padded = fourier_plan.padded_length(2 * points - 1)
    chirp = _on_circle(np.arange(points, dtype=np.int64) ** 2 % (2 * points), 2 * points)
    taps = np.concatenate([chirp, np.zeros(padded - 2 * points + 1), chirp[:0:-1]]).conj()
    chirp, response = np.pad(chirp, (0, padded - points)), np.fft.fft(taps) / padded
    spectrum = _scratch(builder, y[0], padded)
    _passes(builder, source._replace(factors=chirp), _End(spectrum, True, response), padded, points)
    target = target._replace(conjugates=not inverse, factors=chirp.conj())
    _passes(builder, _End(spectrum), target, padded, points)


def _scratch(builder: KernelBuilder, like: Tensor, points: int) -> Signal:
    return [builder.empty((like.shape[0], points, like.shape[2]), like.dtype) for _ in range(2)]


def _passes(
    builder: KernelBuilder, source: _End, target: _End, points: int, signal_points: int
) -> None:
    """A transform of `points`, which is more than `signal_points` in Bluestein's algorithm."""
    like = target.parts[0]
    room = builder.info.limits.shared_bytes // (2 * like.dtype.itemsize)
    done = 1
    for plan in fourier_plan.passes(points, bool(like.shape[2] > 1), room):
        joined = done * plan.length
        result = target if joined == points else _End(_scratch(builder, like, points))
        _emit(builder, plan, source, result, points, done, signal_points)
        source, done = _End(result.parts), joined


def _emit(
    builder: KernelBuilder,
    plan: Pass,
    source: _End,
    target: _End,
    points: int,
    done: int,
    signal_points: int,
) -> None:
    dtype, spacing = target.parts[0].dtype, points // plan.length
    factors = {"table": _stage_table(plan, source, target), "after": target.factors}
    period = _period(plan.length, done) if done > 1 else spacing
    if done == 1:
        factors["before"] = source.factors
    else:
        factors["before"] = _twiddles(plan.length, done, range(period))
        if period < done:
            factors["coarse"] = _twiddles(plan.length, done, range(0, done, period))
    tables = {
        name: _table(builder, values, dtype)
        for name, values in factors.items()
        if values is not None
    }
    majors, minors = zip(
        *[RADICES[r] for r in (*plan.radices, *[1] * STAGES)[:STAGES]], strict=True
    )
    is_strided = bool(target.parts[0].shape[2] > 1)
    constants = {
        "THREADS": plan.threads,
        "LINES": plan.lines,
        "LINE_PITCH": plan.line_pitch,
        "HELD": plan.held,
        "MAJOR": majors,
        "MINOR": minors,
        "LOADS_ACROSS": is_strided or spacing > 1,
        "STORES_ACROSS": is_strided or done > 1,
        "PADS": bool(source.parts[0].shape[1] < points),
        "IS_DENSE": not is_strided
        and spacing == 1
        and all(x.strides[1] == 1 for x in source.parts),
        "MIRRORS": source.is_hermitian,
        "OF_REALS": target.is_hermitian,
    }
    names = [*("x_real", "x_imag")[: len(source.parts)], *("y_real", "y_imag")[: len(target.parts)]]
    cuts = [[axis] * len(names) for axis in (0, 2)]
    for pieces in split_to_fit(builder, [*source.parts, *target.parts], cuts):
        tensors = dict(zip(names, pieces, strict=True))
        x, y = tensors["x_real"], tensors["y_real"]
        lines = y.shape[0] * spacing * y.shape[2]
        params = {
            "lines": lines,
            "inner": y.shape[2],
            "spacing": spacing,
            "done": done,
            "period": period,
            "periods": ceil_div(done, period),
            "signal_points": signal_points,
            "x_points": x.shape[1],
            "y_points": y.shape[1],
            "real_strides": x.strides,
            "imag_strides": tensors.get("x_imag", x).strides,
            "y_strides": y.strides,
        }
        shader, groups = shader_for(builder, "fourier", dtype), ceil_div(lines, plan.lines)
        flops = lines * 5 * plan.length * plan.length.bit_length()
        builder.emit(Dispatch(shader, groups, tensors | tables, constants, params, flops))


def _stage_table(plan: Pass, source: _End, target: _End) -> NDArray[Any]:
    """The shader's `table`."""
    entries = [
        np.array([end.scale * (1 - 1j if end.conjugates else 1 + 1j) for end in (source, target)])
    ]
    joined = 1
    for radix in plan.radices:
        entries += _on_circle(np.arange(radix), radix), _twiddles(radix, joined, range(joined))
        joined *= radix
    return np.concatenate(entries)


def _period(radix: int, joined: int) -> int:
    """How many columns of twiddle factors to keep. Too many are split into fine and coarse ones."""
    if radix * joined <= _MOST_TWIDDLES:
        return joined
    return next(n for n in range(isqrt(joined), joined + 1) if joined % n == 0)


def _twiddles(radix: int, joined: int, columns: range) -> NDArray[Any]:
    return _on_circle(np.outer(np.arange(radix), columns).ravel(), radix * joined)


def _on_circle(steps: NDArray[Any], per_turn: int) -> NDArray[Any]:
    """Roots of unity, for a table: the sines of GPUs are only good to about eleven bits."""
    roots = np.exp(steps * (-2j * np.pi / per_turn))
    # Quarter turns are exact, so that sums of small integers are too.
    roots.real[4 * steps % (2 * per_turn) == per_turn] = 0
    roots.imag[2 * steps % per_turn == 0] = 0
    return np.asarray(roots)


def _table(builder: KernelBuilder, values: NDArray[Any], dtype: DType) -> Tensor:
    return builder.table(np.stack([values.real, values.imag], axis=-1).astype(dtype))

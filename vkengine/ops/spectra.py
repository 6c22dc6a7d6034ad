"""Fast Fourier transforms of real and complex arrays, with NumPy's names and arguments."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

from numpy.typing import DTypeLike

from vkengine.array.array import Array, ArrayLike
from vkengine.array.complex import ComplexArray, parts
from vkengine.array.conversion import asarray, host_array
from vkengine.array.tracing import full_precision
from vkengine.core import dtypes
from vkengine.core.errors import InputError, InputTypeError
from vkengine.core.shapes import as_axes, as_axis, as_shape
from vkengine.kernels.signal.fourier import Transform
from vkengine.ops.elementwise import conj
from vkengine.ops.fft import transformed
from vkengine.ops.indexing import arange
from vkengine.ops.manipulation import roll
from vkengine.ops.reductions import Axes, at_least_float32
from vkengine.runtime.engine import Device

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifft2", "ifftn", "ifftshift",
    "ihfft", "irfft", "irfft2", "irfftn", "rfft", "rfft2", "rfftfreq", "rfftn",
]  # fmt: skip

Scaling: TypeAlias = Literal["backward", "ortho", "forward"] | None
Lengths: TypeAlias = Sequence[int] | None

# The power of the length by which each `norm` divides a forward transform.
_POWERS: dict[Scaling, float] = {None: 0, "backward": 0, "ortho": 0.5, "forward": 1}


def fft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: Scaling = None) -> Array:
    """The discrete Fourier transform along an axis, which is first cut or padded to `n`.

    Any length takes O(n log n). The result is complex128 for float64 and complex128, and otherwise
    complex64. `norm` says which direction divides by `n`: "backward", the default, or "forward";
    with "ortho", both divide by its root.

    >>> vke.fft.fft([1, 2, 3, 4]).tolist()
    [(10+0j), (-2+2j), (-2+0j), (-2-2j)]
    """
    return _along(x, n, axis, norm, inverse=False)


def ifft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: Scaling = None) -> Array:
    """The inverse of `fft`, with the same arguments.

    >>> vke.fft.ifft([10, -2 + 2j, -2, -2 - 2j]).real.tolist()
    [1.0, 2.0, 3.0, 4.0]
    """
    return _along(x, n, axis, norm, inverse=True)


def rfft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: Scaling = None) -> Array:
    """The first `n // 2 + 1` elements of `fft` of real numbers. The rest would be conjugates.

    >>> vke.fft.rfft([1, 2, 3, 4]).tolist()
    [(10+0j), (-2+2j), (-2+0j)]
    """
    return _along(x, n, axis, norm, inverse=False, onesided=True)


def irfft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: Scaling = None) -> Array:
    """The inverse of `rfft`: `n` real numbers. By default `n` is taken to be even.

    >>> vke.fft.irfft([10, -2 + 2j, -2]).tolist()
    [1.0, 2.0, 3.0, 4.0]
    """
    return _along(x, n, axis, norm, inverse=True, onesided=True)


def hfft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: Scaling = None) -> Array:
    """The real `fft`, of length `n`, of a Hermitian signal whose first half is `x`.

    >>> vke.fft.hfft([1, 2j, 3]).tolist()
    [4.0, 2.0, 4.0, -6.0]
    """
    return irfft(conj(x), n, axis, _opposite(norm))


def ihfft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: Scaling = None) -> Array:
    """The inverse of `hfft`: the first half of `ifft` of real numbers.

    >>> vke.fft.ihfft([4, 2, 4, -6]).imag[1].item()
    2.0
    """
    return conj(rfft(x, n, axis, _opposite(norm)))


def fftn(x: ArrayLike, /, s: Lengths = None, axes: Axes = None, norm: Scaling = None) -> Array:
    """`fft` along several axes, which are cut or padded to the lengths `s`; -1 keeps one as it is.

    By default the axes are the last `len(s)`, or all.

    >>> vke.fft.fftn([[1, 2], [3, 4]]).real.tolist()
    [[10.0, -2.0], [-4.0, 0.0]]
    """
    return _along_each(x, _lengths_by_axis(x, s, axes), norm, inverse=False)


def ifftn(x: ArrayLike, /, s: Lengths = None, axes: Axes = None, norm: Scaling = None) -> Array:
    """The inverse of `fftn`, with the same arguments.

    >>> vke.fft.ifftn([[10, -2], [-4, 0]]).real.tolist()
    [[1.0, 2.0], [3.0, 4.0]]
    """
    return _along_each(x, _lengths_by_axis(x, s, axes), norm, inverse=True)


def rfftn(x: ArrayLike, /, s: Lengths = None, axes: Axes = None, norm: Scaling = None) -> Array:
    """`fftn` of real numbers, with the last of the axes halved as by `rfft`.

    >>> vke.fft.rfftn(vke.ones((6, 6))).shape
    (6, 4)
    """
    *others, (n, axis) = _lengths_by_axis(x, s, axes)
    return _along_each(rfft(x, n, axis, norm), others, norm, inverse=False)


def irfftn(x: ArrayLike, /, s: Lengths = None, axes: Axes = None, norm: Scaling = None) -> Array:
    """The inverse of `rfftn`. `s` gives the lengths of the result.

    >>> vke.fft.irfftn(vke.ones((6, 4)), s=(6, 7)).shape
    (6, 7)
    """
    *others, (n, axis) = _lengths_by_axis(x, s, axes)
    return irfft(_along_each(x, others, norm, inverse=True), n, axis, norm)


def fft2(x: ArrayLike, /, s: Lengths = None, axes: Axes = (-2, -1), norm: Scaling = None) -> Array:
    """`fftn`, by default of the last two axes.

    >>> vke.fft.fft2([[[1, 2], [3, 4]]]).real.tolist()
    [[[10.0, -2.0], [-4.0, 0.0]]]
    """
    return fftn(x, s, axes, norm)


def ifft2(x: ArrayLike, /, s: Lengths = None, axes: Axes = (-2, -1), norm: Scaling = None) -> Array:
    """`ifftn`, by default of the last two axes.

    >>> vke.fft.ifft2([[[10, -2], [-4, 0]]]).real.tolist()
    [[[1.0, 2.0], [3.0, 4.0]]]
    """
    return ifftn(x, s, axes, norm)


def rfft2(x: ArrayLike, /, s: Lengths = None, axes: Axes = (-2, -1), norm: Scaling = None) -> Array:
    """`rfftn`, by default of the last two axes.

    >>> vke.fft.rfft2(vke.ones((3, 6, 6))).shape
    (3, 6, 4)
    """
    return rfftn(x, s, axes, norm)


def irfft2(
    x: ArrayLike, /, s: Lengths = None, axes: Axes = (-2, -1), norm: Scaling = None
) -> Array:
    """`irfftn`, by default of the last two axes.

    >>> vke.fft.irfft2(vke.ones((3, 6, 4))).shape
    (3, 6, 6)
    """
    return irfftn(x, s, axes, norm)


def fftfreq(
    n: int, /, d: float = 1.0, *, dtype: DTypeLike | None = None, device: Device | None = None
) -> Array:
    """The frequency of each element of `fft` of `n` samples that lie `d` apart. By default float32.

    >>> vke.fft.fftfreq(4).tolist()
    [0.0, 0.25, -0.5, -0.25]
    """
    return _frequencies(ifftshift(arange(-(n // 2), (n + 1) // 2, device=device)), n, d, dtype)


def rfftfreq(
    n: int, /, d: float = 1.0, *, dtype: DTypeLike | None = None, device: Device | None = None
) -> Array:
    """The frequency of each element of `rfft`, with the arguments of `fftfreq`.

    >>> vke.fft.rfftfreq(4, d=0.5).tolist()
    [0.0, 0.5, 1.0]
    """
    return _frequencies(arange(n // 2 + 1, device=device), n, d, dtype)


def fftshift(x: ArrayLike, /, axes: Axes = None) -> Array:
    """A spectrum rolled along some axes, by default all, so that frequency 0 is in the middle.

    >>> vke.fft.fftshift([0, 1, 2, -2, -1]).tolist()
    [-2, -1, 0, 1, 2]
    """
    return _rolled(asarray(x), axes, 1)


def ifftshift(x: ArrayLike, /, axes: Axes = None) -> Array:
    """The inverse of `fftshift`. They differ for odd lengths.

    >>> vke.fft.ifftshift([-2, -1, 0, 1, 2]).tolist()
    [0, 1, 2, -2, -1]
    """
    return _rolled(asarray(x), axes, -1)


def _along(
    obj: ArrayLike, n: int | None, axis: int, norm: Scaling, inverse: bool, onesided: bool = False
) -> Array:
    power, x = _power(norm), asarray(obj)
    x = x if x.dtype.itemsize >= 4 and x.dtype.kind in "fc" else at_least_float32(x)
    axis, is_complex, gives_reals = as_axis(axis, x.ndim), x.dtype.kind == "c", inverse and onesided
    if is_complex and onesided and not inverse:
        raise InputTypeError(f"rfft and ihfft take real numbers, not {x.dtype}; use fft.")
    natural = 2 * (x.shape[axis] - 1) if gives_reals else x.shape[axis]
    (points,) = as_shape([natural if n is None else n])
    if points < 1:
        raise InputError(f"axis {axis} of shape {x.shape} has no transform of {points} points.")
    if not x.shape[axis]:
        x = x.sum(axis, keepdims=True)  # one zero, to be padded
    transform = Transform(points, inverse, onesided, 1 - power if inverse else power)
    with full_precision():
        y = transformed(parts(x) if is_complex else [x], axis, transform)
    return y[0] if gives_reals else ComplexArray(y[0], y[1])


def _power(norm: Scaling) -> float:
    if norm not in _POWERS:
        raise InputError(f"norm must be 'backward', 'ortho' or 'forward', not {norm!r}.")
    return _POWERS[norm]


def _opposite(norm: Scaling) -> Scaling:
    return next(name for name, power in _POWERS.items() if power == 1 - _power(norm))


def _lengths_by_axis(obj: ArrayLike, s: Lengths, axes: Axes) -> list[tuple[int | None, int]]:
    shape = obj.shape if isinstance(obj, Array) else host_array(obj, allows_complex=True).shape
    listed = as_axes(range(-len(s), 0) if axes is None and s is not None else axes, len(shape))
    if not listed or (s is not None and len(s) != len(listed)):
        raise InputError(f"a transform needs axes, and one length for each, not {listed} and {s}.")
    if s is None:
        return [(None, axis) for axis in listed]
    return [(shape[axis] if n == -1 else n, axis) for n, axis in zip(s, listed, strict=True)]


def _along_each(
    x: ArrayLike, lengths: Sequence[tuple[int | None, int]], norm: Scaling, inverse: bool
) -> Array:
    for n, axis in reversed(lengths):
        x = _along(x, n, axis, norm, inverse)
    return asarray(x)


def _frequencies(cycles: Array, n: int, spacing: float, dtype: DTypeLike | None) -> Array:
    wanted = dtypes.as_dtype(float if dtype is None else dtype)
    if as_shape([n])[0] < 1 or not dtypes.is_float(wanted):
        raise InputError(f"frequencies need a positive n and a float dtype, not {n} and {wanted}.")
    exact = asarray(cycles, dtypes.promote([wanted, dtypes.FLOAT32]))
    return asarray(exact / (n * spacing), wanted)


def _rolled(x: Array, axes: Axes, direction: int) -> Array:
    listed = as_axes(axes, x.ndim)
    return roll(x, [direction * (x.shape[axis] // 2) for axis in listed], listed)

"""Seeded random numbers, made on the GPU.

A generator is a seed and a count of its draws, both on the host. A compiled function asks for them
on every run and passes them in as data, so it gets the numbers that the plain function would.
"""

import math
import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import DTypeLike

from vkengine.array import dispatch
from vkengine.array.array import Array, ArrayLike
from vkengine.array.conversion import asarray
from vkengine.compiler.ir import Node
from vkengine.compiler.primitives.sequences import Random
from vkengine.compiler.trace import Trace, current
from vkengine.core import dtypes
from vkengine.core.dtypes import DType
from vkengine.core.errors import InputError, InputTypeError
from vkengine.core.layout import Shape
from vkengine.core.shapes import as_axis, as_shape, broadcast_shapes
from vkengine.core.symbolic import is_number
from vkengine.ops.elementwise import floor, log1p
from vkengine.ops.formulas import operands
from vkengine.ops.indexing import arange, take
from vkengine.ops.manipulation import broadcast_to, reshape
from vkengine.ops.scans import cumulative_sum
from vkengine.ops.sorting import argsort, searchsorted
from vkengine.runtime.engine import Device

__all__ = [
    "Generator", "choice", "default_rng", "integers", "normal", "permutation", "seed", "uniform",
]  # fmt: skip

Size: TypeAlias = int | Sequence[int] | None

_PROBABILITY_STEPS = 2.0**44
_SUM_TOLERANCE = 1e-3  # for probabilities that were rounded to float16


@dataclass
class _TracedDraws:
    """What one trace draws from a generator."""

    state: Node | None = None
    count: int = 0


class Generator:
    """A stream of random arrays. The same seed gives the same stream on every device.

    The algorithm is Philox 4x32-10, so the numbers are not NumPy's. The functions of
    `vkengine.random` are the methods of one shared generator. A compiled function draws anew on
    every call.

    >>> first, second = vke.random.Generator(7), vke.random.Generator(7)
    >>> first.uniform(size=3).tolist() == second.uniform(size=3).tolist()
    True
    """

    def __init__(self, seed: int | None = None) -> None:
        self._lock = threading.Lock()
        self._traced: WeakKeyDictionary[Trace, _TracedDraws] = WeakKeyDictionary()
        self._seed = self._draws = 0
        self.seed(seed)

    def seed(self, seed: int | None = None) -> None:
        """Start again from a seed, an integer from 0 up to 2**64. None picks a fresh one.

        >>> rng = vke.random.default_rng(7)
        >>> before = rng.uniform(size=3).tolist()
        >>> rng.seed(7)
        >>> rng.uniform(size=3).tolist() == before
        True
        """
        if seed is not None and not (isinstance(seed, int | np.integer) and 0 <= seed < 2**64):
            raise InputError(f"a seed is None or an integer from 0 up to 2**64, not {seed!r}.")
        start = int.from_bytes(os.urandom(8), "little") if seed is None else int(seed)
        with self._lock:
            self._seed, self._draws = start, 0
        if (trace := current.trace) is not None and seed is not None:
            # A function that sets its own seed draws the same numbers on every call.
            state = dispatch.traced(trace, self._reserve(0, trace.device))
            self._traced[trace] = _TracedDraws(state.node)

    def uniform(
        self,
        low: ArrayLike = 0.0,
        high: ArrayLike = 1.0,
        size: Size = None,
        *,
        dtype: DTypeLike = float,
        device: Device | None = None,
    ) -> Array:
        """Floats spread evenly from `low` up to `high`. Both may be arrays, which broadcast.

        `size` is the result's shape, by default that of the bounds. Numbers are drawn as float32,
        whatever `dtype` they are returned in.

        >>> x = vke.random.uniform(2, 3, size=100)
        >>> bool(((x >= 2) & (x <= 3)).all()), x.dtype
        (True, dtype('float32'))
        """
        wanted, (start, stop) = _float_dtype(dtype), operands(low, high)
        unit = self._floats(False, size, [start, stop], device)
        if dtypes.is_half(wanted):  # Rounding to nearest could reach 1.
            step = float(dtypes.float_limits(wanted).epsneg)
            unit = floor(unit / step) * step
        return _scaled(unit, start, stop - start, wanted)

    def normal(
        self,
        loc: ArrayLike = 0.0,
        scale: ArrayLike = 1.0,
        size: Size = None,
        *,
        dtype: DTypeLike = float,
        device: Device | None = None,
    ) -> Array:
        """Normal floats. The mean and the standard deviation may be arrays, which broadcast.

        `loc` is the mean and `scale` the standard deviation. `size` and `dtype` are as for
        `uniform`. The last bits may differ between devices.

        >>> x = vke.random.default_rng(0).normal(10, 2, size=1000)
        >>> round(x.mean().item()), round(x.std().item())
        (10, 2)
        """
        wanted, (mean, deviation) = _float_dtype(dtype), operands(loc, scale)
        return _scaled(self._floats(True, size, [mean, deviation], device), mean, deviation, wanted)

    def integers(
        self,
        low: int,
        high: int | None = None,
        size: Size = None,
        *,
        dtype: DTypeLike = dtypes.INT64,
        device: Device | None = None,
    ) -> Array:
        """Integers from `low` up to, but without, `high`; with one bound, from 0.

        `size` is the result's shape. The bounds are Python integers that `dtype` must cover.

        >>> vke.random.default_rng(0).integers(1, 7, size=5).tolist()
        [4, 1, 2, 3, 6]
        """
        wanted = dtypes.as_dtype(dtype)
        low, high = as_shape([0, low] if high is None else [low, high])
        if wanted.kind not in "iu":
            raise InputTypeError(f"integers makes integers, not {wanted}.")
        if not np.iinfo(wanted).min <= low < high <= np.iinfo(wanted).max + 1:
            raise InputError(f"cannot draw {wanted} from {low} up to {high}.")
        return self._draw(_as_size(size), wanted, device, low=low, high=high)

    def permutation(self, x: ArrayLike, axis: int = 0, *, device: Device | None = None) -> Array:
        """A copy of `x` with its slices along an axis in random order. An integer means `arange`.

        >>> sorted(vke.random.permutation(4).tolist())
        [0, 1, 2, 3]
        """
        population = _population(x, device)
        count = population.shape[as_axis(axis, population.ndim)]
        return take(population, argsort(self._keys(count, population.device)), axis)

    def choice(
        self,
        a: ArrayLike,
        size: Size = None,
        replace: bool = True,
        p: ArrayLike | None = None,
        axis: int = 0,
        *,
        device: Device | None = None,
    ) -> Array:
        """Random slices of `a` along an axis, whose place `size` takes. An integer means `arange`.

        Without `replace`, none is drawn twice. `p` holds their probabilities, which must sum to 1.
        Checking that would take a wait if `p` is an Array, so it is then only divided by its sum.

        >>> vke.random.choice([10, 20, 30], size=2, p=[0, 1, 0]).tolist()
        [20, 20]
        """
        if device is None and isinstance(p, Array):
            device = p.device
        population, shape = _population(a, device), _as_size(size)
        count, device = population.shape[as_axis(axis, population.ndim)], population.device
        draws = math.prod(shape)
        if draws > count and (count == 0 or not replace):
            raise InputError(f"choice: cannot draw {draws} of {count} elements.")
        if p is None and replace:
            picks = self._keys(draws, device) % count
        elif p is None:
            picks = argsort(self._keys(count, device))[:draws]
        elif replace:
            # In integers, running sums are exact: an element of probability 0 gets no share.
            shares = _probabilities(p, count, 1, device) * _PROBABILITY_STEPS
            ends = cumulative_sum(asarray(shares, dtypes.INT64))
            picks = searchsorted(ends, self._keys(draws, device) % ends[-1], "right")
        else:
            # Each element arrives after an exponential wait, at its probability as the rate.
            waits = -log1p(-self.uniform(size=count, device=device))
            picks = argsort(waits / _probabilities(p, count, draws, device))[:draws]
        return take(population, reshape(picks, shape), axis)

    def _keys(self, count: int, device: Device) -> Array:
        """So wide that ties, and the bias of a remainder, are negligible."""
        return self.integers(2**63, size=count, device=device)

    def _floats(self, normal: bool, size: Size, bounds: list[Any], device: Device | None) -> Array:
        arrays = [bound for bound in bounds if isinstance(bound, Array)]
        shape = broadcast_shapes([array.shape for array in arrays], "random")
        if size is not None:
            shape = _as_size(size)
            for array in arrays:
                broadcast_to(array, shape)
        device = device or next((array.device for array in arrays), None)
        return self._draw(shape, dtypes.FLOAT32, device, normal=normal)

    def _draw(self, shape: Shape, dtype: DType, device: Device | None, **options: Any) -> Array:
        trace = current.trace
        state, skipped = (self._reserve(1, device), 0) if trace is None else self._within(trace)
        draw = Random(math.prod(shape), dtype, skipped, **options)
        return reshape(dispatch.apply(draw, state), shape)

    def _within(self, trace: Trace) -> tuple[Array, int]:
        """The state that each run of a trace starts from, and how many draws came before."""
        draws, device = self._traced.setdefault(trace, _TracedDraws()), trace.device
        if draws.state is None:
            # While tracing, the count is still 0: the first run sees the same numbers.
            (state,) = dispatch.on_host(lambda: [self._reserve(draws.count, device)])
            draws.state = dispatch.traced(trace, state).node
        draws.count += 1
        return dispatch.from_node(trace, draws.state), draws.count - 1

    def _reserve(self, draws: int, device: Device | None) -> Array:
        with self._lock:
            state = np.array([self._seed, self._draws], np.uint64)
            self._draws += draws
        return asarray(state, device=device)


def default_rng(seed: int | None = None) -> Generator:
    """A new `Generator`. The seed is an integer from 0 up to 2**64, and None picks a fresh one.

    >>> vke.random.default_rng(0).normal(size=(2, 3)).shape
    (2, 3)
    """
    return Generator(seed)


def _population(x: Any, device: Device | None) -> Array:
    if not is_number(x):
        return asarray(x, device=device)
    return arange(_as_size(x)[0], device=device)


def _probabilities(p: ArrayLike, count: int, fewest_possible: int, device: Device) -> Array:
    if np.shape(p) != (count,):
        raise InputError(f"choice: p has shape {np.shape(p)}, for {count} elements.")
    if not isinstance(p, Array):
        given = np.asarray(p, np.float64)
        if not (np.all(given >= 0) and abs(given.sum() - 1) <= _SUM_TOLERANCE):
            raise InputError("choice: p must not be negative, and must sum to 1.")
        if np.count_nonzero(given) < fewest_possible:
            raise InputError(f"choice: fewer than {fewest_possible} elements of p are above 0.")
    weights = abs(asarray(p, dtypes.FLOAT32, device=device))
    return weights / weights.sum()


def _as_size(size: Size) -> Shape:
    shape = () if size is None else as_shape(size)
    if any(length < 0 for length in shape):
        raise InputError(f"shape {shape} has a negative size.")
    return shape


def _float_dtype(dtype: DTypeLike) -> DType:
    wanted = dtypes.as_dtype(dtype)
    if not dtypes.is_float(wanted):
        raise InputTypeError(f"uniform and normal make floats, not {wanted}.")
    return wanted


def _scaled(x: Array, offset: Any, scale: Any, dtype: DType) -> Array:
    x = asarray(x, dtypes.promote([x.dtype, dtype]))
    is_standard = all(type(n) in (int, float) for n in (offset, scale))
    return asarray(x if is_standard and (offset, scale) == (0, 1) else x * scale + offset, dtype)


shared = Generator()
seed, uniform, normal, integers = shared.seed, shared.uniform, shared.normal, shared.integers
choice, permutation = shared.choice, shared.permutation

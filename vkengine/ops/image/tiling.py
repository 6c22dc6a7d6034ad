"""Running a function of pictures on one overlapping tile at a time."""

from collections.abc import Callable
from fractions import Fraction
from itertools import product
from math import ceil, floor, isqrt
from typing import Any, NamedTuple, TypeAlias

from vkengine.array.array import Array, ArrayLike
from vkengine.array.conversion import asarray
from vkengine.core.errors import InputError, InputTypeError, OutOfMemoryError
from vkengine.core.integers import round_up
from vkengine.core.layout import Shape
from vkengine.ops.creation import empty
from vkengine.ops.resampling import target_size

# Larger tiles save little: with the default overlap, an eighth of this one's work is repeated.
_LARGEST_TILE = 1024
# What a function is taken to need: four float32 tensors of 64 channels, at twice the resolution.
_BYTES_PER_PIXEL = 4096
# Chosen tiles are multiples of this, which the total stride of most networks divides.
_TILE_UNIT = 64

_Report: TypeAlias = Callable[[int, int], None]


class _Span(NamedTuple):
    """Along one axis: the pixels that a tile reads, and those of them whose result it gives."""

    start: int
    stop: int
    kept_start: int
    kept_stop: int


def tiled(
    function: Any, image: ArrayLike, tile: int | tuple[int, int] | None = None, overlap: int = 32
) -> Array:
    """`function(image)` for an NCHW picture that is too large to go through it whole.

    `function` is any function of one Array, or a `Session` with one input, whose first output is
    used. It may change the channels and the dtype, and scale the height and width. Each tile is at
    most `tile` pixels a side, of which `overlap` on each inner side are only context. By default
    the tile is the size that the model fixes, or else what the free memory suggests, up to 1024.
    That is halved if the memory runs out all the same.

    The result is that of the whole picture if no pixel depends on any further off than `overlap`,
    and the function's total stride divides `tile` and `overlap`.

    >>> def upscale(x):
    ...     return vke.nn.interpolate(x, scale_factor=2, mode="bilinear")
    >>> image = vke.random.uniform(size=(1, 3, 20, 30))
    >>> large = vke.image.tiled(upscale, image, tile=16, overlap=2)
    >>> large.shape, bool(vke.allclose(large, upscale(image)))
    ((1, 3, 40, 60), True)
    """
    if callable(function):
        return asarray(Tiling(function, asarray(image), overlap).run(tile))
    if not hasattr(function, "run") or len(getattr(function, "inputs", ())) != 1:
        raise InputTypeError("tiled takes a function, or a Session with exactly one input.")
    (slot,), wanted = function.inputs, [function.outputs[0].name]
    sides = (slot.shape or ())[2:]
    is_fixed = len(sides) == 2 and all(isinstance(side, int) for side in sides)
    tiling = Tiling(
        lambda x: function.run(wanted, {slot.name: x}, on_device=True)[0],
        asarray(image, device=function.device),
        overlap,
        equal_tiles=is_fixed,
    )
    return asarray(tiling.run(sides if is_fixed and tile is None else tile))


class Tiling(NamedTuple):
    function: Callable[[Array], Array]
    image: Array
    overlap: int
    equal_tiles: bool = False  # whether the last tile moves back, instead of being cut short
    report: _Report | None = None  # told how many tiles are done, of how many
    allocate: Callable[[Shape, Array], Any] | None = None  # a host array for results like this one

    def run(self, tile: Any) -> Any:
        if self.image.ndim != 4:
            raise InputError(f"tiled takes an NCHW picture, not shape {self.image.shape}.")
        if not isinstance(self.overlap, int) or self.overlap < 0:
            raise InputError(f"tiled: overlap must be a whole number from 0, not {self.overlap}.")
        if tile is not None:
            return self._assembled(target_size("tiled", tile, 2))
        smallest = round_up(2 * self.overlap + 1, _TILE_UNIT)
        affordable = isqrt(self.image.device.pool.bytes_free // _BYTES_PER_PIXEL)
        side = max(min(affordable // _TILE_UNIT * _TILE_UNIT, _LARGEST_TILE), 2 * smallest)
        while side > smallest:
            try:
                return self._assembled((side, side))
            except OutOfMemoryError:
                side = min(side, max(self.image.shape[2:]))
                side = max(side // 2 // _TILE_UNIT * _TILE_UNIT, smallest)
        return self._assembled((side, side))

    def _assembled(self, tile: Shape) -> Any:
        # The last tile goes first, as it alone shows how the function rounds the picture's size.
        *others, last = product(*map(self._spans, self.image.shape[2:], tile))
        corner = self._result(last)
        if not others:
            return corner if self.allocate is None else corner.numpy()
        first = self._result(others[0])
        scales = [Fraction(int(n), x.stop) for n, x in zip(first.shape[2:], others[0], strict=True)]
        sides = [
            _scaled(span.start, scale) + int(side)
            for span, scale, side in zip(last, scales, corner.shape[2:], strict=True)
        ]
        shape = (*first.shape[:2], *sides)
        if self.allocate is None:
            whole = empty(shape, first.dtype, device=first.device)
        else:
            whole = self.allocate(shape, first)
        ready = {last: corner, others[0]: first}
        del corner, first
        for done, spans in enumerate([last, *others], 1):
            result = ready.pop(spans) if spans in ready else self._result(spans)
            places, kept = zip(*map(_placed, spans, scales, result.shape[2:], sides), strict=True)
            part = result[:, :, *kept]
            if part.shape != whole[:, :, *places].shape:
                raise InputError(f"tiled: a tile's result of {result.shape} does not fit {shape}.")
            whole[:, :, *places] = part if self.allocate is None else part.numpy()
            if self.report is not None:
                self.report(done, len(others) + 1)
        return whole

    def _spans(self, length: int, tile: int) -> list[_Span]:
        length, step = int(length), tile - 2 * self.overlap
        if length <= tile:
            return [_Span(0, length, 0, length)]
        if step <= 0:
            raise InputError(f"tiled: a tile of {tile} is all overlap, with {self.overlap} a side.")
        starts = list(range(0, length - 2 * self.overlap, step))
        seams = [0, *(start + self.overlap for start in starts[1:]), length]
        if self.equal_tiles:
            starts[-1] = length - tile
        return [
            _Span(start, min(start + tile, length), *kept)
            for start, *kept in zip(starts, seams, seams[1:], strict=False)
        ]

    def _result(self, spans: tuple[_Span, ...]) -> Array:
        """The function gets a copy, since it may write to pixels that the next tile reads too."""
        result = self.function(self.image[:, :, *[slice(x.start, x.stop) for x in spans]].copy())
        if getattr(result, "ndim", None) != 4:
            found = getattr(result, "shape", type(result).__name__)
            raise InputError(f"tiled: the function must return one NCHW picture, not {found}.")
        return asarray(result, device=self.image.device)


def _placed(span: _Span, scale: Fraction, produced: int, side: int) -> tuple[slice, slice]:
    """Where a tile's share of the result lies: in the whole, and in what the tile produced."""
    expected = (span.stop - span.start) * scale
    if not floor(expected) <= produced <= ceil(expected):
        raise InputError(
            f"tiled: the function scaled one tile by {scale}, but took another from "
            f"{span.stop - span.start} pixels to {produced}. It must scale all sizes alike."
        )
    origin, start = _scaled(span.start, scale), _scaled(span.kept_start, scale)
    is_last = origin + produced == side and span.kept_stop == span.stop
    stop = side if is_last else _scaled(span.kept_stop, scale)
    return slice(start, stop), slice(start - origin, stop - origin)


def _scaled(position: int, scale: Fraction) -> int:
    if position % scale.denominator != 0:
        raise InputError(
            f"tiled: the function scales by {scale}, so tiles would meet between its pixels. "
            f"If that is its scale, make tile and overlap multiples of {scale.denominator}."
        )
    return int(position * scale)

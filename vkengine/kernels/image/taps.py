"""Tables that say how one axis is resized. Each front end builds them by its own library's rule."""

from collections.abc import Callable
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Taps(NamedTuple):
    """Element `i` is the sum over `t` of `weights[i, t] * source[starts[i] + t]`.

    Indices beyond an edge read the edge. A single tap has the weight 1.
    """

    starts: NDArray[Any]
    weights: NDArray[Any]

    @property
    def width(self) -> int:
        return int(self.weights.shape[1])

    def within(self, size: int) -> "Taps":
        """Without the taps beyond a source of `size` elements, whose weight the others share."""
        indices = self.starts[:, None] + np.arange(self.width)
        return _normalised(self.starts, self.weights * ((indices >= 0) & (indices < size)))


def nearest(indices: NDArray[Any]) -> Taps:
    return Taps(indices.astype(np.int64), np.ones((len(indices), 1)))


def linear(positions: NDArray[Any], stretch: float = 1) -> Taps:
    """A triangle around each position. Stretching it by the step between them prevents aliasing."""
    return _sampled(lambda distance: np.maximum(1 - distance, 0), 1, positions, stretch)


def cubic(positions: NDArray[Any], slope: float, stretch: float = 1) -> Taps:
    """Keys's cubic around each position, with `slope` at distance 1."""

    def curve(d: NDArray[Any]) -> NDArray[Any]:
        near = ((slope + 2) * d - (slope + 3)) * d * d + 1
        far = (((d - 5) * d + 8) * d - 4) * slope
        return np.asarray(np.where(d <= 1, near, far * (d < 2)))

    return _sampled(curve, 2, positions, stretch)


def lanczos(positions: NDArray[Any], lobes: int, stretch: float = 1) -> Taps:
    """A sinc around each position, tapered to zero over `lobes` on each side."""
    return _sampled(
        lambda d: np.sinc(d) * np.sinc(d / lobes) * (d < lobes), lobes, positions, stretch
    )


def area(begins: NDArray[Any], ends: NDArray[Any]) -> Taps:
    """The mean over each interval, where source element `i` covers `[i, i + 1)`."""
    starts = np.floor(begins).astype(np.int64)
    cells = starts[:, None] + np.arange(int((np.ceil(ends) - starts).max()))
    overlaps = np.minimum(cells + 1, ends[:, None]) - np.maximum(cells, begins[:, None])
    return _normalised(starts, np.maximum(overlaps, 0))


def antialiased(mode: str, step: float, size: int, source_size: int) -> Taps:
    """Pillow's "bilinear", "bicubic" or "lanczos" filter. PyTorch follows the first two."""
    positions, stretch = step * (np.arange(size) + 0.5) - 0.5, max(step, 1)
    if mode == "lanczos":
        return lanczos(positions, 3, stretch).within(source_size)
    taps = cubic(positions, -0.5, stretch) if mode == "bicubic" else linear(positions, stretch)
    return taps.within(source_size)


def _sampled(
    curve: Callable[[NDArray[Any]], NDArray[Any]],
    radius: int,
    positions: NDArray[Any],
    stretch: float,
) -> Taps:
    positions, reach = positions.astype(np.float64), radius * stretch
    starts = np.floor(positions - reach).astype(np.int64) + 1
    distances = (starts - positions)[:, None] + np.arange(ceil(2 * reach))
    return _normalised(starts, curve(np.abs(distances) / stretch))


def _normalised(starts: NDArray[Any], weights: NDArray[Any]) -> Taps:
    totals = weights.sum(axis=1, keepdims=True)
    return Taps(starts, weights / np.where(totals == 0, 1, totals))

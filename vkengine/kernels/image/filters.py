"""Filters over a neighbourhood of each pixel: separable ones, general ones, and morphology."""

from collections.abc import Iterator
from enum import IntEnum
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from vkengine.core import dtypes
from vkengine.core.attributes import Border
from vkengine.core.errors import UnsupportedError
from vkengine.core.integers import ceil_div
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.image.scanlines import (
    CHANNEL,
    COLUMN,
    ROW,
    THREADS,
    Piece,
    has_aligned_lines,
    has_aligned_pixels,
    pieces,
)
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch

Coefficients: TypeAlias = tuple[float, ...]

_MOST_TILED_TAPS, _TILE_QUADS = 11, 32  # as in gaussian.comp
_TILE_BANDS = THREADS // _TILE_QUADS
_MOST_TILED_CHANNELS = 4
# Rows to an invocation. Packed bytes take a quarter of the shared memory and half the registers.
_PACKED_BAND, _FLOAT_BAND = 8, 4
# lavapipe ends an invocation's loops after 65,535 iterations, and filter.comp has two.
_MOST_TAPS = 32_000


class Combine(IntEnum):
    SUM = 0
    MINIMUM = 1
    MAXIMUM = 2


class Surround(NamedTuple):
    """What lies around an image, and how far above and to the left of a pixel its kernel starts."""

    border: Border
    value: float
    top: int
    left: int


def separable(
    builder: KernelBuilder,
    x: Tensor,
    y: Tensor,
    down: Coefficients,
    across: Coefficients,
    surround: Surround,
    delta: float,
) -> None:
    """Correlate images with the outer product of `down` and `across`, and add `delta`."""
    if _fits_tile(builder, len(down), len(across), x.shape[CHANNEL]):
        for piece, params in _pieces(builder, x, y, (len(down), len(across)), surround):
            _emit_tiles(builder, piece, down, across, surround.border, params | {"delta": delta})
        return
    partial = builder.empty((*y.shape[:COLUMN], *x.shape[COLUMN:]), dtypes.FLOAT32)
    general(builder, x, partial, tuple(zip(down)), Combine.SUM, surround._replace(left=0), 0)
    beside = surround._replace(top=0, value=surround.value * sum(down))
    general(builder, partial, y, (across,), Combine.SUM, beside, delta)


def general(
    builder: KernelBuilder,
    x: Tensor,
    y: Tensor,
    kernel: tuple[Coefficients, ...],
    combine: Combine,
    surround: Surround,
    delta: float,
) -> None:
    """Combine, for each pixel, those of its neighbours that have a nonzero weight in `kernel`."""
    weights = np.array(kernel, np.float32)
    rows, columns = np.nonzero(weights)
    if len(rows) > _MOST_TAPS:
        raise UnsupportedError(f"a filter has at most {_MOST_TAPS:,} taps, not {len(rows):,}.")
    table = np.zeros((max(len(rows), 1), 4), np.int32)
    table[: len(rows), :3] = np.stack([rows, columns, weights[rows, columns].view(np.int32)], 1)
    taps = builder.table(table)
    height, width = weights.shape
    own = {"tap_count": len(rows), "kernel_rows": height, "kernel_columns": width, "delta": delta}
    for piece, params in _pieces(builder, x, y, (height, width), surround):
        is_vertical = width == 1 and params["left"] == 0
        vectors = has_aligned_pixels(piece.x) or (is_vertical and has_aligned_lines(piece.x))
        builder.emit(
            Dispatch(
                "filter",
                piece.groups(1),
                {"y": piece.y, "x": piece.x, "taps": taps},
                piece.constants(vectors) | {"BORDER": surround.border, "COMBINE": combine},
                params | own,
                2 * len(rows) * piece.y.size,
            )
        )


def _pieces(
    builder: KernelBuilder, x: Tensor, y: Tensor, kernel_shape: tuple[int, int], surround: Surround
) -> Iterator[tuple[Piece, dict[str, Any]]]:
    """Each piece with the parameters of `neighbours.glsl`."""

    def reach(axis: int, part: range) -> range:
        # A whole kernel to either side also covers the pixels that a border reflects.
        margin = kernel_shape[axis - ROW] - 1
        return range(part.start - margin, part.stop + margin)

    for piece in pieces(builder, y, x, reach):
        top, left = [
            before + piece.x_corner[axis] - piece.y_corner[axis]
            for axis, before in ((ROW, surround.top), (COLUMN, surround.left))
        ]
        yield piece, piece.params() | {"top": top, "left": left, "border_value": surround.value}


def _fits_tile(builder: KernelBuilder, row_taps: int, column_taps: int, channels: int) -> bool:
    pitch = _TILE_QUADS + ceil_div(3 + (column_taps - 1) * channels, 4)
    staged_quads = pitch * (_TILE_BANDS * _FLOAT_BAND + row_taps - 1)
    return (
        max(row_taps, column_taps) <= _MOST_TILED_TAPS
        and channels <= _MOST_TILED_CHANNELS
        and 16 * staged_quads < builder.info.limits.shared_bytes
    )


def _sixteenths(weights: Coefficients) -> list[int]:
    """The weights as whole sixteenths that sum to one, or nothing if they are not."""
    exact = sum(weights) == 1 and all(w >= 0 and (16 * w) % 1 == 0 for w in weights)
    return [int(16 * weight) for weight in weights] if exact else []


def _emit_tiles(
    builder: KernelBuilder,
    piece: Piece,
    down: Coefficients,
    across: Coefficients,
    border: Border,
    params: dict[str, Any],
) -> None:
    images, rows, columns, channels = piece.y.shape
    whole = {"row_sixteenths": _sixteenths(down), "column_sixteenths": _sixteenths(across)}
    bytes_only = piece.x.dtype == piece.y.dtype == dtypes.UINT8
    packed = bytes_only and params["delta"] == 0 and all(whole.values())
    band = _PACKED_BAND if packed else _FLOAT_BAND
    tiles = ceil_div(rows, _TILE_BANDS * band) * ceil_div(columns * channels, 4 * _TILE_QUADS)
    constants = {
        "BORDER": border,
        "ROW_TAPS": len(down),
        "COLUMN_TAPS": len(across),
        "CHANNELS": channels,
        "SKEW": -params["left"] * channels % 4,
        "BAND": band,
        "PACKED": packed,
    }
    builder.emit(
        Dispatch(
            "gaussian",
            images * tiles,
            {"y": piece.y, "x": piece.x},
            piece.constants(has_aligned_lines(piece.x)) | constants,
            params | whole | {"row_weights": down, "column_weights": across},
            2 * (len(down) + len(across)) * piece.y.size,
        )
    )

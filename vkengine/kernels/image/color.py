"""Affine maps between the channels of a pixel."""

from math import prod
from typing import TypeAlias

import numpy as np

from vkengine.core.integers import ceil_div
from vkengine.core.layout import Shape
from vkengine.kernels.common.binding_splits import axis_splits, corner, split_to_fit
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.image.scanlines import CHANNEL, COLUMN, IMAGE, ROW, THREADS
from vkengine.kernels.movement.copy import contiguous, within_reach
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch

MAX_CHANNELS = 4

Matrix: TypeAlias = tuple[tuple[float, ...], ...]


def mix_channels(
    builder: KernelBuilder, x: Tensor, chroma: Tensor | None, y: Tensor, matrix: Matrix
) -> None:
    """`matrix` has a row for each of `y`'s channels: the weights of `x`'s, then a constant.

    `y` must be dense.
    """
    if len(axis_splits(builder, x, CHANNEL)) > 1:
        x = contiguous(builder, x)
    cuts = [(IMAGE, IMAGE), (ROW, ROW), (COLUMN, COLUMN), (CHANNEL, None)]
    for part, source in split_to_fit(builder, [y, x], cuts):
        start, shape = corner(part, y), part.shape
        tensors = {"y": part, "x": source}
        if chroma is not None:
            tensors["chroma"] = within_reach(builder, _beneath(chroma, start, shape))
        strides = {f"{name}_strides": tensor.strides for name, tensor in tensors.items()}
        weights = _weights(matrix[start[CHANNEL] :][: shape[CHANNEL]])
        builder.emit(
            Dispatch(
                "color",
                ceil_div(prod(shape[:CHANNEL]), THREADS),
                tensors,
                {"X_CHANNELS": x.shape[CHANNEL], "Y_CHANNELS": shape[CHANNEL]},
                {"shape": shape, "chroma_strides": (), **strides, **weights},
                2 * x.shape[CHANNEL] * prod(shape),
            )
        )


def _beneath(chroma: Tensor, start: Shape, shape: Shape) -> Tensor:
    """The half-size chroma of a part of the picture."""
    for axis, scale in ((IMAGE, 1), (ROW, 2), (COLUMN, 2)):
        chroma = chroma.slice(axis, start[axis] // scale, ceil_div(shape[axis], scale))
    return chroma


def _weights(matrix: Matrix) -> dict[str, list[float]]:
    padded = np.zeros((MAX_CHANNELS, len(matrix[0])))
    padded[: len(matrix)] = matrix
    return {"weights": padded[:, :-1].T.ravel().tolist(), "constants": padded[:, -1].tolist()}

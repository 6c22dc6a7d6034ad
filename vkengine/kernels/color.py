"""Affine maps between the channels of a pixel."""

from math import prod

import numpy as np

from vkengine.core.integers import ceil_div
from vkengine.kernels.lines import CHANNEL, COLUMN, IMAGE, ROW, THREADS
from vkengine.kernels.plan import Plan
from vkengine.kernels.windows import windows
from vkengine.runtime.tensor import Tensor
from vkengine.runtime.work import Dispatch

MAX_CHANNELS = 4


def mix_channels(
    plan: Plan, x: Tensor, chroma: Tensor | None, y: Tensor, matrix: tuple[tuple[float, ...], ...]
) -> None:
    """`matrix` has a row for each of `y`'s channels: the weights of `x`'s, then a constant."""
    padded = np.zeros((MAX_CHANNELS, len(matrix[0])))
    padded[: len(matrix)] = matrix
    params = {"weights": padded[:, :-1].T.ravel().tolist(), "constants": padded[:, -1].tolist()}
    whole = {"y": y, "x": x} if chroma is None else {"y": y, "x": x, "chroma": chroma}
    cuts = [[axis] * len(whole) for axis in ((IMAGE, ROW, COLUMN) if chroma is None else (IMAGE,))]
    for window in windows(plan, list(whole.values()), cuts):
        tensors = dict(zip(whole, window, strict=True))
        strides = {f"{name}_strides": tensor.strides for name, tensor in tensors.items()}
        shape = tensors["y"].shape
        plan.emit(
            Dispatch(
                "color",
                ceil_div(prod(shape[:CHANNEL]), THREADS),
                tensors,
                {"X_CHANNELS": x.shape[CHANNEL], "Y_CHANNELS": shape[CHANNEL]},
                {"shape": shape, "chroma_strides": (), **strides, **params},
                2 * x.shape[CHANNEL] * prod(shape),
            )
        )

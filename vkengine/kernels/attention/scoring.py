"""The Python side of `scoring.glsl`: the operands of the fused attention shaders."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from vkengine.core.layout import Layout
from vkengine.kernels.common.batched_matrices import Frame, frame
from vkengine.kernels.common.binding_splits import split_to_fit
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.runtime.memory.tensor import Tensor

_SLOTS = {"y": 0, "mask": 1, "visible": 2, "spans": 3, "extents": 4, "q": 5, "k": 6, "v": 7}
_SHARED = ("k", "v")  # by all of a frame's rows


class Scoring(NamedTuple):
    """weights = softmax(where(visible, scale (query_scale q) kᵀ, hidden) + mask)."""

    scale: float
    when_masked: float  # the weights of a query whose scores are all minus infinity
    query_scale: float = 1.0  # comes before the product, which might overflow without it
    hidden: float = -math.inf
    zeroes_nan: bool = False  # whether weights that are NaN become 0


def framed(
    builder: KernelBuilder, tensors: dict[str, Tensor], scoring: Scoring
) -> Iterator[tuple[Frame, dict[str, Tensor]]]:
    """Pieces that fit their bindings. The tensors go by the shader's names, and share one batch.

    With one query for each head, the heads that share their keys become the frame's rows.
    """
    rows = tensors["y"].ndim - 2
    cuts: list[list[int | None]] = [[axis] * len(tensors) for axis in range(rows)]
    cuts.append([None if name in _SHARED else rows for name in tensors])
    for pieces in split_to_fit(builder, list(tensors.values()), cuts):
        bound = dict(zip(tensors, pieces, strict=True))
        layouts = {_SLOTS[name]: x.layout for name, x in bound.items()}
        for name in _SHARED:
            layouts[_SLOTS[name]] = Layout(bound["q"].shape, (*bound[name].strides[:-2], 0, 1))
        described = frame(layouts, [_SLOTS[name] for name in _SHARED])
        # Only the result is accessed in quads, so a mask's alignment need not select a pipeline.
        described.constants["ACCESSES"] = frame({0: bound["y"].layout}).constants["ACCESSES"]
        described.constants["ZEROES_NAN"] = scoring.zeroes_nan
        described.constants["UNMASKED"] = "mask" not in bound and "visible" not in bound
        described.params.update(
            batches=described.batch,
            keys=bound["k"].shape[-2],
            k_stride=bound["k"].strides[-2],
            v_stride=bound["v"].strides[-2],
            splits=1,
            scale=scoring.scale,
            query_scale=scoring.query_scale,
            hidden=scoring.hidden,
            when_masked=scoring.when_masked,
        )
        yield described, bound

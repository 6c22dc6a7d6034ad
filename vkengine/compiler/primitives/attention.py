"""Scaled dot-product attention."""

from typing import NamedTuple

from vkengine.compiler.ir import Operand, Spec
from vkengine.core.dtypes import UINT32
from vkengine.core.errors import InputError
from vkengine.core.shapes import broadcast_shapes
from vkengine.kernels.attention.dense import attend
from vkengine.kernels.attention.extents import EXTENT_WORDS, mask_extents
from vkengine.kernels.attention.scoring import Scoring
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.runtime.memory.tensor import Tensor

__all__ = ["Attention", "MaskExtents", "Scoring"]


class Attention(NamedTuple):
    """The values, weighted as `scoring` says. `attend` describes the masks."""

    scoring: Scoring
    half: bool = False  # whether q, k and v may be rounded to float16

    def infer(self, q: Operand, k: Operand, v: Operand, *masks: Operand) -> Spec:
        if q.shape[-1] != k.shape[-1] or k.shape[-2] != v.shape[-2]:
            raise InputError(
                f"attention: query {q.shape}, key {k.shape} and value {v.shape} do not match."
            )
        batch = broadcast_shapes([x.shape[:-2] for x in (q, k, v)], "attention's batch")
        scores = (*batch, q.shape[-2], k.shape[-2])
        covered = [(*m.shape[:-1], 1) if m.dtype.kind in "iu" else m.shape for m in masks]
        scores = broadcast_shapes([scores, *covered], "attention's mask")
        return Spec((*scores[:-1], v.shape[-1]), q.dtype)

    def lower(
        self, builder: KernelBuilder, out: Spec, q: Tensor, k: Tensor, v: Tensor, *masks: Tensor
    ) -> Tensor:
        # Heads go inside positions, so that merging them again is a view.
        last = len(out.shape) - 1
        order = (0, last - 1, *range(1, last - 1), last) if last >= 3 else None
        result = builder.empty(*out, order)
        q = q.broadcast((*out.shape[:-1], q.shape[-1]))
        attend(builder, q, k, v, masks, result, *self)
        return result


class MaskExtents(NamedTuple):
    """What lets attention pass over the parts of its masks that hide all keys, or none."""

    hidden: float

    def infer(self, *masks: Operand) -> Spec:
        *rows, _ = broadcast_shapes([(1, 1), *[x.shape for x in masks]], "attention's mask")
        return Spec((*rows, EXTENT_WORDS), UINT32)

    def lower(self, builder: KernelBuilder, out: Spec, *masks: Tensor) -> Tensor:
        result = builder.empty(*out)
        mask_extents(builder, masks, masks[0].shape[-1], self.hidden, result)
        return result

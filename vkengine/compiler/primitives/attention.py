"""Scaled dot-product attention."""

from typing import NamedTuple

from vkengine.compiler.ir import Operand, Spec
from vkengine.core.errors import InputError
from vkengine.core.shapes import broadcast_shapes
from vkengine.kernels.attention.dense import attend
from vkengine.kernels.attention.scoring import Scoring
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.runtime.memory.tensor import Tensor

__all__ = ["Attention", "Scoring"]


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
        covered = [(*m.shape[:-1], 1) if m.dtype.kind == "i" else m.shape for m in masks]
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

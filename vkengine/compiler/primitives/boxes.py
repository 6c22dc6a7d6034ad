"""Primitives for object detection."""

from typing import NamedTuple

from vkengine.compiler.ir import Operand, Spec
from vkengine.core import dtypes
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.image.boxes import Bins, Criteria, pool_regions, suppress
from vkengine.runtime.memory.tensor import Tensor


class PoolRegions(NamedTuple):
    bins: Bins

    def infer(self, x: Operand, boxes: Operand, images: Operand) -> Spec:
        return Spec((boxes.shape[0], x.shape[1], self.bins.rows, self.bins.columns), x.dtype)

    def lower(
        self, builder: KernelBuilder, out: Spec, x: Tensor, boxes: Tensor, images: Tensor
    ) -> Tensor:
        result = builder.empty(*out, (0, 2, 3, 1) if x.strides[1] == 1 else None)
        pool_regions(builder, x, boxes, images, result, self.bins)
        return result


class Suppress(NamedTuple):
    """For each image and class, the count of the boxes kept, their indices, and then anything.

    The inputs are boxes [image, box, 4], scores [image, class, box], the order of those scores from
    the highest down, and optionally labels [image, box].
    """

    criteria: Criteria

    def infer(self, boxes: Operand, scores: Operand, *others: Operand) -> Spec:
        return Spec((*scores.shape[:2], 1 + self.criteria.limit), dtypes.INT32)

    def lower(self, builder: KernelBuilder, out: Spec, *inputs: Tensor) -> Tensor:
        result = builder.empty(*out)
        named = dict(zip(("boxes", "scores", "order", "labels"), inputs, strict=False))
        suppress(builder, named, result, self.criteria)
        return result

"""Primitives for object detection."""

from typing import NamedTuple

from vkengine.core import dtypes
from vkengine.graph.ir import Operand, Spec
from vkengine.kernels.boxes import Bins, Criteria, pool_regions, suppress
from vkengine.kernels.plan import Plan
from vkengine.runtime.tensor import Tensor


class PoolRegions(NamedTuple):
    bins: Bins

    def infer(self, x: Operand, boxes: Operand, images: Operand) -> Spec:
        return Spec((boxes.shape[0], x.shape[1], self.bins.rows, self.bins.columns), x.dtype)

    def lower(self, plan: Plan, out: Spec, x: Tensor, boxes: Tensor, images: Tensor) -> Tensor:
        result = plan.empty(*out, (0, 2, 3, 1) if x.strides[1] == 1 else None)
        pool_regions(plan, x, boxes, images, result, self.bins)
        return result


class Suppress(NamedTuple):
    """For each image and class, the count of the boxes kept, their indices, and then anything.

    The inputs are boxes [image, box, 4], scores [image, class, box], the order of those scores from
    the highest down, and optionally labels [image, box].
    """

    criteria: Criteria

    def infer(self, boxes: Operand, scores: Operand, *others: Operand) -> Spec:
        return Spec((*scores.shape[:2], 1 + self.criteria.limit), dtypes.INT32)

    def lower(self, plan: Plan, out: Spec, *inputs: Tensor) -> Tensor:
        result = plan.empty(*out)
        named = dict(zip(("boxes", "scores", "order", "labels"), inputs, strict=False))
        suppress(plan, named, result, self.criteria)
        return result

"""Choosing among the boxes that a detector proposes."""

from typing import NamedTuple

from vkengine import ops
from vkengine.array.array import Array, ArrayLike
from vkengine.array.conversion import as_arrays, asarray
from vkengine.array.dispatch import apply, on_host
from vkengine.compiler.primitives.boxes import Suppress
from vkengine.core import dtypes, symbolic
from vkengine.core.errors import InputError, InputTypeError
from vkengine.core.shapes import as_shape
from vkengine.kernels.image.boxes import Criteria


def non_max_suppression(
    boxes: ArrayLike,
    scores: ArrayLike,
    iou_threshold: float = 0.5,
    score_threshold: float | None = None,
    max_boxes: int | None = None,
    *,
    labels: ArrayLike | None = None,
) -> Array:
    """The indices of the boxes that no better, kept box overlaps by more than `iou_threshold`.

    `boxes` are rows of (x1, y1, x2, y2). The result lists the highest score first, and only scores
    above `score_threshold`. Given integer `labels`, a box suppresses only those with its own label.
    The length of the result depends on the data, so this waits for the GPU.

    >>> boxes = [[0.0, 0.0, 10.0, 10.0], [1.0, 1.0, 11.0, 11.0], [20.0, 0.0, 30.0, 10.0]]
    >>> vke.image.non_max_suppression(boxes, scores=[0.8, 0.9, 0.7]).tolist()
    [1, 2]
    """
    boxes, scores, *optional = as_arrays(boxes, scores, *([] if labels is None else [labels]))
    if scores.ndim != 1:
        raise InputError(
            f"non_max_suppression needs one score for each box, not shape {scores.shape}; "
            "for several images, use batched_non_max_suppression."
        )
    indices, counts = batched_non_max_suppression(
        boxes[None], scores[None], iou_threshold, score_threshold, max_boxes,
        labels=optional[0][None] if optional else None,
    )  # fmt: skip
    (count,) = on_host(lambda x: [x.numpy().item()], counts)
    return indices[0, :count]


class Kept(NamedTuple):
    indices: Array
    counts: Array


def batched_non_max_suppression(
    boxes: ArrayLike,
    scores: ArrayLike,
    iou_threshold: float = 0.5,
    score_threshold: float | None = None,
    max_boxes: int | None = None,
    *,
    labels: ArrayLike | None = None,
) -> Kept:
    """`non_max_suppression` for each image: `boxes` is (images, boxes, 4). It does not wait.

    The result has `indices`, a row for each image that is filled up with -1 to `max_boxes` or to
    the number of boxes, whichever is less, and `counts`, how many each image keeps.

    >>> boxes = [[[0, 0, 9, 9], [1, 1, 9, 9]], [[0, 0, 4, 4], [5, 5, 9, 9]]]
    >>> kept = vke.image.batched_non_max_suppression(boxes, [[0.8, 0.9], [0.7, 0.6]])
    >>> kept.indices.tolist(), kept.counts.tolist()
    ([[1, -1], [0, 1]], [1, 2])
    """
    boxes, scores, *optional = as_arrays(boxes, scores, *([] if labels is None else [labels]))
    if scores.ndim != 2 or any(x.shape != scores.shape for x in optional):
        raise InputError("non_max_suppression needs one score, and one label if any, for each box.")
    if any(x.dtype.kind not in "iu" for x in optional):
        raise InputTypeError("non_max_suppression: labels must be integers.")
    (limit,) = scores.shape[1:] if max_boxes is None else as_shape([max_boxes])
    if limit < 0:
        raise InputError(f"non_max_suppression: max_boxes must not be negative, but is {limit}.")
    criteria = Criteria(iou_threshold, score_threshold, limit)
    counts, indices = _suppress(boxes, scores[:, None], criteria, *optional)
    is_kept = ops.arange(indices.shape[2], device=boxes.device) < counts
    indices = ops.where(is_kept, asarray(indices, dtypes.INT64), -1)
    return Kept(indices[:, 0], asarray(counts[:, 0, 0], dtypes.INT64))


def suppress_by_class(
    boxes: Array,
    scores: Array,
    iou_threshold: float,
    score_threshold: float | None,
    limit: int,
    is_centred: bool = False,
) -> Array:
    """Rows of (image, class, box) for boxes (image, box, 4) and scores (image, class, box).

    At most `limit` are kept for each image and class. A centred box is (x, y, width, height).
    """
    criteria = Criteria(iou_threshold, score_threshold, limit, bool(is_centred))
    counts, indices = _suppress(boxes, scores, criteria)
    image, label, place = ops.nonzero(ops.arange(indices.shape[2], device=boxes.device) < counts)
    return ops.stack([image, label, indices[image, label, place]], axis=1)


def _suppress(
    boxes: Array, scores: Array, criteria: Criteria, *labels: Array
) -> tuple[Array, Array]:
    """How many boxes are kept for each image and class, and rows that begin with their indices."""
    if scores.ndim != 3 or boxes.shape != (scores.shape[0], scores.shape[2], 4):
        raise InputError(
            "non-maximum suppression needs four coordinates and a score for each box, "
            f"not shapes {boxes.shape} and {scores.shape} with their batch axes."
        )
    if not 0 <= criteria.iou_threshold <= 1:
        raise InputError(f"iou_threshold must lie within [0, 1], not {criteria.iou_threshold}.")
    criteria = criteria._replace(limit=symbolic.apply(min, criteria.limit, scores.shape[2]))
    boxes, scores = asarray(boxes, dtypes.FLOAT32), asarray(scores, dtypes.FLOAT32)
    order = ops.argsort(scores, descending=True)
    kept = apply(Suppress(criteria), boxes, scores, order, *labels)
    return kept[..., :1], kept[..., 1:]

import numpy as np
import pytest

import vkengine as vke
from support import assert_same
from vkengine.kernels.image import boxes as kernels


def detections(rng, count, extent=300):
    corners, sides = rng.integers(0, extent, (count, 2)), rng.integers(0, 60, (count, 2))
    scores = rng.integers(0, 100, count) / 100  # with many ties
    return np.hstack([corners, corners + sides]).astype(np.float32), scores.astype(np.float32)


def greedy(boxes, scores, iou_threshold, score_threshold=-np.inf, max_boxes=None, labels=None):
    areas, kept = np.prod(boxes[:, 2:] - boxes[:, :2], axis=1), []
    alive = scores > np.float32(score_threshold)
    for i in np.argsort(-scores, kind="stable"):
        if alive[i]:
            kept.append(i)
            low, high = (
                np.maximum(boxes[:, :2], boxes[i, :2]),
                np.minimum(boxes[:, 2:], boxes[i, 2:]),
            )
            shared = np.prod(np.maximum(high - low, 0), axis=1)
            too_close = shared > iou_threshold * (areas + areas[i] - shared).astype(np.float64)
            alive &= ~(too_close if labels is None else too_close & (labels == labels[i]))
    return np.array(kept[:max_boxes], np.int64)


@pytest.mark.parametrize(
    ("count", "options"),
    [
        (0, {}),
        (1, {}),
        (257, {}),
        (1500, {}),
        (1500, {"max_boxes": 300}),
        (1500, {"score_threshold": 0.6}),
        (50, {"score_threshold": 2}),
        (50, {"max_boxes": 0}),
        pytest.param(30_001, {}, marks=pytest.mark.large),
    ],
)
def test_matches_the_greedy_algorithm(rng, count, options):
    boxes, scores = detections(rng, count)
    result = vke.image.non_max_suppression(boxes, scores, 0.375, **options)
    assert_same(result, greedy(boxes, scores, 0.375, **options))


def test_a_list_spans_several_dispatches(rng, monkeypatch):
    monkeypatch.setattr(kernels, "_ITERATIONS_PER_DISPATCH", 1)
    boxes, scores = detections(rng, 900)
    assert_same(vke.image.non_max_suppression(boxes, scores), greedy(boxes, scores, 0.5))


def test_labels_and_nan_scores(rng):
    (boxes, scores), labels = detections(rng, 700, extent=100), rng.integers(0, 3, 700)
    scores[::7] = np.nan
    result = vke.image.non_max_suppression(boxes, scores, 0.25, labels=labels)
    assert_same(result, greedy(boxes, scores, 0.25, labels=labels))


def test_compiled(rng):
    best = vke.compile(lambda boxes, scores: boxes[vke.image.non_max_suppression(boxes, scores)])
    for count in (300, 41):
        boxes, scores = detections(rng, count, extent=100)
        assert_same(best(boxes, scores), boxes[greedy(boxes, scores, 0.5)])


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((3, 5), {}, "four coordinates"),
        ((2, 4), {}, "a score for each box"),
        ((3, 4), {"iou_threshold": 1.5}, "within"),
        ((3, 4), {"max_boxes": -1}, "negative"),
        ((3, 4), {"labels": [0.5, 1, 2]}, "integers"),
    ],
)
def test_refuses(shape, options, message):
    with pytest.raises(vke.InputError, match=message):
        vke.image.non_max_suppression(np.zeros(shape, np.float32), [1.0, 2.0, 3.0], **options)

"""Resize, sampling and detection operators, in what ONNX's own cases leave out."""

import numpy as np
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import vkengine as vke
from image_support import assert_close
from support import assert_same, random_array


def one_node(op, feeds, constants=(), opset=19, **attributes):
    """A model whose inputs are `feeds`, of any size, and then `constants`, where None is absent."""
    names = ["" if value is None else f"c{i}" for i, value in enumerate(constants)]
    inputs = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim
        )
        for name, x in feeds.items()
    ]
    weights = [numpy_helper.from_array(c, n) for c, n in zip(constants, names, strict=True) if n]
    node = helper.make_node(op, [*feeds, *names], ["y"], **attributes)
    graph = helper.make_graph(
        [node], op, inputs, [helper.make_empty_tensor_value_info("y")], weights
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9)


def ours(model, feeds):
    return vke.Session(model).run(None, feeds)[0]


def theirs(model, feeds):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)[0]


def assert_agree(op, feeds, constants=(), **attributes):
    model = one_node(op, feeds, constants, **attributes)
    assert_close(ours(model, feeds), theirs(model, feeds), atol=1e-4)


def floats(*values):
    return np.array(values, np.float32)


@pytest.mark.parametrize(
    ("x", "scale", "mode", "coordinates", "expected"),
    [
        (np.arange(73), 300, "nearest", "asymmetric", np.arange(73 * 300) // 300),
        ([1, 2, 3, 4], 2, "nearest", "half_pixel", [1, 1, 1, 2, 2, 3, 3, 4]),
        ([0, 4], 2, "linear", "half_pixel", [0, 1, 3, 4]),
    ],
)
def test_resize_by_hand(x, scale, mode, coordinates, expected):
    feeds = {"x": floats([x])}
    options = {"mode": mode, "nearest_mode": "floor", "coordinate_transformation_mode": coordinates}
    model = one_node("Resize", feeds, [None, floats(1, 1, scale)], **options)
    assert_same(ours(model, feeds), floats([expected]))


@pytest.mark.parametrize(
    "target", [[None, floats(1, 1, 0.7, 2.3)], [None, None, np.array([2, 3, 1, 416])]]
)
@pytest.mark.parametrize(
    "coordinates",
    ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"],
)
@pytest.mark.parametrize(
    "options",
    [
        {"nearest_mode": "round_prefer_floor"},
        {"nearest_mode": "round_prefer_ceil"},
        {"nearest_mode": "floor"},
        {"nearest_mode": "ceil"},
        {"mode": "linear"},
        {"mode": "cubic", "cubic_coeff_a": -0.5, "exclude_outside": 1},
    ],
    ids=str,
)
def test_resize_agrees_with_onnxruntime(rng, options, coordinates, target):
    feeds = {"x": random_array(rng, (2, 3, 10, 20))}
    assert_agree("Resize", feeds, target, coordinate_transformation_mode=coordinates, **options)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize(("op", "opset"), [("Resize", 10), ("Upsample", 9), ("Upsample", 7)])
def test_old_opsets(rng, op, opset, mode):
    feeds = {"x": random_array(rng, (2, 3, 10, 20))}
    scales = floats(1, 1, 0.7 if op == "Resize" else 1.5, 2.3)
    if opset == 7:
        assert_agree(op, feeds, opset=opset, mode=mode, scales=scales.tolist())
    else:
        assert_agree(op, feeds, [scales], opset=opset, mode=mode)


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_resize_of_any_axes(rng, dtype):
    feeds = {"x": (100 * random_array(rng, (3, 4, 5, 6, 7))).astype(dtype)}
    model = one_node(
        "Resize", feeds, [None, None, np.array([9, 5, 3])], mode="cubic", axes=[4, 0, 2]
    )
    assert_close(ours(model, feeds), ReferenceEvaluator(model).run(None, feeds)[0], atol=1e-3)


def test_resize_at_changing_shapes(rng):
    shapes = [(1, 2, 5, 7), (3, 2, 9, 4), (1, 2, 1, 1), (0, 2, 3, 3)]
    all_feeds = [{"x": random_array(rng, shape)} for shape in shapes]
    model = one_node("Resize", all_feeds[0], [None, floats(1, 1, 2, 1.5)], mode="linear")
    session = vke.Session(model)
    for feeds in all_feeds:
        assert_close(session.run(None, feeds)[0], theirs(model, feeds))


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(("mode", "rank"), [("nearest", 2), ("linear", 3), ("cubic", 2)])
def test_grid_sample(rng, mode, rank, padding_mode, align_corners):
    x = random_array(rng, (2, 5, *(7, 9, 4)[:rank]))
    feeds = {"x": x, "grid": 1.5 * random_array(rng, (2, *(5, 3, 6)[:rank], rank))}
    options = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    assert_agree("GridSample", feeds, opset=20, **options)


def regions(rng, count):
    corners = rng.uniform(-20, 50, (count, 2))
    return np.hstack([corners, corners + rng.uniform(0, 150, (count, 2))]).astype(np.float32)


@pytest.mark.parametrize("opset", [10, 16])
@pytest.mark.parametrize("sampling_ratio", [0, 2])
@pytest.mark.parametrize("mode", ["avg", "max"])
def test_roi_align(rng, mode, sampling_ratio, opset):
    x = random_array(rng, (2, 3, 13, 17))
    feeds = {"x": x, "rois": regions(rng, 31), "images": rng.integers(0, 2, 31)}
    options = {"mode": mode, "sampling_ratio": sampling_ratio, "spatial_scale": 0.25}
    assert_agree("RoiAlign", feeds, opset=opset, output_height=2, output_width=3, **options)


def test_max_roi_pool(rng):
    rois = np.column_stack([rng.integers(0, 2, 31), regions(rng, 31)]).astype(np.float32)
    feeds = {"x": random_array(rng, (2, 3, 13, 17)), "rois": rois}
    assert_agree("MaxRoiPool", feeds, pooled_shape=[7, 3], spatial_scale=0.25)


@pytest.mark.parametrize(("count", "limit"), [(400, 2**62), (400, 17), (400, 0), (0, 5)])
@pytest.mark.parametrize("center_point_box", [0, 1])
def test_non_max_suppression(rng, center_point_box, count, limit):
    feeds = {
        "boxes": rng.uniform(1, 50, (2, count, 4)).astype(np.float32),
        "scores": rng.random((2, 3, count), np.float32),
    }
    constants = [np.array([limit]), floats(0.4), floats(0.2)]
    model = one_node("NonMaxSuppression", feeds, constants, center_point_box=center_point_box)
    assert_same(ours(model, feeds), ReferenceEvaluator(model).run(None, feeds)[0].reshape(-1, 3))


def test_deform_conv(rng):
    shapes = {"x": (2, 4, 7, 6), "w": (6, 2, 3, 2), "offset": (2, 24, 3, 5), "b": 6}
    feeds = {name: random_array(rng, shape) for name, shape in shapes.items()}
    feeds["mask"] = random_array(rng, (2, 12, 3, 5))
    options = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 0, 1]}
    assert_agree("DeformConv", feeds, group=2, offset_group=2, **options)

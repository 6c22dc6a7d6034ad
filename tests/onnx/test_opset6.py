"""onnxruntime lacks these, so the references are NumPy and the same node in opset 7."""

import numpy as np
import pytest

import vkengine as vke
from layer_support import assert_close, node_model, reference_session
from support import random_array


def run(operator, inputs, **options):
    model, feeds = node_model(operator, inputs, version=6, **options)
    return vke.Session(model).run(None, feeds)


@pytest.mark.parametrize("fed", [0, 1, 2])
@pytest.mark.parametrize(
    ("operator", "function", "axis", "shape"),
    [
        ("Add", np.add, 1, (3, 1)),
        ("Div", np.divide, 0, (3, 1, 1)),
        ("Greater", np.greater, None, (3,)),
    ],
)
def test_broadcasting_from_an_axis(rng, operator, function, axis, shape, fed):
    a, b = random_array(rng, (3, 3, 3)), random_array(rng, 3)
    results = run(operator, [a, b], fed=fed, broadcast=1, axis=axis)
    assert_close(results, [function(a, b.reshape(shape))])


def test_an_axis_that_leaves_no_room_is_an_error(rng):
    with pytest.raises(vke.InputError, match="from axis 1"):
        run("Mul", [random_array(rng, (3, 3))] * 2, broadcast=1, axis=1)


def test_slopes_go_by_channel(rng):
    x, slope = random_array(rng, (2, 3, 3)), random_array(rng, 3)
    assert_close(run("PRelu", [x, slope]), [np.where(x > 0, x, x * slope[:, None])])


@pytest.mark.parametrize(
    ("operator", "shapes", "old", "new"),
    [
        ("Gemm", [(2, 3), (4, 3), 4], {"broadcast": 1, "transB": 1}, {"transB": 1}),
        ("Dropout", [(2, 3)], {"is_test": 1}, {}),
        (
            "RNN",
            [(2, 1, 3), (1, 4, 3), (1, 4, 4)],
            {"output_sequence": 1, "hidden_size": 4},
            {"hidden_size": 4},
        ),
        (
            "Upsample",
            [(1, 2, 3, 2)],
            {"height_scale": 2.0, "width_scale": 3.0, "mode": "bilinear"},
            {"scales": [1.0, 1, 2, 3], "mode": "linear"},
        ),
    ],
)
def test_nodes_mean_what_their_successors_do(rng, operator, shapes, old, new):
    inputs = [random_array(rng, shape) for shape in shapes]
    model, feeds = node_model(operator, inputs, version=7, **new)
    assert_close(run(operator, inputs, **old), reference_session(model).run(None, feeds))

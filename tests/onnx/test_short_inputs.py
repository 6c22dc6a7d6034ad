"""Pooling windows that are longer than their input."""

import numpy as np
import pytest

import vkengine as vke
from layer_support import node_model, reference_session
from support import random_array

WINDOW = {"kernel_shape": [2, 6], "strides": [2, 3]}
# Both axes fit; then each in turn overhangs by less than a stride, both do, and no window is left.
SIZES = [(5, 13), (1, 13), (5, 4), (1, 5), (4, 3), (2, 6)]


def assert_like_onnxruntime(model, inputs):
    session, reference = vke.Session(model), reference_session(model)
    for x in inputs:
        results = zip(session.run(None, {"x0": x}), reference.run(None, {"x0": x}), strict=True)
        for actual, expected in results:
            np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6, strict=True)


@pytest.mark.parametrize(
    "placing", [{}, {"ceil_mode": 1}, {"auto_pad": "VALID"}, {"pads": [0, 1, 0, 0]}], ids=str
)
@pytest.mark.parametrize(
    ("operator", "options"),
    [
        ("MaxPool", {"outputs": 2}),
        ("LpPool", {}),
        ("AveragePool", {}),
        ("AveragePool", {"count_include_pad": 1}),
        ("AveragePool", {"count_include_pad": 1, "version": 17}),
    ],
    ids=str,
)
def test_the_part_of_the_window_that_exists_is_pooled(rng, operator, options, placing):
    model, _ = node_model(operator, [np.float32(0)], **WINDOW, **options, **placing)
    assert_like_onnxruntime(model, [random_array(rng, (2, 3, *size)) for size in SIZES])


def test_dilation_can_make_the_window_too_long(rng):
    options = {"kernel_shape": [3], "dilations": [2], "strides": [3]}
    model, _ = node_model("MaxPool", [np.float32(0)], **options)
    assert_like_onnxruntime(model, [random_array(rng, (1, 2, length)) for length in (9, 4, 3, 2)])


@pytest.mark.parametrize("count_include_pad", [0, 1])
def test_quantized_average(rng, count_include_pad):
    parameters = [np.float32(1), np.uint8(0)] * 2
    model, _ = node_model(
        "com.microsoft:QLinearAveragePool",
        [np.uint8(0), *parameters],
        count_include_pad=count_include_pad,
        **WINDOW,
    )
    # Multiples of 60 have whole means, so that no rounding of a tie is compared.
    inputs = [60 * rng.integers(0, 5, (1, 2, *size), np.uint8) for size in [(1, 6), (1, 5), (2, 3)]]
    assert_like_onnxruntime(model, inputs)


def test_a_window_that_is_two_strides_too_long_is_refused():
    model, feeds = node_model("MaxPool", [np.ones((1, 1, 2), np.float32)], kernel_shape=[4])
    with pytest.raises(vke.InputError, match=r"spans \(4,\) does not fit"):
        vke.Session(model).run(None, feeds)

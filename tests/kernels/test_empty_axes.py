"""A sum over nothing reads nothing, also where a larger shape has left its data behind."""

import numpy as np
import pytest

import vkengine as vke
from runtime_support import open_device
from support import assert_same
from vkengine import nn

# A function, its arguments' shapes with None for the axis that becomes empty, and what it then is.
CASES = {
    "matmul": (lambda a, b: a @ b + 1, [(17, None), (None, 19)], np.ones((17, 19))),
    "vector": (lambda a, b: a @ b, [(1, None), (None, 5)], np.zeros((1, 5))),
    "conv": (nn.conv2d, [(1, None, 4, 4), (5, None, 3, 3), (5,)], np.ones((1, 5, 2, 2))),
    "sum": (lambda x: vke.sum(x, axis=1), [(3, None, 5)], np.zeros((3, 5))),
    "product": (lambda x: vke.prod(x, axis=1), [(3, None)], np.ones(3)),
    "mean": (lambda x: vke.mean(x, axis=0), [(None, 5)], np.full(5, np.nan)),
    "softmax, product": (lambda s, v: nn.softmax(s) @ v, [(3, None), (None, 5)], np.zeros((3, 5))),
    "no depth": (
        lambda q, k, v: nn.softmax(q @ k.mT) @ v,
        [(3, None), (4, None), (4, 5)],
        np.ones((3, 5)),
    ),
}


@pytest.fixture(scope="module")
def debugged():
    return open_device(debug="1")


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("name", CASES)
def test_an_axis_that_becomes_empty(debugged, name, precision):
    function, shapes, expected = CASES[name]
    compiled = vke.compile(function, precision)
    for size in (16, 0):
        arrays = [vke.ones([n or size for n in shape], device=debugged) for shape in shapes]
        result = compiled(*arrays)
    assert_same(result, expected.astype(np.float32))

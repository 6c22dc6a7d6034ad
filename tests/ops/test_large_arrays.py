"""Elementwise work past the limits of one dispatch.

Apart from tests/kernels, since SwiftShader interprets formulas and would take minutes. The same
splitting is tested there through `where` and `squeeze`.
"""

import numpy as np

import vkengine as vke
from support import random_array


def test_more_workgroups_than_one_dispatch_holds(rng):
    a = np.resize(random_array(rng, 1021, np.int8), 65_536 * 1024 + 5)
    assert np.array_equal(vke.maximum(a, 0).numpy(), np.maximum(a, 0))


def test_more_than_one_binding_holds():
    assert ((vke.zeros(33_554_433) + 1).numpy() == 1).all()

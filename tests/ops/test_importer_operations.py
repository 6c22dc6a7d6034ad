"""Operations that only importers call. ONNX's tests trace them; here they run at once.

They run on a second device, where an array that they made on the default one would be an error.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import vkengine as vke
from support import assert_same, random_array
from vkengine.core.cells import Activation, Cell, CellKind, Direction
from vkengine.ops import fft, gathers, linalg, sorting
from vkengine.ops.nn import losses, recurrent


@pytest.fixture
def place(small_bindings):
    return lambda x: vke.asarray(x, device=small_bindings)


def test_the_spectra_of_frames(rng, place):
    signal, window = random_array(rng, (2, 41)), fft.cosine_window(14, [0.5, -0.5], periodic=False)
    frames = np.lib.stride_tricks.sliding_window_view(signal, 14, axis=1)[:, ::5]
    parts = fft.stft(place(signal[..., None]), 14, 5, place(np.float32(window))).numpy()
    assert_allclose(parts @ [1, 1j], np.fft.rfft(frames * np.hanning(14)), atol=1e-5)


def test_determinants(rng, place):
    x = random_array(rng, (5, 3, 3))
    assert_allclose(linalg.det(place(x)), np.linalg.det(x), atol=1e-5)


def test_unique_rows(rng, place):
    x = rng.integers(0, 2, (23, 3))
    found = sorting.unique_slices(place(x), 0)
    for actual, expected in zip(found, np.unique(x, True, True, True, axis=0), strict=True):
        assert_same(actual, expected)


def test_a_scatter_that_takes_means(place):
    x, places, values = np.float32([3, 5, 7]), [[0], [2], [0]], np.float32([1, 9, 8])
    result = gathers.scatter_nd(place(x), place(places), place(values), "mean", None)
    assert_allclose(result, [(3 + 1 + 8) / 3, 5, (7 + 9) / 2], rtol=1e-6)


def test_a_loss_leaves_out_ignored_samples(rng, place):
    x = random_array(rng, (3, 5))
    loss = losses.negative_log_likelihood(place(x), place([4, -100, 1]), None, -100, "mean")
    assert_allclose(loss, -(x[0, 4] + x[2, 1]) / 2, atol=1e-6)


def test_a_recurrent_layer_stops_at_each_length(rng, place):
    x, w, r = (random_array(rng, shape) for shape in [(4, 2, 3), (1, 5, 3), (1, 5, 5)])
    cell = Cell(CellKind.RNN, (Direction(False, (Activation("tanh"),)),))
    weights, lengths = recurrent.CellWeights(place(w), place(r), None), np.int32([4, 2])
    _, final = recurrent.run_cell(cell, place(x), weights, place(lengths), [None], None, False)
    state = np.zeros((2, 5))
    for time, step in enumerate(x):
        state = np.where(time < lengths[:, None], np.tanh(step @ w[0].T + state @ r[0].T), state)
    assert_allclose(final[0], state, atol=1e-5)


def test_softmax_in_float64(rng, device):
    if "float64" not in device.info.features:
        pytest.skip("the device has no float64")
    x = rng.normal(size=(7, 3))
    assert_allclose(vke.nn.softmax(x, 0), np.exp(x) / np.exp(x).sum(0), rtol=1e-13)

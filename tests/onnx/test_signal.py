import numpy as np
import pytest

import vkengine as vke
from layer_support import assert_close, node_model
from support import random_array

pytestmark = pytest.mark.portable


def run(operator, inputs, **options):
    model, feeds = node_model(operator, inputs, **options)
    return vke.Session(model).run(None, feeds)


def in_parts(z):
    return np.stack([z.real, z.imag], -1).astype(np.float32)


@pytest.mark.parametrize(
    ("length", "points"), [(1, 1), (400, 400), (1000, 1024), (400, 17 * 19), (31, 2 * 101)]
)
@pytest.mark.parametrize("inverse", [0, 1])
def test_dft(rng, length, points, inverse):
    x = random_array(rng, (2, length, 3, 2))
    z = x.astype(np.float64).view(complex)[..., 0]
    expected = (np.fft.ifft if inverse else np.fft.fft)(z, points, axis=1)
    actual = run("DFT", [x, points, 1], inverse=inverse)
    assert_close(actual, [in_parts(expected)], tolerance=1e-6)


@pytest.mark.parametrize("points", [36, 35])
def test_half_spectra(rng, points):
    x = random_array(rng, (3, points, 1))
    spectrum = in_parts(np.fft.rfft(x[..., 0]))
    assert_close(run("DFT", [x], onesided=1), [spectrum])
    assert_close(run("DFT", [spectrum, points], onesided=1, inverse=1), [x])


def test_a_prime_length_that_is_too_large_for_a_radix(rng):
    x = random_array(rng, (1, 257, 1))
    assert_close(run("DFT", [x]), [in_parts(np.fft.fft(x[..., 0]))])


def test_stft_follows_the_length_of_each_signal(rng):
    window = np.hanning(20).astype(np.float32)
    model, _ = node_model("STFT", [np.float32(0), 7, window])
    session = vke.Session(model)
    for length in (20, 131):
        x = random_array(rng, (2, length))
        frames = np.lib.stride_tricks.sliding_window_view(x, 20, axis=1)[:, ::7]
        assert_close(session.run(None, {"x0": x}), [in_parts(np.fft.rfft(frames * window))])
    with pytest.raises(vke.InputError, match="19 samples have no frames of 20"):
        session.run(None, {"x0": x[:, :19]})


def test_the_phase_of_a_constant_signal_can_be_taken_by_division():
    (spectra,) = run("STFT", [np.full((1, 16), -1, np.float32), 4, None, 8])
    real, imaginary = np.moveaxis(spectra, -1, 0)
    assert np.isfinite(imaginary / real).all()
    assert (imaginary[..., 0] > 0).all()  # so that the mean's phase is pi, as from atan2

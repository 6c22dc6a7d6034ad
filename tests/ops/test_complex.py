"""Complex arrays and Fourier transforms against NumPy, eagerly and compiled."""

import pickle
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose

import vkengine as vke
from support import assert_same, counting


def random_complex(rng, shape, dtype=np.complex64):
    return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)).astype(dtype)


@pytest.fixture(params=[np.complex64, np.complex128])
def dtype(request, device):
    if request.param is np.complex128 and "float64" not in device.info.features:
        pytest.skip("the device has no float64")
    return request.param


UNARY = """abs acos acosh angle asin asinh atan atanh conj cos cosh exp expm1 log log10 log1p log2
negative reciprocal round sign sin sinh sqrt square tan tanh"""
WITH_LIMITS = "acos acosh asinh atanh cosh exp log sinh sqrt tanh"


@pytest.mark.parametrize("name", UNARY.split())
def test_functions(rng, name):
    cuts = [complex(x, y) for x, y in [(-2, 0.0), (-2, -0.0), (3, 0.0), (0.0, 2), (-0.0, -2)]]
    z = np.complex64([*random_complex(rng, 40) * np.logspace(-4, 1, 40), *cuts])
    expected, actual = getattr(np, name)(z.astype(complex)), getattr(vke, name)(z).numpy()
    assert actual.dtype == getattr(np, name)(z).dtype
    assert_allclose(actual, expected, rtol=3e-6, atol=1e-7 if name.startswith("log") else 0)


@pytest.mark.parametrize("name", WITH_LIMITS.split())
def test_infinities_and_nans_are_the_standards(name):
    """They are C's, as NumPy's are. Where a part is not finite, C leaves some signs open."""
    sides = [0.0, 0.5, -2.0, np.inf, -np.inf, np.nan]
    z = np.complex64([complex(x, y) for x in sides for y in sides])
    with np.errstate(all="ignore"):
        actual, expected = getattr(vke, name)(z).numpy(), getattr(np, name)(z)
    for part in (np.real, np.imag):
        is_open = np.isnan(expected)
        a, b = (np.where(is_open, abs(part(x)), part(x)) for x in (actual, expected))
        assert_allclose(a, b, rtol=3e-6, atol=1e-7)


EXPRESSIONS = [
    "(z + w) * w - x / z",
    "z * (0.1 + 0.3j) + x * 1j - 0.7j",
    "(z * 1e25) / (w * 1e25)",
    "z**3 + z**-2 + z**0 + z**w + 2**z",
    "(0 * z) ** (abs(x) + 1)",
    "(z == z[0]) | (w != w) | xp.isnan(z) | ~xp.isfinite(z)",
    "z.real - z.imag * xp.astype(z, xp.bool)",
    "xp.concat([z.T[::-1], x.T]).reshape(-1)[[3, 1, 20]]",
    "xp.pad(xp.roll(xp.tril(z), 1, 0), 1)",
    "z[x > 0]",
    "z.sum(0) + z.mean() + xp.cumsum(z, 0) + xp.nanmean(z)",
    "z.var(0) + xp.std(z) + xp.nanvar(z) + xp.linalg.norm(z)",
    "z @ w.T + x @ z.T",
    "xp.vecdot(z, w) + xp.einsum('ij,ij->i', z, w)",
    "xp.linalg.solve(z[:, :3] + 4 * xp.eye(3, dtype=z.dtype), w)",
    "xp.linalg.pinv(z)",
    "xp.linalg.cholesky(xp.triu(z @ z.mT.conj()), upper=True)",
    "xp.linalg.eigvalsh(z[:, :3]) + xp.linalg.svdvals(z)",
    "xp.linalg.det(z[:, :3]) + xp.stack([xp.linalg.slogdet(w[:, 2:]).sign])",
    "z.prod(0) + xp.prod(w) + xp.prod(z[:0], axis=0)",
    "xp.cumulative_prod(z, axis=1, include_initial=True)",
    "xp.linspace(1 - 2j, 3j, 5, dtype=z.dtype) + xp.linspace(0, 1, 5, dtype=z.dtype)",
    "xp.repeat(xp.unique_all(xp.round(z)).values, xp.unique_counts(xp.round(z)).counts)",
    "xp.zeros_like(z) + xp.full(5, 0.1j, z.dtype) + xp.empty(0, z.dtype).sum()",
]


def assert_like(actual, expected):
    rtol = 200 * np.finfo(expected.dtype).eps if expected.dtype != bool else 0
    assert_allclose(actual.numpy(), expected, rtol=rtol, atol=rtol, strict=True)


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_expressions(rng, expression):
    check_expression(rng, expression, np.complex64)


def test_numbers_keep_the_precision_of_the_array(rng, dtype):
    check_expression(rng, "xp.where(x > 0, z * (0.1 + 0.3j), 0.7j)", dtype)


def check_expression(rng, expression, dtype):
    z, w, x = random_complex(rng, (3, 3, 5), dtype)
    data = {"z": z, "w": w, "x": x.real.copy()}
    arrays = {name: vke.asarray(x) for name, x in data.items()}
    assert_like(eval(expression, {"xp": vke, **arrays}), eval(expression, {"xp": np, **data}))


def test_compiled_functions_take_capture_write_and_return_them(rng):
    def step(z, x, gain):
        z[0, ::2] = 2j
        z[[2, 1], 1] *= x[:2, 0]
        z.imag += 1
        return {"y": np.fft.ifft(np.fft.fft(z, norm="ortho") * gain) + x + z.shape[0]}

    gain = random_complex(rng, 5)
    captured = vke.asarray(gain)
    compiled = vke.compile(lambda z, x: step(z, x, captured))
    for rows, place in [(3, vke.asarray), (4, np.copy)]:
        z, x = random_complex(rng, (rows, 5)), rng.random((rows, 5), np.float32)
        argument = place(z)
        assert_like(compiled(argument, x)["y"], step(z, x, gain)["y"])
        assert_like(vke.asarray(argument), z)
        captured *= 1j
        gain *= 1j


def test_views_share_elements_and_results_do_not():
    z = vke.asarray([1 + 2j, 3 + 4j])
    results = [z.conj(), +z, z.astype(z.dtype), z**1, vke.round(z), pickle.loads(pickle.dumps(z))]
    z[::-1][0] = 5j
    z.real[0] = 7
    z[[0]] += 1
    assert_same(z, np.complex64([8 + 2j, 5j]))
    assert [x.real.tolist() for x in results] == [[1, 3]] * len(results)
    assert repr(z) == "Array([8.+2.j, 0.+5.j], dtype=complex64)"


def test_dtypes():
    assert vke.result_type(vke.int64, 1j) == vke.asarray([1], complex).dtype == vke.complex64
    assert vke.result_type(vke.float64, vke.complex64) == vke.complex128
    assert vke.isdtype(vke.complex64, "complex floating")
    assert vke.finfo(vke.complex64).bits == 32


@pytest.mark.parametrize(
    "function",
    [
        vke.sort, vke.max, vke.median, vke.floor, vke.nn.relu, vke.fft.rfft,
        vke.histogram, vke.logical_not,
        lambda z: z < z, lambda z: z.astype(vke.float32), lambda z: z.real.clip(0, 1j),
        lambda z: z.real.__iadd__(z), lambda z: z[z],
    ],
)  # fmt: skip
def test_what_needs_real_numbers_says_so(function):
    with pytest.raises(vke.Error, match="complex"):
        function(vke.ones((2, 2), vke.complex64))


def assert_spectrum(actual, expected, dtype):
    assert actual.shape == expected.shape
    assert (actual.dtype.kind, np.finfo(actual.dtype).dtype) == (
        expected.dtype.kind,
        np.finfo(dtype).dtype,
    )
    error = np.linalg.norm(actual.numpy() - expected) / np.linalg.norm(expected)
    assert error < 8 * np.finfo(dtype).eps


@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
def test_transforms_along_an_axis(rng, dtype, name):
    z = random_complex(rng, (2, 300, 3), dtype)
    x = z.real if name in ("rfft", "ihfft") else z
    for n, norm in [(None, None), (1, None), (257, "ortho"), (17 * 19, "forward")]:
        expected = getattr(np.fft, name)(x.astype(np.result_type(x, float)), n, 1, norm)
        assert_spectrum(getattr(vke.fft, name)(x, n=n, axis=1, norm=norm), expected, dtype)


@pytest.mark.parametrize("name", ["fftn", "ifftn", "rfftn", "irfftn", "fft2", "irfft2"])
@pytest.mark.parametrize("options", [{}, {"s": (7, -1), "axes": (2, 0), "norm": "ortho"}])
def test_transforms_along_several(rng, name, options):
    z = random_complex(rng, (5, 6, 9))
    x = z.real if name == "rfftn" else z
    expected = getattr(np.fft, name)(x, **options)
    assert_spectrum(getattr(vke.fft, name)(x, **options), expected, z.dtype)


@pytest.mark.parametrize(
    "shape", [(11, 400), (3, 7 * 11 * 13), (2, 2048), (2, 32 * 3**7), (70_001, 6)]
)
def test_transforms_of_rows(rng, shape):
    z = random_complex(rng, shape)
    assert_spectrum(vke.fft.fft(z), np.fft.fft(z.astype(complex)), z.dtype)


def test_a_nan_stays_in_its_row_and_real_bins_are_real(rng):
    x = rng.standard_normal((3, 400), np.float32)
    x[1, 7] = np.nan
    spectra = vke.fft.rfft(x).numpy()
    assert np.isnan(spectra).any(1).tolist() == [False, True, False]
    assert not spectra[::2, [0, -1]].imag.any()


def test_a_long_prime_takes_few_passes(rng):
    z = random_complex(rng, 10_007)
    with counting() as rise:
        assert_spectrum(vke.fft.fft(z), np.fft.fft(z.astype(complex)), z.dtype)
    assert rise.dispatches < 10


def test_a_repeated_transform_keeps_its_tables():
    z = vke.ones(10_007, vke.complex64)
    vke.fft.fft(z)
    with mock.patch.object(np.fft, "fft", None):  # Bluestein's tables could not be made again.
        assert vke.fft.fft(z)[0].item() == pytest.approx(10_007)


@pytest.mark.parametrize("n", [1, 6, 7])
def test_frequencies_and_shifts(n):
    for name in ("fftfreq", "rfftfreq"):
        assert_allclose(getattr(vke.fft, name)(n, d=0.1), getattr(np.fft, name)(n, 0.1), rtol=1e-6)
    x = np.arange(3 * n).reshape(3, n)
    for name in ("fftshift", "ifftshift"):
        assert_same(getattr(vke.fft, name)(x), getattr(np.fft, name)(x))


def test_nothing_padded_transforms_to_zeros():
    assert_same(vke.fft.rfft(vke.ones((2, 0)), n=4), np.zeros((2, 3), np.complex64))


@pytest.mark.parametrize("options", [{"n": 0}, {"axis": 2}, {"norm": "unit"}])
def test_bad_transforms(options):
    with pytest.raises(vke.InputError):
        vke.fft.fft(vke.ones(4), **options)

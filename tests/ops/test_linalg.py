"""Factorizations are judged by residuals and orthogonality, and all else against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import vkengine as vke
from support import device_without, random_array, relative_error
from vkengine import linalg


@pytest.fixture(params=[np.float32, np.float64])
def dtype(request, device):
    if request.param is np.float64 and "float64" not in device.info.features:
        pytest.skip("the device has no float64")
    return request.param


def hard_matrices(rng, rows, columns, dtype):
    """Random, ill-conditioned, of low rank, with equal singular values, and at extreme scales."""
    size = min(rows, columns)
    u, _, vh = np.linalg.svd(random := rng.standard_normal((rows, columns)), full_matrices=False)
    spectra = np.logspace(0, -12, size), np.arange(size) < 2, 1 + np.arange(size) % 2
    plain = np.ones_like(random), np.zeros_like(random), np.eye(rows, columns)
    shaped = [u * spectrum @ vh for spectrum in spectra]
    scaled = random * np.logspace(-10, 0, columns), random * 1e25, random * 1e-25
    return np.array([random, *shaped, *plain, *scaled], dtype)


def assert_near(actual, expected, dtype):
    """Each matrix or vector of a batch, to a few roundings for each element of a side."""
    assert actual.shape == expected.shape
    for a, b in zip(actual, expected, strict=True):
        assert relative_error(a, b) <= (8 + max(b.shape)) * np.finfo(dtype).eps


def assert_orthonormal(q, dtype):
    assert q.dtype == dtype
    products = q.mT.astype(np.longdouble) @ q  # A long float64 sum would itself be too rough.
    assert_near(products, np.broadcast_to(np.eye(q.shape[-1]), products.shape), dtype)


def on_host(results):
    return [x.numpy() for x in results]


@pytest.mark.parametrize(
    ("shape", "mode"),
    [((1, 1), "reduced"), ((7, 12), "reduced"), ((19, 5), "complete"), ((2100, 3), "reduced")],
)
def test_qr(rng, dtype, shape, mode):
    x = hard_matrices(rng, *shape, dtype)
    q, r = on_host(linalg.qr(x, mode=mode))
    assert_orthonormal(q, dtype)
    assert_near(q.astype(float) @ r, x, dtype)
    assert not np.tril(r, -1).any()
    assert_allclose(r[0], np.linalg.qr(x[0], mode).R, atol=1e-3)


@pytest.mark.parametrize(("shape", "full"), [((6, 11), True), ((37, 13), False)])
def test_svd(rng, dtype, shape, full):
    x = hard_matrices(rng, *shape, dtype)
    u, s, vh = on_host(linalg.svd(x, full_matrices=full))
    expected, size = np.linalg.svd(x.astype(float), full), min(shape)
    assert (u.shape, vh.shape) == (expected.U.shape, expected.Vh.shape)
    assert_orthonormal(u, dtype)
    assert_orthonormal(vh.mT, dtype)
    assert_near(u[..., :size].astype(float) * s[:, None] @ vh[:, :size], x, dtype)
    assert_near(s, expected.S, dtype)
    assert_near(linalg.svdvals(x).numpy(), expected.S, dtype)


@pytest.mark.parametrize("size", [4, 13])
def test_eigh(rng, dtype, size):
    x = hard_matrices(rng, size, size, dtype)
    x = np.concatenate([x + x.mT, x[:7] @ x[:7].mT])
    values, vectors = on_host(linalg.eigh(np.tril(x)))
    assert_orthonormal(vectors, dtype)
    assert_near(vectors.astype(float) * values[:, None] @ vectors.mT, x, dtype)
    assert_near(values, np.linalg.eigvalsh(x.astype(float)), dtype)


@pytest.mark.parametrize("size", [1, 37])
def test_elimination(rng, dtype, size):
    a, b = random_array(rng, (3, size, size), dtype), random_array(rng, (size, 2), dtype)
    a[0] = hard_matrices(rng, size, size, dtype)[1] + 1e-5 * a[0]
    x = linalg.solve(a, b).numpy().astype(float)
    scale = np.linalg.matrix_norm(a) * np.linalg.matrix_norm(x)
    assert np.all(np.linalg.matrix_norm(a @ x - b) <= 4 * np.finfo(dtype).eps * scale)
    square = a[1:] @ a[1:].mT + np.eye(size, dtype=dtype)
    root = linalg.cholesky(np.tril(square)).numpy()
    assert_near(root.astype(float) @ root.mT, square, dtype)
    assert not np.triu(root, 1).any()


EXPRESSIONS = [
    "la.det(square)",
    "la.slogdet(square).sign",
    "la.slogdet(square).logabsdet",
    "la.inv(square)",
    "la.solve(square, x[0, 0])",
    "la.cholesky(square @ square.mT, upper=True)",
    *(f"la.matrix_power(square, {n})" for n in (0, 5, -2)),
    "la.pinv(x)",
    "la.pinv(x[:, :, :1] * x[:, :1], rtol=1e-4)",
    "la.matrix_rank(x[:, :, :2] @ x[:, :2])",
    *(f"la.matrix_norm(x, ord={p})" for p in ("'fro'", "'nuc'", 1, -2, "-np.inf")),
    *(f"la.vector_norm(x, axis=(0, 2), ord={p})" for p in (0, 1, 3, -1, "np.inf")),
    "la.norm(x)",
    "la.norm(x, 1, (2, 0), True)",
    "la.cross(x[..., :3], x[0, 0, 1:])",
    "la.outer(x[0, 0], x[1, 1])",
    "la.trace(x, offset=-1)",
    "la.svd(x[:, :1, :1]).S",
    "la.eigvalsh(x[:, :1, :1])",
    "la.det(x[:, :0, :0])",
    "la.inv(square[:0])",
    "la.qr(x[..., :0], mode='complete').Q",
    "la.svd(x[:, :0]).Vh",
    "la.eigh(x[:, :0, :0]).eigenvalues",
    "la.pinv(x[:, :0])",
]


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_against_numpy(rng, expression):
    x = random_array(rng, (2, 5, 4))
    data = {"x": x, "square": (x[:, :4] / 4 + np.eye(4, dtype=np.float32))[:, [1, 0, 2, 3]]}
    expected = eval(expression, {"la": np.linalg, "np": np, **data})
    arrays = {name: vke.asarray(value) for name, value in data.items()}
    actual = eval(expression, {"la": linalg, "np": np, **arrays}).numpy()
    assert_allclose(actual, expected, rtol=1e-4, atol=1e-4, strict=True)


def test_a_bad_matrix_gives_nan_and_spares_its_batch():
    x = np.float32([[[2, 1], [1, 2]], [[3, 3], [3, 3]], [[1, 0], [np.nan, 1]]])
    for function, is_bad in [
        (linalg.inv, [False, True, True]),
        (linalg.cholesky, [False, True, True]),
        *((f, [False, False, True]) for f in (linalg.det, linalg.eigvalsh, linalg.pinv)),
        (lambda x: linalg.qr(x).Q, [False, False, True]),
    ]:
        nans = np.isnan(function(x).numpy()).reshape(3, -1)
        assert nans.all(1).tolist() == nans.any(1).tolist() == is_bad
    assert [y.item() for y in linalg.slogdet(x[1])] == [0, -np.inf]


def test_compiled_functions_keep_full_precision(rng):
    def fit(x):
        return np.linalg.solve(x[:, :3] + 9 * vke.eye(3), x.mT), np.linalg.pinv(x)

    compiled = vke.compile(fit, precision="fp16")
    for shape in [(2, 5, 3), (3, 7, 3)]:
        x = random_array(rng, shape)
        expected = np.linalg.solve(x[:, :3] + 9 * np.eye(3), x.mT), np.linalg.pinv(x)
        for actual, wanted in zip(compiled(x), expected, strict=True):
            assert relative_error(actual, wanted) < 1e-5


def test_many_right_hand_sides(rng):
    b = random_array(rng, (2, 70_001))
    assert_allclose(linalg.solve([[0, 1], [2, 0]], b).numpy(), [b[1] / 2, b[0]], rtol=1e-6)


def test_dtypes():
    assert linalg.inv(np.eye(2, dtype=np.float16)).dtype == np.float16
    assert linalg.det([[1, 2], [3, 4]]).dtype == np.float32
    with pytest.raises(vke.UnsupportedError, match="float64"):
        linalg.det(vke.asarray(np.eye(2), device=device_without("float64")))


@pytest.mark.parametrize(
    "call",
    [
        lambda: linalg.inv(vke.ones((2, 3))),
        lambda: linalg.svd(vke.ones(3)),
        lambda: linalg.solve(vke.eye(2), vke.ones(3)),
        lambda: linalg.qr(vke.eye(2), mode="r"),
        lambda: linalg.matrix_norm(vke.eye(2), ord=3),
        lambda: linalg.cross([1, 2], [3, 4]),
    ],
)
def test_bad_arguments(call):
    with pytest.raises(vke.InputError):
        call()

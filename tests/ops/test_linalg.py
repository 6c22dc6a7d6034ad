"""Factorizations are judged by residuals and orthogonality, and all else against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import vkengine as vke
from support import device_posing_as, device_without, random_array, relative_error
from vkengine import linalg


@pytest.fixture(params=[np.float32, np.float64, np.complex64])
def dtype(request, device):
    if request.param is np.float64 and "float64" not in device.info.features:
        pytest.skip("the device has no float64")
    return request.param


def random_matrices(rng, shape, dtype):
    real, imag = rng.standard_normal((2, *shape))
    return (real + 1j * imag if np.dtype(dtype).kind == "c" else real).astype(dtype)


def wide(x):
    return x.astype(np.result_type(x, float))


def adjoint(x):
    return x.mT.conj()


def hard_matrices(rng, rows, columns, dtype):
    """Random, ill-conditioned, of low rank, with equal singular values, and at extreme scales."""
    size = min(rows, columns)
    random = wide(random_matrices(rng, (rows, columns), dtype))
    u, _, vh = np.linalg.svd(random, full_matrices=False)
    spectra = np.logspace(0, -12, size), np.arange(size) < 2, 1 + np.arange(size) % 2
    plain = np.ones_like(random), np.zeros_like(random), np.eye(rows, columns)
    shaped = [u * spectrum @ vh for spectrum in spectra]
    scaled = random * np.logspace(-10, 0, columns), random * 1e25, random * 1e-25
    return np.array([random, *shaped, *plain, *scaled], dtype)


def assert_near(actual, expected, dtype):
    """Each matrix or vector of a batch, to a few roundings for each element of a side."""
    assert actual.shape == expected.shape
    for a, b in zip(actual, expected, strict=True):
        allowed = (8 + min(max(b.shape), 50)) * np.finfo(dtype).eps
        assert np.linalg.norm(wide(a) - b) <= allowed * np.linalg.norm(wide(b))


def assert_orthonormal(q, dtype):
    assert q.dtype == dtype
    products = adjoint(q).astype(np.clongdouble) @ q  # A long float64 sum would be too rough.
    assert_near(products, np.broadcast_to(np.eye(q.shape[-1]), products.shape), dtype)


def on_host(results):
    return [x.numpy() for x in results]


@pytest.mark.parametrize(
    ("shape", "mode"),
    [((1, 1), "reduced"), ((7, 12), "reduced"), ((45, 35), "complete"), ((2100, 3), "reduced")],
)
def test_qr(rng, dtype, shape, mode):
    x = hard_matrices(rng, *shape, dtype)
    q, r = on_host(linalg.qr(x, mode=mode))
    assert_orthonormal(q, dtype)
    assert_near(wide(q) @ r, x, dtype)
    assert not np.tril(r, -1).any()
    expected = np.linalg.qr(x[0], mode).R
    if dtype is np.complex64:  # Its diagonal is positive, and NumPy's has either sign.
        expected[: min(shape)] *= np.sign(expected.diagonal())[:, None]
    assert_allclose(r[0], expected, atol=1e-3)


@pytest.mark.parametrize(("shape", "full"), [((6, 11), True), ((37, 13), False), ((35, 35), True)])
def test_svd(rng, dtype, shape, full):
    x = hard_matrices(rng, *shape, dtype)
    u, s, vh = on_host(linalg.svd(x, full_matrices=full))
    expected, size = np.linalg.svd(wide(x), full), min(shape)
    assert (u.shape, vh.shape) == (expected.U.shape, expected.Vh.shape)
    assert_orthonormal(u, dtype)
    assert_orthonormal(adjoint(vh), dtype)
    assert_near(wide(u[..., :size]) * s[:, None] @ vh[:, :size], x, dtype)
    assert_near(s, expected.S, dtype)
    assert_near(linalg.svdvals(x).numpy(), expected.S, dtype)


@pytest.mark.parametrize("size", [4, 70])
def test_eigh(rng, dtype, size):
    x = hard_matrices(rng, size, size, dtype)
    x = np.concatenate([x + adjoint(x), x[:7] @ adjoint(x[:7])])
    values, vectors = on_host(linalg.eigh(np.tril(x)))
    assert_orthonormal(vectors, dtype)
    assert_near(wide(vectors) * values[:, None] @ adjoint(vectors), x, dtype)
    assert_near(values, np.linalg.eigvalsh(wide(x)), dtype)


@pytest.mark.parametrize("size", [3, 64 + 17])
def test_elimination(rng, dtype, size):
    a, b = random_matrices(rng, (3, size, size), dtype), random_matrices(rng, (size, 2), dtype)
    a[0] = hard_matrices(rng, size, size, dtype)[1] + 1e-5 * a[0]
    x = wide(linalg.solve(a, b).numpy())
    scale = np.linalg.matrix_norm(a) * np.linalg.matrix_norm(x)
    assert np.all(np.linalg.matrix_norm(a @ x - b) <= 4 * np.finfo(dtype).eps * scale)
    square = a[1:] @ adjoint(a[1:]) + np.eye(size, dtype=dtype)
    root = linalg.cholesky(np.tril(square)).numpy()
    assert_near(wide(root) @ adjoint(root), square, dtype)
    assert not np.triu(root, 1).any()


def test_complex128(rng, device):
    if "float64" not in device.info.features:
        pytest.skip("the device has no float64")
    x = random_matrices(rng, (1, 70, 70), np.complex128)
    square = x @ adjoint(x)
    root = linalg.cholesky(square).numpy()
    assert_near(root @ adjoint(root), square, np.complex128)
    assert_near(linalg.eigvalsh(square).numpy(), np.linalg.eigvalsh(square), np.complex128)


def test_pivots_are_found_among_more_rows_than_a_workgroup_has(rng):
    """Without its own pivot, no column of a nearly permuted matrix could be eliminated."""
    size = 2 * 256 + 3
    a = np.float32([rng.permutation(np.eye(size)) for _ in range(2)])
    a += 1e-6 * random_array(rng, a.shape)
    b = random_array(rng, (size, 1))
    assert_near(linalg.solve(a, b).numpy(), np.linalg.solve(wide(a), b), np.float32)
    assert_allclose(linalg.det(a).numpy(), np.linalg.det(wide(a)), rtol=1e-4)


def test_eigenvalues_in_tight_clusters():
    """Copies of Wilkinson's matrix, weakly joined, are the classic trap for divide and conquer."""
    diagonal = np.tile(abs(np.arange(21) - 10.0), 4)
    below = [np.diag(np.where(np.arange(83) % 21 == 20, glue, 1), -1) for glue in (0, 1e-7, 1e-3)]
    x = np.float32([np.diag(diagonal) + band + band.T for band in below])
    values, vectors = on_host(linalg.eigh(x))
    assert_orthonormal(vectors, np.float32)
    assert_near(wide(vectors) * values[:, None] @ vectors.mT, x, np.float32)
    assert (np.diff(values) >= 0).all()


@pytest.mark.parametrize(("rows", "columns", "rank"), [(2, 2, 1), (3, 3, 2), (3, 2, 1), (4, 4, 1)])
def test_ranks_of_small_singular_matrices(rng, rows, columns, rank):
    x = rng.integers(-9, 10, (500, rows, rank)) @ rng.integers(-9, 10, (500, rank, columns))
    assert_array_equal(linalg.matrix_rank(x).numpy(), np.linalg.matrix_rank(x))


def test_a_batch_that_is_longer_than_a_binding(rng):
    device = device_posing_as(binding_bytes=1 << 15)
    x = random_array(rng, (150, 9, 7))
    u, s, vh = on_host(linalg.svd(vke.asarray(x, device=device), full_matrices=False))
    assert_near(wide(u) * s[:, None] @ vh, x, np.float32)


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

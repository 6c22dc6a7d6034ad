"""Operators at the sizes and values that PyTorch's own samples leave out."""

from functools import partial

import pytest

import vkengine as vke
from torch_support import assert_close, compiled

torch = pytest.importorskip("torch", reason="needs the `export` extra")

assert_same = partial(torch.testing.assert_close, rtol=0, atol=0, equal_nan=True)


def in_groups(x, weights, ends):
    y = x.new_zeros(len(x), weights.shape[2])
    for matrix, start, end in zip(weights, [0, *ends], ends, strict=False):
        y[start:end] = x[start:end] @ matrix
    return y


def test_grouped_products_of_transformers_at_many_sizes():
    pytest.importorskip("transformers.integrations.moe", reason="needs the `export` extra")
    weights = torch.randn(4, 21, 7)
    weights[1] = torch.nan  # It never gets a row.
    fast = compiled(lambda x, ends: torch.ops.transformers.grouped_mm_fallback(x, weights, ends))
    for rows, ends in [(5, [2, 2, 2, 5]), (7, [0, 0, 3, 4]), (101, [33, 33, 97, 99])]:
        x = torch.randn(rows, 21)
        assert_close(fast(x, torch.tensor(ends, dtype=torch.int32)), in_groups(x, weights, ends))


def test_grouped_products_cut_rows_or_columns():
    def products(x, weights, ends):
        return torch._grouped_mm(x, weights, ends), torch._grouped_mm(weights.mT, x.T, ends)

    x, weights = (torch.randint(-3, 4, shape).bfloat16() for shape in [(40, 16), (3, 16, 8)])
    by_rows, by_columns = compiled(products)(x, weights, torch.tensor([8, 8, 40]).int())
    assert_same(by_rows, in_groups(x, weights, [8, 8, 40]))
    assert_same(by_columns, by_rows.T)


def test_the_weights_of_experts_are_rearranged_only_once():
    class Experts(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weights = torch.nn.Parameter(torch.randn(64, 32, 48).bfloat16())

        def forward(self, x, ends):
            return torch._grouped_mm(x, self.weights, ends)

    experts = Experts()
    fast, given = compiled(experts), (torch.randn(2, 32).bfloat16(), torch.full((64,), 2).int())
    fast(*given)
    with vke.profile() as report:
        fast(*given)
    others = [x.bytes for x in report.kernels if not x.name.startswith("experts")]
    assert 0 < sum(others) < experts.weights.nbytes


@pytest.mark.parametrize(
    ("bins", "low", "high"), [(49, 0, 49), (384, 0, 383), (30, -1, 2), (7, 0, 0)]
)
def test_histc_at_the_edges_of_its_bins(bins, low, high):
    x = torch.cat([torch.arange(-2.0, 400), torch.arange(-11, 22) / 10, torch.randn(99)])
    if low != high:
        x = torch.cat([x, torch.tensor([torch.nan, torch.inf, -torch.inf])])
    count = partial(torch.histc, bins=bins, min=low, max=high)
    assert_same(compiled(count)(x), count(x))


def test_histc_needs_a_finite_range():
    fast = compiled(lambda x: torch.histc(x, 3))
    assert fast(torch.tensor([5.0, 5.0])).tolist() == [0, 2, 0]
    with pytest.raises(vke.InputError, match="finite"):
        fast(torch.tensor([5.0, torch.nan]))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.int8, torch.bool])
def test_running_extremes_of_long_lines_with_ties(dtype):
    x = (torch.randint(-3, 1, (3, 4501)) - torch.arange(4501, 0, -1) // 50).to(dtype)
    if dtype.is_floating_point:
        x[1, [2100, 4000]], x[2, :9] = torch.nan, -torch.inf

    def extremes(x):
        return [tuple(pair) for pair in (x.cummax(1), x.flip(1).cummin(1), x.cummax(0))]

    assert_same(compiled(extremes)(x), extremes(x))


def test_searching_many_lines():
    def places(lines, x):
        ordered, order = lines.sort()
        left = torch.searchsorted(ordered, x, out_int32=True)
        return left, torch.searchsorted(lines, x, right=True, sorter=order)

    fast = compiled(places)
    for length in 7, 8, 37, 1:
        lines, x = (torch.randint(9, (2, 3, n)).float() for n in (length, 11))
        x[..., :3] = torch.tensor([torch.nan, torch.inf, -torch.inf])
        assert_same(fast(lines, x), places(lines, x))


@pytest.mark.parametrize("dtype", [torch.float32, torch.complex64])
@pytest.mark.parametrize(("upper", "left", "unit"), [(False, True, True), (True, False, False)])
def test_triangular_systems_read_only_their_triangle(dtype, upper, left, unit):
    a = torch.randn(2, 1, 75, 75, dtype=dtype) / 20 + 2 * torch.eye(75)
    unread = torch.ones(75, 75, dtype=torch.bool).triu(int(not unit))
    a[..., unread.T if upper else unread] = torch.nan
    b = torch.randn((3, 75, 5) if left else (3, 5, 75), dtype=dtype)
    solve = partial(torch.linalg.solve_triangular, upper=upper, left=left, unitriangular=unit)
    assert_close(compiled(solve)(a, b), solve(a, b))


def test_a_singular_triangle_gives_nan():
    a = torch.tensor([[[1.0, 0], [1, 0]], [[1, 0], [1, 2]]])
    solve = partial(torch.linalg.solve_triangular, upper=False)
    singular, regular = compiled(solve)(a, torch.ones(2, 1))
    assert singular.isnan().all()
    assert regular.tolist() == [[1], [0]]


def test_products_of_integers_truncate_their_factors():
    operands = [torch.randint(-9, 9, shape) for shape in [(5,), (5, 7), (7,)]]
    product = partial(torch.addmv, beta=2.7, alpha=-1.6)
    assert_same(compiled(product)(*operands), product(*operands))


def test_take_with_indices_of_any_shape():
    x, fast = torch.randn(3, 5).T, compiled(lambda x, indices: x.take(indices))
    for indices in torch.tensor(-2), torch.tensor([[14, 0, -15]]):
        assert_same(fast(x, indices), x.take(indices))
    with pytest.raises(vke.InputError, match="out of range"):
        fast(x, torch.tensor([[15, 0, 0]]))


@pytest.mark.parametrize("is_complex", [False, True])
def test_overlapping_frames_are_added_up(is_complex):
    frames = torch.randn(2, 12 if is_complex else 7, 9, dtype=torch.complex64)
    window = torch.hann_window(12)
    sound = partial(torch.istft, n_fft=12, hop_length=5, window=window, return_complex=is_complex)
    assert_close(compiled(sound)(frames), sound(frames))

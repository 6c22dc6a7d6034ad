"""`torch.compile(backend="vkengine")` behaves as eager PyTorch does."""

import copy
import gc
import re
from pathlib import Path

import pytest

import vkengine as vke
from torch_support import assert_close, compiled

torch = pytest.importorskip("torch", reason="needs the `export` extra")
nn, F = torch.nn, torch.nn.functional


def kernels_of(function, *args):
    function(*args)
    with vke.profile() as report:
        function(*args)
    return [kernel.name for kernel in report.kernels]


@pytest.fixture(autouse=True)
def no_grad():
    with torch.no_grad():
        yield


def test_dynamic_sizes_need_one_trace(device):
    layer = nn.Linear(5, 3)

    def function(x):
        return layer(x).reshape(x.shape[0] * x.shape[1], -1)[1:] / x.shape[1], x.shape[0] // 2

    fast, before = compiled(function, dynamic=True), device.stream.trace_count
    for shape in [(4, 6, 5), (7, 2, 5), (3, 9, 5)]:
        x = torch.randn(shape)
        assert_close(fast(x), function(x))
    assert device.stream.trace_count == before + 1


def test_layers_reach_the_fast_kernels():
    def block(x, weight):
        heads = F.linear(F.layer_norm(x, [16]), weight).view(2, 9, 2, 8).transpose(1, 2)
        return F.scaled_dot_product_attention(heads, heads, heads, is_causal=True)

    x, weight = torch.randn(2, 9, 16), nn.Parameter(torch.randn(16, 16) / 4)
    assert_close(compiled(block)(x, weight), block(x, weight))
    names = kernels_of(compiled(block), x, weight)
    assert any(name.startswith("attention") for name in names)
    assert "reduce" not in names


def test_batch_norm_joins_its_convolution():
    layers = nn.Sequential(nn.Conv2d(8, 8, 3, padding=1), nn.BatchNorm2d(8)).eval()
    for tensor in layers[1].state_dict().values():
        tensor.copy_(torch.rand(tensor.shape) + 0.5)
    x = torch.randn(2, 8, 7, 5).to(memory_format=torch.channels_last)
    assert_close(compiled(lambda x: (layers(x) + x).relu())(x), (layers(x) + x).relu())


CHANGES = {
    "load_state_dict": lambda m: m.load_state_dict(nn.Linear(40, 30).state_dict()),
    "assign": lambda m: m.load_state_dict(nn.Linear(40, 30).state_dict(), assign=True),
    "one element": lambda m: m.weight[7, 3].fill_(9),
    "through data": lambda m: m.weight.data.mul_(2),
    "new data": lambda m: setattr(m.weight, "data", torch.randn(30, 40)),
}


def test_weights_are_packed_again_only_when_they_change(device):
    layer, x = nn.Linear(40, 30), torch.randn(3, 40)
    fast = compiled(layer)
    fast(x)
    for name, change in CHANGES.items():
        before = device.stream.trace_count
        change(layer)
        for _ in range(3):
            assert_close(fast(x), layer(x))
        assert device.stream.trace_count == before + 1, name


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_run_on_outdated_weights_leaves_no_error_behind(device, precision):
    table = nn.Embedding(5, 3)
    table.register_buffer("shift", torch.tensor(3))

    def function(x):
        rows = table(x + table.shift)
        return rows[x >= 0]  # Its shape depends on data, so the host steps in midway.

    fast = compiled(function, options={"precision": precision})
    for _ in range(3):
        fast(torch.tensor([0, 1]))
    table.shift.zero_()
    x = torch.tensor([3, 4])
    assert_close(fast(x), function(x), 1e-3)
    device.synchronize()


def test_a_change_of_weights_uses_up_no_seed():
    layer, x = nn.Linear(40, 30), torch.randn(3, 40)
    fast = compiled(lambda x: F.dropout(layer(x), 0.5))
    for _ in range(3):
        fast(x)
    layer.weight.mul_(2)
    outcomes = []
    for _ in range(2):
        torch.manual_seed(1)
        outcomes.append((fast(x), torch.rand(1)))
    assert_close(*outcomes)


def test_graphs_share_packed_weights_and_free_them_with_the_module(device):
    layer = nn.Linear(1024, 512)
    fast = compiled(layer)
    gc.collect()
    before = device.pool.bytes_in_use
    for rows in (2, 3):  # The second has a graph of its own, with a dynamic size.
        fast(torch.randn(rows, 1024))
    assert 1 <= (device.pool.bytes_in_use - before) / layer.weight.nbytes < 1.9
    del layer, fast
    gc.collect()
    assert device.pool.bytes_in_use - before < 1 << 20


def test_like_modules_share_a_graph_but_not_weights(device):
    layers, x = [nn.Linear(40, 30) for _ in range(2)], torch.randn(3, 40)
    fast, before = compiled(lambda layer, x: layer(x)), device.stream.trace_count
    for layer in layers * 2:
        assert_close(fast(layer, x), layer(x))
    assert device.stream.trace_count == before + 2


def test_a_module_made_in_inference_mode_runs():
    with torch.inference_mode():
        layer, x = nn.Linear(40, 30), torch.randn(3, 40)
        fast = compiled(layer)
        for _ in range(2):
            assert_close(fast(x), layer(x))
            layer.weight.mul_(2)


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(4))

    def forward(self, x):
        self.total += x.sum(0)
        x[:, 1:3].mul_(2)
        return x + self.total


def test_writes_reach_inputs_and_buffers(device):
    module, x = Counting(), torch.randn(3, 4)
    reference, y = copy.deepcopy(module), x.clone()
    fast, before = compiled(module), device.stream.trace_count
    for _ in range(3):
        assert_close((fast(x), x, module.total), (reference(y), y, reference.total))
    assert device.stream.trace_count == before + 1


def test_a_buffer_that_keeps_changing_stops_being_packed(device):
    module, x = Counting(), torch.randn(4)
    fast, before = compiled(lambda x: x + module.total), device.stream.trace_count
    for _ in range(6):
        module.total += 1
        assert_close(fast(x), x + module.total)
    assert device.stream.trace_count == before + 3


@pytest.mark.parametrize("dynamic", [False, True])
def test_results_have_the_strides_and_the_sharing_of_eager_ones(dynamic):
    def function(x):
        y = x.T * 2
        return y, y[1:, 2], x[:, 1::2], (x + 1).permute(1, 0)

    x, outcomes = torch.randn(5, 4), []
    for run in (function, compiled(function, dynamic=dynamic)):
        results = run(given := x.clone())
        results[1].zero_()
        results[2].fill_(7)
        outcomes.append((given, results, [y.stride() for y in results]))
    assert_close(*outcomes)


def test_inputs_that_overlap_see_each_others_writes():
    def function(a, b):
        a.add_(1)
        return b * 2

    x, y = torch.arange(6.0), torch.arange(6.0)
    assert_close((compiled(function)(x[:4], x[2:]), x), (function(y[:4], y[2:]), y))


def test_it_runs_with_gradients_on_but_has_no_backward():
    layer, x = nn.Linear(40, 30), torch.randn(3, 40)

    def function(x):
        with torch.no_grad():
            doubled = x * 2
        return layer(doubled), doubled

    with torch.enable_grad():
        y, doubled = compiled(function)(x)
        assert torch.is_grad_enabled()
        assert_close(y.relu_(), function(x)[0].relu())
        assert not doubled.requires_grad
        with pytest.raises(vke.UnsupportedError, match="is for inference"):
            y.sum().backward()


def test_unsupported_operators_are_listed_together():
    fast = compiled(lambda x: torch.special.airy_ai(x) + torch.linalg.matrix_exp(x))
    with pytest.raises(vke.UnsupportedError, match=r"special_airy_ai .*linalg_matrix_exp"):
        fast(torch.eye(2))


@pytest.mark.parametrize(
    ("options", "message"), [({"precision": "int8"}, "not 'int8'"), ({"speed": 2}, "'speed'")]
)
def test_bad_options_are_named(options, message):
    with pytest.raises(vke.InputError, match=message):
        compiled(torch.relu, options=options)(torch.ones(2))


@pytest.mark.parametrize("index", [5, -1])
def test_an_index_out_of_range_is_an_error(index):
    with pytest.raises(vke.InputError, match="embedding"):
        compiled(nn.Embedding(5, 3))(torch.tensor([0, index]))


def test_a_graph_break_is_reported(caplog):
    def function(x):
        y = x * 2
        torch._dynamo.graph_break()
        return y + 1

    assert_close(compiled(function, fullgraph=False)(torch.ones(2)), torch.full([2], 3.0))
    assert "PyTorch runs that step on the CPU" in caplog.text


def test_shapes_and_branches_may_depend_on_data():
    def function(x):
        kept = x[x > 0]
        return torch.cond(x.sum() > 0, torch.neg, torch.exp, (x,)), kept * kept.shape[0]

    fast = compiled(function)
    for x in torch.tensor([[3.0, -1, 2], [-3, 1, -2], [-1, -1, -1]]):
        assert_close(fast(x), function(x))


def test_random_numbers_follow_the_seed():
    fast, x = compiled(lambda x: F.dropout(x, 0.25)), torch.ones(4000)
    first, second = fast(x), fast(x)
    torch.manual_seed(0)
    assert torch.equal(fast(x), first)
    assert not torch.equal(first, second)
    assert (first == 0).float().mean() == pytest.approx(0.25, abs=0.03)
    assert_close(first.max(), x.max() / 0.75)


def test_random_numbers_have_their_distributions():
    def draw(x):
        return (
            torch.normal(x, 2.0),
            torch.randn(x.shape, generator=None),
            torch.randint_like(x, 2, 5),
        )

    wide, standard, whole = compiled(draw)(torch.full((4000,), 3.0))
    assert torch.std_mean(wide) == pytest.approx((2, 3), abs=0.15)
    assert torch.std_mean(standard) == pytest.approx((1, 0), abs=0.08)
    assert whole.unique().tolist() == [2, 3, 4]


@pytest.mark.parametrize(
    ("dtype", "precision", "tolerance"),
    [(torch.float32, "fp16", 5e-3), (torch.float16, "fp32", 5e-3), (torch.bfloat16, "fp32", 3e-2)],
)
def test_half_precision(dtype, precision, tolerance):
    layers = nn.Sequential(nn.Linear(40, 30), nn.LayerNorm(30), nn.GELU()).to(dtype)
    x = torch.randn(3, 40, dtype=dtype)
    assert_close(compiled(layers, options={"precision": precision})(x), layers(x), tolerance)


def test_complex_tensors_go_in_and_out():
    def rotate(x, turns):
        turned = torch.view_as_complex(x.unflatten(-1, (-1, 2))) * turns
        return turned, torch.view_as_real(turned).flatten(-2)

    fast = compiled(rotate)
    for length in 3, 5, 6:
        x, turns = torch.randn(length, 8), torch.randn(length, 4, dtype=torch.complex64).conj()
        assert_close(fast(x, turns), rotate(x, turns))


def test_dtypes_combine_as_in_pytorch():
    def function(small, whole, half, flags):
        wide = torch.tensor(2.5)
        return (
            *(small + 300, small * whole, small / 2, whole * 0.5, half * wide, half * 1e5),
            *(whole > 1.5, flags + flags, flags.sum(), flags * 2, small.float().to(torch.int8)),
            *(whole // -2, whole % -2, torch.div(whole, -2, rounding_mode="trunc"), small.exp()),
        )

    whole = torch.tensor([-3, 1, 2])
    inputs = whole.abs().byte(), whole, whole.half() / 64, whole > 0
    assert_close(compiled(function)(*inputs), function(*inputs))


def test_the_guide_runs():
    guide = Path(__file__).parents[2] / "docs" / "pytorch.md"
    blocks = re.findall(r"^```python\n(.*?)^```", guide.read_text(), re.MULTILINE | re.DOTALL)
    assert blocks
    with torch.enable_grad():
        for block in blocks:
            exec(block, {"__name__": "__main__"})

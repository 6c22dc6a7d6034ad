import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose

import vkengine as vke

torch = pytest.importorskip("torch", reason="needs the `export` extra")
nn, Dim = torch.nn, torch.export.Dim


def assert_close(actual, expected):
    assert_allclose(np.asarray(actual), expected.detach().numpy(), rtol=2e-5, atol=2e-5)


class Pair(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 3)

    def forward(self, a, b, scale):
        return {"sum": self.layer(a + b) * scale, "rows": a.shape[0]}


@pytest.fixture(scope="module")
def pair():
    module, x, rows = Pair(), torch.zeros(3, 4), {0: Dim("rows", max=9)}
    shapes = {"a": rows, "b": rows, "scale": None}
    return module, vke.from_torch(module, {"a": x, "b": x, "scale": 2}, shapes)


def test_it_takes_any_arrays_at_any_allowed_size(pair):
    module, net = pair
    for rows in (1, 3, 9):
        a, b = torch.randn(2, rows, 4)
        for convert in (vke.asarray, torch.Tensor.numpy, torch.clone):
            result = net(scale=2, b=convert(b), a=convert(a))
            assert isinstance(result["sum"], vke.Array)
            assert_close(result["sum"], module(a, b, 2)["sum"])
            assert result["rows"] == rows


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"a": np.ones((3, 5), np.float32)}, r"'a' has shape \(3, 5\).*from 0 to 9, 4\)"),
        ({"a": np.ones((10, 4), np.float32)}, "from 0 to 9"),
        ({"b": np.ones((1, 4), np.float32)}, r"'b' has shape \(1, 4\)"),
        ({"b": np.ones((3, 4))}, "'b' is float64"),
        ({"b": [1.0]}, "passed as the examples were"),
        ({"scale": 3}, "'scale' was exported as 2"),
        ({"c": 1}, "passed as the examples were"),
    ],
)
def test_arguments_unlike_the_examples_are_refused(pair, changes, message):
    with pytest.raises(vke.InputError, match=message):
        pair[1](**{"a": vke.ones((3, 4)), "b": vke.ones((3, 4)), "scale": 2, **changes})


def test_it_joins_a_compiled_function_and_follows_the_weights(pair, device):
    module, net = pair
    outer = vke.compile(lambda x: net(a=x, b=x * 2, scale=2)["sum"] + 1)
    for assign in (False, True):
        module.load_state_dict(Pair().state_dict(), assign=assign)
        before = device.stream.trace_count
        for x in map(torch.randn, [(3, 4), (5, 4)]):
            assert_close(outer(x.numpy()), module(x, x * 2, 2)["sum"] + 1)
        assert device.stream.trace_count == before + 1
    with pytest.raises(vke.InputError, match="from 0 to 9"):
        outer(vke.ones((10, 4)))


class Writing(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(4))

    def forward(self, x):
        before = x[0].clone()
        self.total += x.sum(0)
        x[:, 1:3].mul_(2)
        return before, x + self.total


def test_writes_reach_inputs_and_buffers():
    module, x = Writing(), torch.randn(3, 4)
    reference, given = copy.deepcopy(module), vke.asarray(x)
    net = vke.from_torch(module, [x])
    for _ in range(2):
        for pair in zip(
            (*net(given), given, module.total), (*reference(x), x, reference.total), strict=True
        ):
            assert_close(*pair)


class Halving(nn.Module):
    def forward(self, x):
        return x[::2] if x.shape[0] % 2 == 0 else x


def test_what_the_module_assumed_of_a_size_is_checked():
    net = vke.from_torch(Halving(), [torch.zeros(6)], [{0: Dim.AUTO}])
    assert net(vke.arange(8.0)).tolist() == [0, 2, 4, 6]
    with pytest.raises(vke.InputError, match="exported for"):
        net(vke.arange(7.0))


@pytest.mark.parametrize("kind", [nn.RNN, nn.GRU, nn.LSTM])
def test_recurrent_layers(kind):
    module = kind(3, 5, num_layers=2, bidirectional=True, batch_first=True).eval()
    x = torch.randn(2, 4, 3)
    results = [torch.utils._pytree.tree_leaves(f(x)) for f in (vke.from_torch(module, [x]), module)]
    for pair in zip(*results, strict=True):
        assert_close(*pair)


def test_a_session_points_to_it():
    with pytest.raises(vke.InputError, match="from_torch"):
        vke.Session(nn.ReLU())

"""PyTorch's own operator samples. `python -m tools.torch_operators` runs all of them."""

import pytest

torch = pytest.importorskip("torch", reason="needs the `export` extra")
pytest.importorskip("expecttest", reason="needs the `export` extra")

from tools import torch_operators  # noqa: E402
from vkengine.torch import decompositions  # noqa: E402
from vkengine.torch.converters import registry  # noqa: E402

# One from each family of converters, and some that are decomposed.
SAMPLE = [
    *("addmm", "as_strided", "cumsum", "div.floor_rounding", "fft.rfft", "index_put", "linspace"),
    *("linalg.solve", "logsumexp", "nonzero", "scatter_reduce.amax", "topk", "unfold"),
    *(f"nn.functional.{x}" for x in ("conv_transpose1d", "group_norm", "interpolate.bicubic")),
    *(f"nn.functional.{x}" for x in ("adaptive_max_pool2d", "bilinear", "max_pool2d")),
]


def test_every_forward_operator_of_the_core_set_is_covered():
    names = [x.removeprefix("aten::") for x in torch._C._dispatch_get_all_op_names()]
    parts = [name.partition(".") for name in names if "::" not in name and "backward" not in name]
    operators = [getattr(getattr(torch.ops.aten, a), b or "default", None) for a, _, b in parts]
    core = [x for x in operators if x is not None and torch.Tag.core in x.tags]
    functional = [x for x in core if not x._schema.is_mutable]  # PyTorch rewrites the others.
    assert len(functional) > 150
    assert [
        str(x)
        for x in functional
        if not (registry.find(x) or x in decompositions.for_compile())
        and not decompositions._is_composite(x)
    ] == []


@pytest.mark.parametrize("name", SAMPLE)
def test_an_entry_matches_eager_pytorch(name):
    assert torch_operators.check(torch_operators.entries()[name], 1) == ("passed", "")


def test_a_wrong_result_is_noticed(monkeypatch):
    def off_by_one(module, _):
        return lambda *arguments: [x + 1 for x in module(*arguments)]

    monkeypatch.setattr(torch_operators, "compile_graph", off_by_one)
    assert torch_operators.check(torch_operators.entries()["tanh"], 1).outcome == "wrong"

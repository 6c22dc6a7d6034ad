import numpy as np
import pytest

import vkengine as vke
from support import assert_same, random_array, relative_error


def counted(function):
    """The function compiled, and a list that grows each time it is traced."""
    traces = []

    def traced(*args, **kwargs):
        traces.append(None)
        return function(*args, **kwargs)

    return vke.compile(traced), traces


def test_new_sizes_need_no_trace_and_no_pipeline(rng, device):
    weights = random_array(rng, (8, 4))
    compiled, traces = counted(lambda x: (x @ weights).reshape(-1) * x.shape[0])
    compiled(random_array(rng, (5, 8)))
    pipelines = device.stats().pipelines
    for rows in (6, 7, 5):
        x = random_array(rng, (rows, 8))
        assert relative_error(compiled(x), (x @ weights).reshape(-1) * rows) < 1e-6
    assert len(traces) == 1
    assert device.stats().pipelines == pipelines


def test_a_branch_on_a_size_traces_once_for_each_way():
    compiled, traces = counted(lambda x: x + 1 if x.shape[0] > 3 else x - 1)
    for size in (2, 5, 3, 9):
        x = np.zeros(size, np.float32)
        assert_same(compiled(x), x + 1 if size > 3 else x - 1)
    assert len(traces) == 2


def test_sizes_that_were_equal_by_chance_may_differ_later():
    compiled = vke.compile(lambda x, y: x + y)
    for first, second in [(3, 3), (1, 4), (4, 1), (1, 1), (0, 1)]:
        x, y = np.arange(first, dtype=np.float32), np.arange(second, dtype=np.float32)
        assert_same(compiled(x, y), x + y)
    with pytest.raises(vke.InputError, match="do not broadcast"):
        compiled(np.ones(2, np.float32), np.ones(3, np.float32))


def test_nested_arguments_and_results():
    compiled = vke.compile(lambda pair, *, extra: {"sum": pair[0] + extra["x"], "n": pair[1]})
    x = np.float32([1, 2])
    for label in ("first", "second"):
        result = compiled((x, label), extra={"x": vke.asarray(x)})
        assert result["n"] == label
        assert_same(result["sum"], x + x)


def test_writes_show_through_views_and_reach_the_argument():
    def function(x):
        column = x.T[1]
        x[1:] += 10
        return column * 2

    expected = np.arange(6, dtype=np.float32).reshape(3, 2)
    x = vke.asarray(expected)
    assert_same(vke.compile(function)(x), function(expected))
    assert_same(x, expected)


def test_changing_a_captured_array_changes_the_next_result():
    weights = vke.asarray(np.eye(4, dtype=np.float32))
    compiled, x = vke.compile(lambda x: x @ weights), np.ones((2, 4), np.float32)
    assert_same(compiled(x), x)
    weights[...] = 2
    assert_same(compiled(x), 8 * x)


def test_all_traces_share_one_copy_of_the_weights(device):
    weights = vke.asarray(np.ones((512, 512), np.float32))
    compiled, traces = counted(lambda x, scale: x @ weights * scale)
    x = np.ones((1, 512), np.float32)
    compiled(x, 2).numpy()
    before = device.stats().bytes_in_use
    assert_same(compiled(x, 3), 3 * 512 * x)
    assert len(traces) == 2
    assert device.stats().bytes_in_use < before + weights.size


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x if x[0] > 0 else -x, "Use vkengine.where"),
        (lambda x: vke.broadcast_to(x, (2, 1)).__setitem__(0, 1), "cannot be written"),
    ],
)
def test_what_cannot_be_traced_is_explained(function, message):
    with pytest.raises(vke.InputError, match=message):
        vke.compile(function)(np.ones(1, np.float32))


def test_an_unknown_precision_is_refused():
    with pytest.raises(vke.InputError, match="'fp32' or 'fp16'"):
        vke.compile(abs, precision="int8")

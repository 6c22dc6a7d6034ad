"""Long graphs, long grids and very large arrays."""

import cProfile
import dataclasses
import gc
import tracemalloc

import numpy as np
import pytest

import vkengine as vke
from onnx_text import parse
from support import assert_same

# Each gives the nodes of step {i}, which lead from v{i} to v{j}.
STEPS = {
    "chain": "v{j} = Neg(v{i})",
    "layers": "m{i} = MatMul(v{i}, w) r{i} = Relu(m{i}) v{j} = Add(r{i}, v{i})",
    "one shared input": "s{i} = Softmax(v{i}) v{j} = Add(s{i}, v0)",
    "views": "v{j} = Transpose(v{i})",
    "views that are read": "t{j} = Slice(t{i}, start, end) v{j} = Add(v{i}, t{j})",
    "constants": "w{j} = Neg(w{i}) v{j} = Add(v{i}, w{j})",
    "shapes": "s{i} = Shape(v{i}) e{i} = Expand(w, s{i}) v{j} = Add(v{i}, e{i})",
}
WEIGHTS = {"w": np.zeros((8, 8), np.float32), "start": [0], "end": [8]}


def first_result(step, nodes):
    count = nodes // step.count("=")
    body = " ".join(step.format(i=i, j=i + 1) for i in range(count))
    header = f"(float[n, 8] v0) => (float[] v{count})"
    model = parse(f"{header} {{ t0 = Neg(v0) w0 = Neg(w) {body} }}", **WEIGHTS)
    vke.Session(model).run(None, {"v0": np.zeros((8, 8), np.float32)})


def calls_until_first_result(step, nodes):
    with cProfile.Profile() as profile:
        first_result(step, nodes)
    return sum(entry.callcount for entry in profile.getstats())


@pytest.mark.parametrize("nodes", [600, pytest.param(20_000, marks=pytest.mark.large)])
@pytest.mark.parametrize("kind", STEPS)
def test_ten_times_the_nodes_take_ten_times_the_calls(kind, nodes):
    first_result(STEPS[kind], nodes // 10)  # so that pipelines exist
    small = calls_until_first_result(STEPS[kind], nodes // 10)
    assert calls_until_first_result(STEPS[kind], nodes) < 11 * small


@pytest.mark.parametrize("kind", ["views", "views that are read"])
@pytest.mark.usefixtures("monkeypatch")  # so that neither size profits from earlier lowerings
def test_ten_times_the_views_take_ten_times_the_memory(kind):
    def peak_bytes(nodes):
        gc.collect()  # This empties the lists of spare tuples, which would go uncounted.
        tracemalloc.start()
        try:
            first_result(STEPS[kind], nodes)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    first_result(STEPS[kind], 10)
    assert peak_bytes(2000) < 12 * peak_bytes(200)


def test_writing_through_a_long_chain_of_views():
    @vke.compile
    def clear_the_rest(x):
        rest = x
        for _ in range(750):
            rest = rest.reshape(2, 2).reshape(4)
        rest = rest[1:]
        rest[...] = 0
        return rest + x[:3]

    assert_same(clear_the_rest(vke.asarray([1.0, 2, 3, 4])), np.float32([1, 0, 0]))


def nhwc(x):
    return vke.permute_dims(x[:, :3], (0, 2, 3, 1))


FAMILIES = {
    "select": lambda x: vke.where(x > 0, x, x[0]),
    "transpose": lambda x: x.mT.copy(),
    "squeeze": lambda x: vke.squeeze(x[:, ::2, None], copy=True),
    "gather": lambda x: vke.take(x, vke.arange(40)[::-1], axis=2),
    "reduce": lambda x: x.sum(-1),
    "scan": lambda x: vke.cumulative_sum(x, axis=-1),
    "sort": lambda x: vke.sort(x.ravel()),
    "random": lambda x: vke.random.default_rng(1).uniform(size=x.shape),
    "matmul": lambda x: x @ x.mT,
    "conv": lambda x: vke.nn.conv2d(x, x[:, :, :3, :3]),
    "depthwise": lambda x: vke.nn.conv2d(x, x[0, :, None, :3, :3], groups=8),
    "pool": lambda x: vke.nn.max_pool2d(x, 2),
    "softmax": lambda x: vke.nn.softmax(x, -1),
    "norm": lambda x: vke.nn.layer_norm(x, 48),
    "attention": lambda x: vke.nn.scaled_dot_product_attention(*[x[..., :32].astype("f2")] * 3),
    "interp": lambda x: vke.nn.interpolate(x, scale_factor=2, mode="bilinear"),
    "warp": lambda x: vke.nn.grid_sample(x, nhwc(x)[..., :2]),
    "gaussian": lambda x: vke.image.gaussian_blur(nhwc(x)),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_is_right_when_its_grid_is_split(monkeypatch, rng, device, family):
    x = vke.asarray(rng.standard_normal((4, 8, 40, 48), np.float32))
    before = device.stats().dispatches
    expected = FAMILIES[family](x).numpy()
    whole = device.stats().dispatches - before
    limits = dataclasses.replace(device.info.limits, groups=(1, 1, 1))
    monkeypatch.setattr(device.context, "info", dataclasses.replace(device.info, limits=limits))
    vke.full(x.size * 16, np.nan)  # Otherwise the first result would still lie in the pool.
    assert_same(FAMILIES[family](x), expected)
    assert device.stats().dispatches - before > 2 * whole + 1


@pytest.mark.large
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_arrays_over_4_gib_work_where_one_allocation_holds_them(device, dtype):
    columns = 1024
    rows = 2**32 // np.dtype(dtype).itemsize // columns + 3
    if device.info.limits.allocation_bytes < 2**32 + 2**20:
        with pytest.raises(vke.OutOfMemoryError, match="one allocation holds at most"):
            vke.zeros((rows, columns), dtype=dtype)
        return
    last = (np.arange(columns) % 100).astype(dtype)
    x = vke.zeros((rows, columns), dtype=dtype)
    x[-1] = last
    for y in (x + 1, vke.compile(lambda x: x + 1)(x), vke.asarray(x.numpy()) + 1):
        assert_same(y[[0, rows // 2, -1]], np.stack([last * 0, last * 0, last]) + 1)
        assert_same(y.min(), dtype(1))
    assert_same(x.max(0), last)
    assert int(x.sum()) == last.sum()
    assert int(x.argmax()) == (rows - 1) * columns + 99
    assert_same(x[::-1].copy()[0], last)
    if dtype is np.float32:
        assert_same((x @ np.ones((columns, 8), dtype))[-2:, 0], dtype([0, last.sum()]))

"""Values that leave float16's range are noticed on the device, and widened from then on."""

import logging

import numpy as np
import pytest

import vkengine as vke
import vkengine.ort
from onnx_text import parse
from support import assert_same, random_array, relative_error
from vkengine import nn

CLOSE = 5e-3
EYE = np.eye(16, dtype=np.float32)


@pytest.fixture
def logged(caplog):
    caplog.set_level(logging.WARNING, "vkengine")
    return lambda: [record.getMessage() for record in caplog.records]


class Gated:
    """A gated layer whose hidden values pass 65504 for inputs near 1, but not for small ones."""

    def __init__(self, rng):
        self.a, self.b, self.c = random_array(rng, (3, 32, 32)) * np.float32(
            [[[40]], [[40]], [[1e-3]]]
        )
        self.x = random_array(rng, (20, 32))

    def __call__(self, x):
        return ((x @ self.a) * (x @ self.b)) @ self.c

    def model(self):
        nodes = "a = MatMul(x, A) b = MatMul(x, B) h = Mul(a, b) y = MatMul(h, C)"
        return parse(
            f"(float[n, 32] x) => (float[n, 32] y) {{{nodes}}}", A=self.a, B=self.b, C=self.c
        )


@pytest.fixture
def gated(rng):
    return Gated(rng)


def test_a_session_repeats_remembers_and_logs_once(gated, device, logged):
    session = vke.Session(gated.model(), precision="fp16")
    assert relative_error(session.run(None, {"x": gated.x / 99})[0], gated(gated.x / 99)) < CLOSE
    assert not logged()
    for x in (gated.x, gated.x[:17], gated.x[:1]):
        assert relative_error(session.run(None, {"x": x})[0], gated(x)) < CLOSE
    (message,) = logged()
    assert "'h'" in message
    assert "overflows" in message
    with vke.profile() as profile:
        session.run(None, {"x": gated.x})
    products = [kernel.name for kernel in profile.kernels if kernel.name.startswith("matmul")]
    assert len(products) == 3
    assert products.count("matmul_coopmat") == 2 * ("coopmat" in device.info.features)
    device.synchronize()


@pytest.mark.parametrize("read", [lambda y: y.numpy(), lambda y: (y + 1).tolist(), None])
def test_a_result_on_the_device_raises_and_the_next_is_right(gated, device, read):
    session = vke.Session(gated.model(), precision="fp16")
    (y,) = session.run(None, {"x": gated.x}, on_device=True)
    with pytest.raises(vke.Error, match=r"node .*'h'.* overflows float16"):
        read(y) if read else device.synchronize()
    (y,) = session.run(None, {"x": gated.x}, on_device=True)
    assert relative_error(y, gated(gated.x)) < CLOSE


def test_onnxruntime_programs_get_right_values_on_the_device(gated):
    providers = [("VulkanExecutionProvider", {"precision": "fp16"})]
    session = vke.ort.InferenceSession(gated.model().SerializeToString(), providers=providers)
    binding = session.io_binding()
    binding.bind_cpu_input("x", gated.x)
    binding.bind_output("y", "vulkan")
    session.run_with_iobinding(binding)
    binding.synchronize_outputs()
    assert relative_error(binding.copy_outputs_to_cpu()[0], gated(gated.x)) < CLOSE


def test_queued_calls_end_up_right_whatever_happens_to_their_arguments(gated, device):
    layer, traces, expected = vke.compile(gated, "fp16"), device.stats().traces, gated(gated.x)
    on_host, on_device = gated.x.copy(), vke.asarray(gated.x)
    results = [layer(on_host), layer(on_device)]
    on_host[:] = 0
    on_device[:] = 0
    gated.c[:] = 0
    device.synchronize()
    assert relative_error(results[0] * 2, expected * 2) < CLOSE
    assert relative_error(results[1], expected) < CLOSE
    assert device.stats().traces == traces + 1


def test_sound_calls_do_not_wait(gated, device, monkeypatch):
    layer, x = vke.compile(gated, "fp16"), vke.asarray(gated.x / 99)
    layer(x).numpy()
    with monkeypatch.context() as patch:
        patch.setattr(device.stream, "wait", lambda _: pytest.fail("a call waited"))
        results = [layer(x) for _ in range(5)]
    assert relative_error(results[-1], gated(gated.x / 99)) < CLOSE


def test_a_call_that_has_written_raises_and_the_next_is_right(gated):
    @vke.compile(precision="fp16")
    def accumulate(total, x):
        total += gated(gated(x) * 1e-2)

    accumulate(total := vke.zeros((20, 32)), gated.x * 3)
    with pytest.raises(vke.Error, match="overflows float16"):
        total.numpy()
    accumulate(total := vke.ones((20, 32)), gated.x * 3)  # This finds the second layer's fault.
    assert relative_error(total, 1 + gated(gated(gated.x * 3) * 1e-2)) < 4 * CLOSE


def test_a_fault_ahead_of_a_shape_that_depends_on_data(gated):
    def large(x):
        y = gated(x)
        return y[y[:, 0] > threshold]

    first = np.sort(gated(gated.x)[:, 0])
    threshold = float(first[np.diff(first).argmax() :][:2].mean())
    assert relative_error(vke.compile(large, "fp16")(gated.x), large(gated.x)) < CLOSE


def test_faults_in_every_layer_take_few_repeats(rng, device):
    def deep(xp, x):
        for _ in range(12):
            x = xp.abs(x @ EYE)
        return x

    x, before = random_array(rng, (16, 16)) * 1e6, device.stats().schedules
    assert_same(vke.compile(lambda x: deep(vke, x), "fp16")(x), deep(np, x))
    assert device.stats().schedules - before <= 6


@pytest.mark.parametrize(
    "scales", [(1e6, 1, 1), (1e-6, 1, 1), (1, 1e6, 1e-6), (1, 1e-6, 1e6), (1e-3, 1e-3, 1e3)]
)
@pytest.mark.parametrize("rows", [1, 19])
def test_inputs_and_weights_of_any_size(rng, scales, rows):
    x, first, second = (random_array(rng, (19, 19)) * np.float32(scale) for scale in scales)
    resident = vke.asarray(second)
    result = vke.compile(lambda x: nn.relu(x @ first) @ resident, "fp16")(x[:rows])
    assert relative_error(result, np.maximum(x[:rows] @ first, 0) @ second) < CLOSE


@pytest.mark.parametrize("rows", [1, 19])
@pytest.mark.parametrize("gain", [1e5, 1e-7])
def test_a_norm_that_a_product_has_taken_over(rng, rows, gain):
    def layer(x):
        return nn.rms_norm(x, 32, np.full(32, gain, np.float32)) @ weights

    x, weights = random_array(rng, (rows, 32)), random_array(rng, (32, 32))
    assert relative_error(vke.compile(layer, "fp16")(x), layer(x)) < CLOSE


def test_a_tiny_projection_is_not_hidden_beside_a_large_one(rng):
    def layer(x):
        return (x @ large).reshape(-1, 16) @ EYE, (x @ small).reshape(-1, 16) @ EYE

    large, small = random_array(rng, (16, 32)) * 100, random_array(rng, (16, 32)) / 1e4
    x = random_array(rng, (9, 16)) / 1e4
    assert relative_error(vke.compile(layer, "fp16")(x)[1], layer(x)[1]) < CLOSE


@pytest.mark.parametrize(
    "step",
    [
        lambda x: vke.where(x > 0, x, -1e9),
        lambda x: vke.cumulative_sum(abs(x) + 2e4, axis=1),
        lambda x: vke.take(x * 1e6, vke.asarray([3, 1, 1]), axis=0),
        lambda x: vke.concat([x, x * 1e6]),
        lambda x: nn.avg_pool1d(x * 1e6, 3, 1, 1),
    ],
)
def test_kernels_of_every_family_report(rng, step):
    def layer(x):
        return step(x @ EYE) @ EYE

    x = vke.asarray(random_array(rng, (16, 16)))
    assert relative_error(vke.compile(layer, "fp16")(x), layer(x)) < CLOSE


def test_what_float32_gives_too_is_no_fault(rng, logged):
    def layer(x):
        hidden = vke.where(x > 1, -np.inf, x @ EYE)
        return hidden @ EYE, (x * 0) @ EYE, (x @ EYE * 1e6).astype(np.float16)

    x = vke.asarray(random_array(rng, (16, 16)))
    x[0, 0], x[1, 1] = np.inf, np.nan
    for result, expected in zip(vke.compile(layer, "fp16")(x), layer(x), strict=True):
        np.testing.assert_allclose(result, expected, rtol=CLOSE)
    assert not logged()


def test_what_lies_beyond_an_edge_is_no_fault(logged):
    x = np.float32([[1] * 13 + [1e9] * 3] * 16)
    result = vke.compile(lambda x: (x[:, :13] + 1) @ EYE[:13], "fp16")(x)
    assert_same(result, (x[:, :13] + 1) @ EYE[:13])
    assert not logged()


def test_one_large_weight_among_many(rng):
    x, weights = random_array(rng, (1, 32)), random_array(rng, (512, 32)).T
    weights[-1, -1] = 1e6
    session = vke.Session(
        parse("(float[1, 32] x) => (float[1, 512] y) {y = MatMul(x, w)}", w=weights), "fp16"
    )
    assert relative_error(session.run(None, {"x": x}, on_device=True)[0], x @ weights) < CLOSE


def test_dropped_weights_cannot_be_widened_but_stay_usable(gated):
    weights = vke.asarray(gated.a / 40)
    layer = vke.compile(lambda x: x @ weights @ weights, "fp16")  # noqa: F821
    layer(gated.x).numpy()  # Until it has run, the packing holds on to the weights.
    del weights
    with pytest.raises(vke.Error, match="has been dropped"):
        layer(gated.x * 1e6).numpy()
    assert relative_error(layer(gated.x), gated.x @ gated.a @ gated.a / 1600) < CLOSE
    with pytest.raises(vke.Error, match="overflows float16"):
        layer(gated.x * 1e6).numpy()

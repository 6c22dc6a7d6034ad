import numpy as np
import pytest

import vkengine as vke
from layer_support import assert_close, assert_matches_onnxruntime, node_model, reference_session
from support import device_posing_as, random_array

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
STEPS, BATCH, FEATURES = 5, 3, 6


def layer_inputs(rng, operator, hidden, directions):
    """All of the operator's inputs, with sequences that are whole, empty and cut short."""
    rows, state = GATES[operator] * hidden, (directions, BATCH, hidden)
    shapes = [(STEPS, BATCH, FEATURES), (directions, rows, FEATURES), (directions, rows, hidden)]
    shapes += [(directions, 2 * rows), state]
    shapes += [state, (directions, 3 * hidden)] if operator == "LSTM" else []
    inputs = [random_array(rng, shape) / np.float32(hidden**0.5) for shape in shapes]
    inputs.insert(4, np.int32([STEPS, 0, 2]))
    return inputs


@pytest.mark.portable
@pytest.mark.parametrize(
    ("operator", "hidden", "direction", "options"),
    [
        ("LSTM", 68, "bidirectional", {}),
        ("LSTM", 7, "reverse", {"input_forget": 1}),
        ("GRU", 67, "bidirectional", {}),
        ("GRU", 8, "forward", {"linear_before_reset": 1, "clip": 0.5}),
        (
            "GRU",
            5,
            "bidirectional",
            {
                "activations": ["HardSigmoid", "LeakyRelu", "Sigmoid", "ScaledTanh"],
                "activation_alpha": [0.3, 0.1, 0.7],
                "activation_beta": [0.4, 1.5],
            },
        ),
        ("RNN", 5, "bidirectional", {"activations": ["Softsign", "Relu"]}),
    ],
)
def test_matches_onnxruntime(rng, operator, hidden, direction, options):
    inputs = layer_inputs(rng, operator, hidden, 2 if direction == "bidirectional" else 1)
    outputs = 3 if operator == "LSTM" else 2
    assert_matches_onnxruntime(
        operator, inputs, outputs=outputs, hidden_size=hidden, direction=direction, **options
    )


def check_long_layer(rng, operator, shape, hidden, device, **options):
    """Returns the names of the kernels. `shape` is (steps, batch)."""
    inputs = layer_inputs(rng, operator, hidden, 2)[:4]
    inputs[0] = random_array(rng, (*shape, FEATURES))
    options |= {"hidden_size": hidden, "direction": "bidirectional"}
    model, feeds = node_model(operator, inputs, outputs=2, **options)
    session = vke.Session(model, device=device)
    with vke.profile(device) as report:
        results = session.run(None, feeds)
    assert_close(results, reference_session(model).run(None, feeds))
    return [kernel.name for kernel in report.kernels]


@pytest.mark.portable
@pytest.mark.parametrize(("compute_units", "patience"), [(4, 100), (64, 0)])
def test_workgroups_that_share_a_layer_need_not_run_together(
    rng, monkeypatch, compute_units, patience
):
    """Software drivers run few workgroups at a time. On a GPU, no patience makes them help too."""
    monkeypatch.setattr("vkengine.kernels.signal.recurrence._PATIENCE", patience)
    device = device_posing_as("integrated", compute_units=compute_units)
    assert check_long_layer(rng, "LSTM", (6, 10), 130, device).count("recurrence") == 1


@pytest.mark.portable
def test_a_sequence_longer_than_one_dispatch_takes(rng, device, monkeypatch):
    monkeypatch.setattr("vkengine.kernels.signal.recurrence._MOST_STEPS", 8)
    kernels = check_long_layer(rng, "GRU", (19, 3), 8, device, linear_before_reset=1)
    assert kernels.count("recurrence") == 3


def test_a_state_with_the_bits_that_mark_unwritten_words_is_a_nan(rng):
    inputs = layer_inputs(rng, "RNN", 5, 1)
    inputs[5].view(np.uint32)[0, 2, 1] = 0xFFFFFFFF
    model, feeds = node_model("RNN", inputs, outputs=2, hidden_size=5)
    _, final = vke.Session(model).run(None, feeds)
    assert np.isnan(final[0]).mean(-1).tolist() == [0, 0, 1]


def test_a_new_length_is_not_traced_again_and_a_known_one_is_one_submission(rng, monkeypatch):
    model, feeds = node_model("LSTM", layer_inputs(rng, "LSTM", 8, 1)[:4], outputs=3, hidden_size=8)
    session, reference = vke.Session(model), reference_session(model)
    session.run(None, feeds)
    monkeypatch.delattr("vkengine.onnx.tracing.interpreter.run")
    feeds = {"x0": random_array(rng, (41, BATCH, FEATURES))}
    assert_close(session.run(None, feeds), reference.run(None, feeds))
    monkeypatch.delattr("vkengine.compiler.primitives.signal.recur")
    before = session.device.stats().submits
    session.run(None, feeds)
    assert session.device.stats().submits == before + 1


def test_dynamic_quantize_lstm(rng):
    x, *weights, biases = layer_inputs(rng, "LSTM", 8, 2)[:4]
    scale, zero = rng.uniform(0.01, 0.02, (2, 32)).astype(np.float32), np.zeros((2, 32), np.int8)
    codes = [np.round(w.mT / scale[:, None]).clip(-63, 63).astype(np.int8) for w in weights]
    inputs = [x, *codes, biases, *[None] * 4, scale, zero, scale, zero]
    model, feeds = node_model(
        "com.microsoft:DynamicQuantizeLSTM",
        inputs,
        outputs=3,
        hidden_size=8,
        direction="bidirectional",
    )
    # onnxruntime also rounds the inputs and the states to 8 bits.
    expected = reference_session(model).run(None, feeds)
    assert_close(vke.Session(model).run(None, feeds), expected, tolerance=2**-7)


def test_weights_of_the_wrong_shape_are_named(rng):
    model, feeds = node_model("GRU", layer_inputs(rng, "GRU", 4, 1), hidden_size=5)
    with pytest.raises(vke.InputError, match=r"W has shape \(1, 12, 6\), not \(1, 15, 6\)"):
        vke.Session(model).run(None, feeds)

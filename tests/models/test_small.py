"""Voice detection, file identification and a quantized sentence encoder, on real input."""

import inspect
import json
import textwrap

import numpy as np
import pytest
from tokenizers import Tokenizer

import vkengine as vke
from layer_support import assert_close, reference_session
from support import relative_error
from tools.model_files import from_hub, from_wheel

pytestmark = pytest.mark.parametrize("precision", ["fp32", "fp16"])

SILERO = {"fp32": 3e-5, "fp16": 2e-2}
MAGIKA = {"fp32": 3e-5, "fp16": 3e-3}


def silence_then_vowel(rate):
    """Half a second, in which a voice with a falling pitch starts to say "ah"."""
    time = np.arange(rate // 2) / rate
    pitch = 150 - 80 * time
    harmonics = np.arange(1, 25)[:, None]
    formants = sum(1 / (1 + ((harmonics * pitch - f) / 90) ** 2) for f in (730, 1090, 2440))
    voice = (formants / harmonics * np.sin(harmonics * 2 * np.pi * pitch.cumsum() / rate)).sum(0)
    return (voice * np.clip(20 * time - 3, 0, 1)).astype(np.float32)


def frames(signal, step):
    """Each has the end of the one before it in front, as the model expects."""
    return np.lib.stride_tricks.sliding_window_view(signal, step + step // 8, axis=-1)[
        ..., ::step, :
    ]


def silero(name, precision):
    path = from_wheel("silero-vad==6.3", f"silero_vad/data/{name}.onnx")
    return vke.Session(path, precision), reference_session(path)


def test_silero_over_a_stream_with_its_state_on_the_device(precision):
    session, reference = silero("silero_vad", precision)
    for rate, step, volumes in [(16000, 512, [[1]]), (8000, 256, [[1], [0.2]])]:
        signals = silence_then_vowel(rate) * np.float32(volumes)
        state = expected_state = np.zeros((2, len(signals), 128), np.float32)
        actual, expected = [], []
        for chunk in frames(signals, step).swapaxes(0, 1):
            feeds = {"input": chunk, "sr": np.array(rate)}
            speech, state = session.run(None, {**feeds, "state": state}, on_device=True)
            actual.append(speech.numpy())
            speech, expected_state = reference.run(None, {**feeds, "state": expected_state})
            expected.append(speech)
        assert relative_error(actual, expected) <= SILERO[precision]
        assert relative_error(state, expected_state) <= SILERO[precision]
        assert np.max(actual[:3]) < 0.5 < np.max(actual)


def test_silero_over_a_whole_signal(precision):
    session, reference = silero("silero_vad_16k_sequence", precision)
    state = np.zeros((1, 1, 128), np.float32)
    for count in (15, 9):
        feeds = {"input": frames(silence_then_vowel(16000), 512)[:count], "h": state, "c": state}
        assert_close(session.run(None, feeds), reference.run(None, feeds), SILERO[precision])


def test_magika_identifies_files(precision):
    path, settings = (
        from_wheel("magika==1.0.3", f"magika/models/standard_v3_3/{name}")
        for name in ("model.onnx", "config.min.json")
    )
    labels = json.loads(settings.read_text())["target_labels_space"]
    files = {"python": inspect.getsource(textwrap.TextWrapper), "json": settings.read_text()}
    session, reference = vke.Session(path, precision), reference_session(path)
    for kinds in (["python"], ["json", "python"]):
        contents = [files[kind].strip().encode() for kind in kinds]
        feeds = {"bytes": np.int32([[*content[:1024], *content[-1024:]] for content in contents])}
        (scores,) = results = session.run(None, feeds)
        assert_close(results, reference.run(None, feeds), MAGIKA[precision])
        assert [labels[index] for index in scores.argmax(1)] == kinds


def test_quantized_minilm_gives_the_same_embeddings(precision):
    repository = "Xenova/all-MiniLM-L6-v2"
    path = from_hub(repository, "onnx/model_quantized.onnx")
    tokenizer = Tokenizer.from_file(str(from_hub(repository, "tokenizer.json")))
    tokenizer.enable_padding()
    float_model = reference_session(from_hub(repository, "onnx/model.onnx"))
    sessions = vke.Session(path, precision), reference_session(path), float_model
    for texts in (
        ["Cats sleep for most of the day."],
        ["Is the night train late again?", "I like tea.", "Yes."],
    ):
        encodings = tokenizer.encode_batch(texts)
        ids, mask = np.array([[x.ids, x.attention_mask] for x in encodings]).swapaxes(0, 1)
        feeds = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
        # A value that rounds the other way moves by a whole step, so only directions can agree.
        pooled = [(each.run(None, feeds)[0] * mask[..., None]).sum(1) for each in sessions]
        actual, quantized, unquantized = pooled / np.linalg.norm(pooled, axis=-1, keepdims=True)
        if precision == "fp32":
            assert np.vecdot(actual, quantized).min() > 0.99
        else:  # Activations are not rounded to 8 bits, which must bring it nearer the float model.
            cosines = np.vecdot(actual, unquantized)
            assert (cosines > np.maximum(np.vecdot(quantized, unquantized), 0.99)).all()

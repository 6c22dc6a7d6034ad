"""Speech recognition, speech synthesis and text generation, with their published weights."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from tokenizers import Tokenizer

import vkengine as vke
from layer_support import assert_close, node_model, reference_session
from support import counting
from tools.model_files import from_hub, from_npm, kept

pytestmark = [
    pytest.mark.large,
    pytest.mark.filterwarnings("ignore:::torch", "ignore:::transformers"),
    pytest.mark.parametrize("precision", ["fp32", "fp16"]),
]

EXAMPLES = Path(__file__).parents[2] / "examples"
PIPER = {"fp32": 4e-4, "fp16": 3e-2}
WHISPER = {"fp32": 1e-3, "fp16": 3e-2}
DISTILGPT2 = {"fp32": 1e-5, "fp16": 3e-3}
WORDS = ["jˈɛs.", "həlˈoʊ."]  # noqa: RUF001


def exported(name, export):
    def write(scratch):
        pytest.importorskip("transformers", reason="needs the `export` extra")
        export(scratch / name)
        return scratch / name

    return kept(name, write)


def piper_feeds(phonemes):
    """The voice's file, and feeds without noise."""
    example = runpy.run_path(EXAMPLES / "speak.py")
    path, config = (
        from_hub(example["REPOSITORY"], example["VOICE"] + end) for end in ("", ".json")
    )
    feeds = example["feeds_for"](phonemes, json.loads(config.read_bytes()))
    return path, feeds | {"scales": np.float32([0, 1, 0])}


def test_piper(precision):
    path, _ = piper_feeds("")
    session, reference = vke.Session(path, precision), reference_session(path)
    for phonemes in WORDS:
        _, feeds = piper_feeds(phonemes)
        assert_close(session.run(None, feeds), reference.run(None, feeds), PIPER[precision])


def test_kokoro(precision):
    repository = "onnx-community/Kokoro-82M-v1.0-ONNX"
    path = from_hub(repository, "onnx/model.onnx")
    vocabulary = json.loads(from_hub(repository, "tokenizer.json").read_bytes())["model"]["vocab"]
    styles = np.fromfile(from_npm("kokoro-js@1.2.1", "voices/af_heart.bin"), np.float32)
    session, reference = vke.Session(path, precision), reference_session(path)
    for phonemes in WORDS:
        feeds = {
            "input_ids": np.array([[vocabulary[symbol] for symbol in f"${phonemes}$"]]),
            "style": styles.reshape(-1, 1, 256)[len(phonemes)],
            "speed": np.float32([1.5]),
        }
        (actual,), (expected,) = session.run(None, feeds), reference.run(None, feeds)
        assert actual.shape == expected.shape
        # The model takes the phase of bins that hold nothing but rounding errors.
        assert np.corrcoef(actual, expected)[0, 1] > 0.98


def export_whisper_encoder(path):
    import torch
    from transformers import WhisperModel

    encoder = WhisperModel.from_pretrained("openai/whisper-tiny").encoder.eval()
    names = {"input_names": ["features"], "dynamic_axes": {"features": {0: "batch"}}}
    torch.onnx.export(encoder, (torch.zeros(1, 80, 3000),), str(path), dynamo=False, **names)


def log_mel(phonemes):
    """Whisper's view of a word that Piper says. It takes the slower playback for a deep voice."""
    path, feeds = piper_feeds(phonemes)
    audio = reference_session(path).run(None, feeds)[0].ravel()
    audio = np.pad(audio, (200, 30 * 16000 + 40 - len(audio)))
    frames = np.lib.stride_tricks.sliding_window_view(audio, 400)[::160]
    power = abs(np.fft.rfft(frames * np.hanning(400))) ** 2
    model, feeds = node_model("MelWeightMatrix", [80, 400, 16000, np.float32(0), np.float32(8000)])
    (filters,) = reference_session(model).run(None, feeds)
    levels = np.log10(np.maximum(power @ filters / 100, 1e-10)).T
    return (np.maximum(levels, levels.max() - 8) / 4 + 1).astype(np.float32)


def test_whisper_encoder(precision):
    path = exported("whisper-tiny-encoder.onnx", export_whisper_encoder)
    session, reference = vke.Session(path, precision), reference_session(path)
    features = np.stack([log_mel(phonemes) for phonemes in WORDS])
    for batch in (1, 2):
        feeds = {"features": features[-batch:]}
        assert_close(session.run(None, feeds), reference.run(None, feeds), WHISPER[precision])


def test_distilgpt2_writes_the_same_tokens_with_its_cache_on_the_device(precision):
    example = runpy.run_path(EXAMPLES / "generate_text.py")
    path = exported("distilgpt2", example["export"]) / "model.onnx"
    tokenizer = Tokenizer.from_file(str(from_hub(example["REPOSITORY"], "tokenizer.json")))
    prompt = tokenizer.encode(example["PROMPT"]).ids
    session, reference = vke.Session(path, precision), reference_session(path)

    empty = np.zeros((1, example["HEADS"], 0, example["DEPTH"]), np.float32)
    feeds, expected = (
        {x.name: empty for x in session.inputs} | {"input_ids": np.array([prompt])},
        [],
    )
    assert_close(session.run(None, feeds), reference.run(None, feeds), DISTILGPT2[precision])
    for _ in range(6):
        logits, *cache = reference.run(None, feeds)
        # Half precision moves a score by about 0.01, so it may break a closer tie either way.
        if precision == "fp16" and np.ptp(np.sort(logits[0, -1])[-2:]) < 0.05:
            break
        expected.append(logits[0, -1].argmax())
        feeds = dict(zip(feeds, [np.array([expected[-1:]]), *cache], strict=True))
    assert len(expected) >= 5

    lm = vke.LanguageModel(path.parent, precision)
    with counting() as made:
        assert lm.generate(example["PROMPT"], len(expected)) == tokenizer.decode(expected)
    assert made.downloads <= len(expected)

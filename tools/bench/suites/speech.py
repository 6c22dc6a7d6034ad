"""Transcription of one window of audio, from samples on the host to tokens."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import WhisperFeatureExtractor

import vkengine as vke
from tools.bench import artifacts, timing, whisper
from tools.bench.engines import OURS, PEER_SLACK
from tools.bench.isolation import run_isolated
from tools.bench.models import Model
from tools.bench.options import Options
from tools.bench.outcome import TOLERANCES, Measured, Results, WrongOutputError
from tools.bench.tables import Table, cell, error_cell, rival_cell

RATE, POSITIONS_A_SECOND = 16_000, 50
TOKENS, SMALL_TOKENS = 100, 10
# Start, language and task, and the timestamps on both sides of the text.
TOKENS_AROUND = 5


def _model(options: Options) -> Model:
    return whisper.WHISPER_BASE.small() if options.small else whisper.WHISPER_BASE


def _count(options: Options) -> int:
    return SMALL_TOKENS if options.small else TOKENS


def _seconds(model: Model) -> int:
    return int(model.config["max_source_positions"]) // POSITIONS_A_SECOND


def _samples(model: Model) -> NDArray[np.float32]:
    """Noise whose loudness varies, so that the frames differ."""
    times = np.arange(_seconds(model) * RATE) / RATE
    noise = np.random.default_rng(0).standard_normal(len(times))
    return np.asarray(noise * 0.1 * (1.01 + np.sin(7 * times)), np.float32)


def _features(model: Model, device: str) -> Callable[[NDArray[Any]], torch.Tensor]:
    extractor = WhisperFeatureExtractor(chunk_length=_seconds(model))
    extract = partial(extractor, sampling_rate=RATE, return_tensors="pt", device=device)
    return lambda samples: extract(samples).input_features.to(device)


def _onnx_file(options: Options, name: str) -> Path:
    model = _model(options)
    return artifacts.cached(options, f"{model.name}.{name}", partial(whisper.FILES[name], model))


def _prepare(options: Options, name: str) -> None:
    _onnx_file(options, name)


def _checked(model: Model, prefix: list[str], text: list[int], count: int, slack: float) -> float:
    """How far the worst choice is behind the best token, relative to the spread of the scores.

    Rounding may decide a near tie, so the reference follows the engine's own tokens.
    """
    if len(text) != count:
        raise WrongOutputError(f"{len(text)} tokens, expected {count}")
    special = whisper.special_tokens(model)
    ids = torch.tensor([[special[name] for name in ("start", "english", *prefix)] + text[:-1]])
    network = whisper.build(model)
    logits = network(_features(model, "cpu")(_samples(model)), decoder_input_ids=ids).logits
    scores = logits[0, -count:, : special["end"]].numpy()
    behind = scores.max(axis=1) - scores[range(count), text]
    error = float((behind / scores.std(axis=1)).max())
    if not error <= TOLERANCES["fp16"] * slack:
        raise WrongOutputError(f"a token is {error:.1e} behind the best")
    return error


def measure_ours(options: Options) -> Measured:
    model, count = _model(options), _count(options)
    special, samples = whisper.special_tokens(model), _samples(model)
    # Random weights would end, or start segments, anywhere. Only the window's own ends are left.
    times = range(special["first_timestamp"] + 1, model.config["vocab_size"] - 1)
    limits = {"suppress_tokens": [special["end"], *times], "max_length": count + TOKENS_AROUND}
    with tempfile.TemporaryDirectory() as folder:
        whisper.write_settings(model, Path(folder), **limits)
        for name in whisper.FILES:
            Path(folder, name).symlink_to(_onnx_file(options, name))
        speech = vke.SpeechModel(folder)

    def transcribe() -> list[int]:
        return [int(word) for word in speech.transcribe(samples, "en").text.split()]

    seconds = timing.blocking(transcribe, options.seconds)
    error = _checked(model, ["transcribe", "first_timestamp"], transcribe(), count, 1)
    if not options.profile:
        return Measured(seconds, error)
    with vke.profile() as profile:
        transcribe()
    return Measured(seconds, error, str(profile))


def measure_transformers(options: Options, device: str = "cuda") -> Measured:
    model, count = _model(options), _count(options)
    network = whisper.build(model).to(device, torch.float16)
    samples, features = _samples(model), _features(model, device)
    others = list(range(whisper.special_tokens(model)["end"], model.config["vocab_size"]))

    def transcribe() -> list[int]:
        limits = {"max_new_tokens": count, "suppress_tokens": others}
        tokens = network.generate(features(samples).half(), language="en", **limits)
        return list(tokens[0].tolist())

    seconds = timing.blocking(transcribe, options.seconds)
    prefix = ["transcribe", "no_timestamps"]
    return Measured(seconds, _checked(model, prefix, transcribe(), count, PEER_SLACK))


def measure(options: Options) -> Results:
    title = _model(options).title
    exports = {(title, name): partial(_prepare, options, name) for name in whisper.FILES}
    artifacts.run_ahead(options, exports)
    results: Results = {title: {}}
    for engine, job in {OURS: measure_ours, "torch": measure_transformers}.items():
        if engine in {OURS, *options.peers}:
            jobs = {(title, engine): partial(job, options)}
            (results[title][engine],) = run_isolated(jobs, options.limit).values()
    return results


def tables(options: Options, results: Results) -> list[Table]:
    rows = [
        {
            "Model": name,
            OURS: cell(row[OURS]),
            "Error": error_cell(row[OURS]),
            "transformers": rival_cell(row[OURS], row.get("torch")),
        }
        for name, row in results.items()
    ]
    note = (
        f"Milliseconds in fp16 for {_seconds(_model(options))} s of audio and {_count(options)} "
        "greedy tokens of text, from samples on the host, with the log-mel features computed on "
        "the GPU. vkengine also detects the language and applies the rules for timestamps; "
        "transformers' `generate` on CUDA does neither. Error is how far the worst token's score "
        "is behind the best in float32, over the standard deviation of the scores."
    )
    return [Table("Transcription", note, rows)]

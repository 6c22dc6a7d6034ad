"""Whisper's features, its rules, and a tiny exported Whisper, against transformers'."""

from types import SimpleNamespace

import numpy as np
import pytest

import vkengine as vke
from vkengine.generation.features import log_mel
from vkengine.generation.whisper_tokens import Timestamped

torch = pytest.importorskip("torch", reason="needs the `export` extra")
transformers = pytest.importorskip("transformers", reason="needs the `export` extra")

from tools.bench.suites import speech  # noqa: E402


@pytest.mark.parametrize("bands", [80, 128])
def test_log_mel_features_are_exact_even_in_half_precision(rng, bands):
    samples = (rng.standard_normal(16_000) * np.geomspace(1, 1e-6, 16_000)).astype(np.float32)
    extractor = transformers.WhisperFeatureExtractor(bands, chunk_length=1)
    expected = extractor(samples, sampling_rate=16_000).input_features
    actual = vke.compile(log_mel, "fp16")(samples, bands, 400, 160)
    np.testing.assert_allclose(actual.numpy(), expected, atol=1e-4)


def test_the_rules_for_timestamps(rng):
    end, first, size, banned = 40, 43, 143, (3, 17)
    settings = SimpleNamespace(
        no_timestamps_token_id=first - 1,
        eos_token_id=end,
        bos_token_id=end,
        max_initial_timestamp_index=5,
    )
    reference = transformers.WhisperTimeStampLogitsProcessor(settings, begin_index=0)
    rule = Timestamped(end, first, banned)
    choose, timestamps = vke.compile(rule.__call__), 0
    for _ in range(8):
        tokens, state, total = [], rule.at_start(5), 0
        while end not in tokens and len(tokens) < 12:
            logits = (rng.standard_normal(size) * 3 - 2 * (np.arange(size) > end)).astype("f4")
            token, state = choose(logits, *state)
            logits[[*banned, end + 1]] = -np.inf
            scores = reference(torch.tensor([tokens]).long(), torch.tensor(logits[None]))[0]
            tokens.append(int(scores.argmax()))
            total += float(scores.log_softmax(0).max())
            assert token.item() == tokens[-1]
        assert rule.log_probability(state) == pytest.approx(total, abs=1e-3)
        timestamps += sum(token >= first for token in tokens[1:])
    assert timestamps > 8


@pytest.mark.large
def test_an_exported_whisper_writes_the_best_tokens(tmp_path):
    options = SimpleNamespace(small=True, cache=tmp_path, seconds=0, profile=None)
    assert speech.measure_ours(options).error < 1e-2

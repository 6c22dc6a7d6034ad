"""Whisper's special tokens, and the rules that choose among them on the GPU.

A window's tokens are segments, each an opening timestamp, text and a closing timestamp. All
timestamps come after all other tokens in the vocabulary.
"""

import math
from dataclasses import dataclass

import numpy as np

from vkengine import ops
from vkengine.array.array import Array
from vkengine.core import dtypes
from vkengine.core.errors import ModelError
from vkengine.generation.config import Config
from vkengine.generation.decoder import RuleState
from vkengine.generation.loop import checked_token
from vkengine.generation.sampling import without
from vkengine.generation.tokenizer import Tokenizer
from vkengine.ops import nn

TASKS = ("transcribe", "translate")
_MULTILINGUAL_VOCABULARY = 51865
_LATEST_START = 50  # in timestamps, which is one second


class SpecialTokens:
    """From the configuration or, since older exports leave them out there, from the tokenizer."""

    def __init__(self, config: Config, tokenizer: Tokenizer) -> None:
        def find(stated: list[int], spelling: str) -> int:
            if (token := stated[0] if stated else tokenizer.token(spelling)) is None:
                raise ModelError(f"this is not a Whisper model: it has no token {spelling}.")
            return token

        self.start = find(config.tokens("decoder_start_token_id"), "<|startoftranscript|>")
        self.end = find(config.tokens("eos_token_id"), "<|endoftext|>")
        no_timestamps = find(config.tokens("no_timestamps_token_id"), "<|notimestamps|>")
        self.no_speech, self.first_timestamp = no_timestamps - 1, no_timestamps + 1
        self.latest_start = config.number("max_initial_timestamp_index") or _LATEST_START
        self.tasks: dict[str, int] = {}
        self.languages: dict[str, int] = {}
        listed = config.settings.get("lang_to_id")
        is_large = (config.number("vocab_size") or 0) >= _MULTILINGUAL_VOCABULARY
        if config.settings.get("is_multilingual", listed or is_large):
            stated = config.settings.get("task_to_id", {})
            self.tasks = {x: find([stated[x]] if x in stated else [], f"<|{x}|>") for x in TASKS}
            between = range(self.start + 1, min(self.tasks.values()))
            listed = listed or {tokenizer.spelling(token): token for token in between}
            self.languages = {name.strip("<|>"): token for name, token in listed.items()}


@dataclass(frozen=True)
class Detection:
    """After the start token: the likeliest language, and the probability that nobody speaks."""

    languages: tuple[int, ...]
    no_speech: int

    def __call__(self, logits: Array, *state: Array) -> tuple[Array, RuleState]:
        candidates = ops.asarray(self.languages or (self.no_speech,), dtypes.INT64)
        best = ops.take(candidates, ops.take(logits, candidates).argmax(keepdims=True))
        silence = nn.softmax(logits)[self.no_speech]
        return checked_token(best, silence), (silence,)


@dataclass(frozen=True)
class Timestamped:
    """The best token that keeps segments well formed and in order.

    Its state is one vector, since each array costs the host a copy at every step: the first text
    token that may come next, the range of timestamps that may, and the log-probability so far.
    """

    end: int
    first_timestamp: int
    banned: tuple[int, ...]

    def __hash__(self) -> int:
        return self.first_timestamp  # Every step hashes its rule, and `banned` is long.

    def __call__(self, logits: Array, *state: Array) -> tuple[Array, RuleState]:
        first_text, first_time, time_limit, log_probability = (state[0][i] for i in range(4))
        tokens, first = ops.arange(logits.shape[0], dtype=dtypes.FLOAT32), self.first_timestamp
        is_text = (tokens >= first_text) & (tokens <= self.end)
        is_time = (tokens >= first_time) & (tokens < time_limit)
        chances = nn.softmax(ops.where(is_text | is_time, without(logits, self.banned), -math.inf))
        text, times = chances[: self.end + 1], chances[first:]
        # A pause is spread over many neighbouring timestamps, so they compete as one.
        timed = times.sum() > text.max()
        token = ops.where(timed, times.argmax() + first, text.argmax())
        chance = ops.where(timed, times.max() / times.sum(), text.max())
        closes, opens = timed & (first_text == 0), timed & (first_text != 0)
        following = [
            ops.where(closes, float(self.end), 0.0),
            ops.where(timed, token.astype(dtypes.FLOAT32) + opens, first_time),
            ops.where(opens, 0.0, math.inf),
            log_probability + ops.log(chance),
        ]
        return checked_token(token, chance), (ops.stack(following),)

    def at_start(self, latest: int) -> RuleState:
        """The state in which one of the timestamps up to number `latest` must come."""
        first = self.first_timestamp
        return (np.array([first, first, first + latest + 1, 0], np.float32),)

    def closing(self, state: RuleState) -> RuleState:
        """`state`, changed so that a timestamp or the end must come."""
        return (np.array([self.end, *state[0].tolist()[1:]], np.float32),)

    def log_probability(self, state: RuleState) -> float:
        return float(state[0].numpy()[-1])

"""Whisper's special tokens, and the rules that choose among them on the GPU.

A window's tokens are segments, each an opening timestamp, text and a closing timestamp. All
timestamps come after all other tokens in the vocabulary.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from vkengine import ops
from vkengine.array.array import Array
from vkengine.core import dtypes
from vkengine.core.errors import ModelError
from vkengine.generation.config import Config
from vkengine.generation.loop import checked_token
from vkengine.generation.sampling import without
from vkengine.generation.tokenizer import Tokenizer
from vkengine.ops import nn

TASKS = ("transcribe", "translate")
_MULTILINGUAL_VOCABULARY = 51865
_LATEST_START = 50  # in timestamps, which is one second
_NO_LIMIT = 2**31 - 1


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

    def __call__(self, logits: Array, state: None) -> tuple[Array, Array]:
        candidates = ops.asarray(self.languages or (self.no_speech,), dtypes.INT64)
        best = ops.take(candidates, ops.take(logits, candidates).argmax(keepdims=True))
        silence = nn.softmax(logits)[self.no_speech]
        return checked_token(best, silence), silence


class Allowed(NamedTuple):
    """Which tokens may come next, and the sum of the log-probabilities of those chosen so far."""

    first_text: Any  # up to the end token
    first_time: Any
    time_limit: Any
    log_probability: Any


@dataclass(frozen=True)
class Timestamped:
    """The best token that keeps segments well formed and in order."""

    end: int
    first_timestamp: int
    banned: tuple[int, ...]

    def __hash__(self) -> int:
        return self.first_timestamp  # Every step hashes its rule, and `banned` is long.

    def __call__(self, logits: Array, state: Allowed) -> tuple[Array, Allowed]:
        tokens, first = ops.arange(logits.shape[0], dtype=dtypes.INT32), self.first_timestamp
        is_text = (tokens >= state.first_text) & (tokens <= self.end)
        is_time = (tokens >= state.first_time) & (tokens < state.time_limit)
        chances = nn.softmax(ops.where(is_text | is_time, without(logits, self.banned), -math.inf))
        text, times = chances[: self.end + 1], chances[first:]
        # A pause is spread over many neighbouring timestamps, so they compete as one.
        timed = times.sum() > text.max()
        token = ops.where(timed, times.argmax() + first, text.argmax()).astype(dtypes.INT32)
        chance = ops.where(timed, times.max() / times.sum(), text.max())
        closes = timed & (state.first_text == 0)
        opens = timed & ~closes
        following = Allowed(
            closes.astype(dtypes.INT32) * self.end,
            ops.where(timed, token + opens.astype(dtypes.INT32), state.first_time),
            (~opens).astype(dtypes.INT32) * _NO_LIMIT,
            state.log_probability + ops.log(chance),
        )
        return checked_token(token, chance), following

    def at_start(self, latest: int) -> Allowed:
        """The state in which one of the timestamps up to number `latest` must come."""
        first = self.first_timestamp
        bounds = (np.array(bound, np.int32) for bound in (first, first, first + latest + 1))
        return Allowed(*bounds, log_probability=np.zeros((), np.float32))  # type: ignore[misc]

    def closing(self, state: Allowed) -> Allowed:
        """`state`, changed so that a timestamp or the end must come."""
        return state._replace(first_text=np.array(self.end, np.int32))

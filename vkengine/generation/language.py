"""`LanguageModel`: text from a decoder-only or an encoder-decoder model."""

import threading
import traceback
from collections.abc import Collection, Generator, Sequence
from contextlib import closing
from functools import cached_property
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from vkengine.core.errors import InputError, InputTypeError, ModelError
from vkengine.generation.config import Config
from vkengine.generation.decoder import Cache, Rule, RuleState, open_decoder
from vkengine.generation.encoder import Encoder
from vkengine.generation.folders import Folder, ModelSource
from vkengine.generation.layouts import choose_layout
from vkengine.generation.loop import decode
from vkengine.generation.networks import Network
from vkengine.generation.sampling import choose_rule
from vkengine.generation.tokenizer import Messages, Tokenizer
from vkengine.runtime.engine import Device, as_device

Prompt: TypeAlias = str | Messages

# A decoder that takes later tokens one by one is quicker to start again than to add more.
_MOST_SINGLE_STEPS = 32
# Enough of a prompt to show whether the new text begins with a space.
_TOKENS_BEFORE = 4


class LanguageModel:
    """A model that writes text, from a folder or `hf://owner/repo`.

    `variant` picks among its files: "q4" means `model_q4.onnx`. The cache of the last finished
    call is kept, so that a prompt which begins in the same way need not be read again.

    >>> lm = vke.LanguageModel("smollm2")  # doctest: +SKIP
    """

    def __init__(
        self,
        source: ModelSource,
        precision: str = "fp16",
        device: Device | None = None,
        variant: str | None = None,
    ) -> None:
        self._folder = folder = Folder(source)
        self._layout = layout = choose_layout(folder, variant, "text-generation")
        self._config = config = Config(folder, layout.subfolder)
        self.precision, self.device = precision, as_device(device)
        self._decoder = open_decoder(folder, layout, config, precision, self.device)
        self._encoder = None
        if self._decoder.needs_encoder and layout.encoder is not None:
            network = Network(folder.path(layout.encoder))
            if "input_ids" not in network.inputs:
                raise ModelError(
                    f"{network.name} takes {list(network.inputs)!r:.200}, not text. "
                    "For Whisper, use vkengine.SpeechModel."
                )
            self._encoder = Encoder(network, precision, self.device, lambda ids: ids)
        self._stops = frozenset(config.tokens("eos_token_id"))
        self._banned = tuple(config.tokens("suppress_tokens"))
        self._kept: tuple[list[int], Cache] | None = None
        self._lock = threading.Lock()
        self.tokens_written = 0  # in all calls so far

    def generate(
        self,
        prompt: Prompt,
        max_tokens: int = 256,
        temperature: float = 0.0,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
    ) -> str:
        """The new text, up to a stop token, `max_tokens` or the end of the model's context.

        `prompt` is a str, taken as it is, or a list of {"role", "content"} messages, which go
        through the model's chat template. At temperature 0 the best token is chosen. Above that,
        one is drawn from the `top_k` best, and of those from the fewest whose probabilities add
        up to `top_p`. The same `seed` gives the same text.

        >>> lm.generate([{"role": "user", "content": "Capital of France?"}])  # doctest: +SKIP
        'The capital of France is Paris.'
        """
        return "".join(self.stream(prompt, max_tokens, temperature, top_k, top_p, seed))

    def stream(
        self,
        prompt: Prompt,
        max_tokens: int = 256,
        temperature: float = 0.0,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
    ) -> Generator[str, None, None]:
        """Like `generate`, in pieces as they are chosen. No piece ends inside a character.

        >>> for piece in lm.stream("Once upon a time", temperature=0.8):  # doctest: +SKIP
        ...     print(piece, end="", flush=True)
        """
        tokenizer, stops, before = self.tokenizer, self._stops, []
        if isinstance(prompt, str):
            ids = tokenizer.encode(prompt) or self._config.tokens("bos_token_id")
            before = [] if self._encoder else ids[-_TOKENS_BEFORE:]
        else:
            ids = tokenizer.encode_chat(prompt)
            # Some chat models name the token that ends a turn only in their tokenizer's settings.
            if (end := tokenizer.token(tokenizer.named_tokens.get("eos_token"))) is not None:
                stops |= {end}
        tokens = self._start(ids, max_tokens, stops, temperature, top_k, top_p, seed)
        return self._pieces(tokens, before)

    def stream_ids(
        self,
        ids: Sequence[int],
        max_tokens: int = 256,
        temperature: float = 0.0,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
    ) -> Generator[int, None, None]:
        """Like `stream`, from token ids to new ones, without the stop token or any tokenizer.

        >>> len(list(lm.stream_ids([504, 3575, 282], max_tokens=4)))  # doctest: +SKIP
        4
        """
        return self._start(ids, max_tokens, self._stops, temperature, top_k, top_p, seed)

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self._folder, self._layout.subfolder, "text")

    def _pieces(
        self, tokens: Generator[int, None, None], before: list[int]
    ) -> Generator[str, None, None]:
        with closing(tokens):
            yield from self.tokenizer.decode_pieces(tokens, before)

    def _start(
        self, ids: Sequence[int], max_tokens: int, stops: Collection[int], *sampling: Any
    ) -> Generator[int, None, None]:
        """Not a generator itself, so that bad arguments are reported at the call."""
        if not (isinstance(max_tokens, Integral) and max_tokens >= 0):
            raise InputError(f"max_tokens must be an integer from 0 up, not {max_tokens!r}.")
        rule, state = choose_rule(self._banned, *sampling)
        return self._tokens(self._checked(ids), int(max_tokens), stops, rule, state)

    def _tokens(
        self, prompt: list[int], count: int, stops: Collection[int], rule: Rule, state: RuleState
    ) -> Generator[int, None, None]:
        if self._encoder is None:
            history, cache = prompt, self._take_cache(prompt)
        else:
            history, cache = self._first_tokens(), Cache(0, (), self._encoder(np.array([prompt])))
            forced = history[1 : 1 + count]
            yield from forced
            count -= len(forced)
        if (context := self._config.context) is not None:
            count = min(count, context + 1 - len(history))  # The last token is never fed.
        steps = decode(self._decoder, cache, history[cache.length :], rule, state, count, stops)
        try:
            for token, cache, _ in steps:  # noqa: B007
                if token not in stops:
                    history.append(token)
                    self.tokens_written += 1
                    yield token
            if self._encoder is None:
                self._kept = history[: cache.length], cache
        except KeyboardInterrupt as interrupt:
            # An interactive Python keeps the traceback, whose frames would keep the cache.
            traceback.clear_frames(interrupt.__traceback__)
            raise
        finally:
            steps.close()
            del cache

    def _take_cache(self, prompt: list[int]) -> Cache:
        """As much of the last call's cache as this prompt shares. No other call then gets it."""
        with self._lock:
            kept, self._kept = self._kept, None
        empty = Cache(0, (), {})
        if kept is None:
            return empty
        history, cache = kept
        most = min(len(history), len(prompt) - 1)  # The last token's scores were not kept.
        shared = next((i for i in range(most) if history[i] != prompt[i]), most)
        is_slower = not self._decoder.takes_pieces and len(prompt) - shared > _MOST_SINGLE_STEPS
        return (shared and not is_slower and self._decoder.shortened(cache, shared)) or empty

    def _first_tokens(self) -> list[int]:
        """What the decoder of an encoder-decoder model starts from."""
        start = self._config.tokens("decoder_start_token_id") or self._config.tokens("bos_token_id")
        if not start:
            raise ModelError("the model's configuration has no decoder_start_token_id.")
        return start + self._config.tokens("forced_bos_token_id")

    def _checked(self, ids: Sequence[int]) -> list[int]:
        try:
            tokens = np.asarray(ids)
        except ValueError:
            tokens = np.asarray(None)
        if tokens.size == 0:
            raise InputError("the prompt is empty.")
        if tokens.ndim != 1 or tokens.dtype.kind not in "iu":
            raise InputTypeError(f"ids must be a flat sequence of integers, not {ids!r:.80}.")
        context, vocabulary = self._config.context, self._decoder.vocabulary
        if context is not None and tokens.size > context:
            raise InputError(
                f"the prompt has {tokens.size} tokens, but the model's context holds {context}."
            )
        if (outside := tokens[(tokens < 0) | (tokens >= (vocabulary or np.inf))]).size:
            raise InputError(f"token {outside[0]} is outside the vocabulary of {vocabulary}.")
        checked: list[int] = tokens.tolist()
        return checked

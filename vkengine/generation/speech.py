"""`SpeechModel`: Whisper, over recordings of any length."""

import logging
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from vkengine.core.errors import InputError, ModelError
from vkengine.generation.audio import RATE, Audio, AudioReader, Samples
from vkengine.generation.config import Config
from vkengine.generation.decoder import Cache, open_decoder
from vkengine.generation.encoder import Encoder
from vkengine.generation.features import log_mel
from vkengine.generation.folders import Folder, ModelSource
from vkengine.generation.layouts import choose_layout
from vkengine.generation.loop import decode
from vkengine.generation.networks import Network
from vkengine.generation.phrases import Phrase, Phrases
from vkengine.generation.silence import is_silent, is_steady, quiet_start
from vkengine.generation.tokenizer import Tokenizer
from vkengine.generation.whisper_tokens import TASKS, Detection, SpecialTokens, Timestamped
from vkengine.runtime.engine import Device, as_device

_log = logging.getLogger("vkengine")

# Whisper's own test: a window has no speech if the model says so, and is unsure of its text too.
_NO_SPEECH, _UNSURE = 0.6, -1.0
# In steady noise it can be sure of invented words, but then it is in doubt about speech at least.
_NO_SPEECH_IF_STEADY = 0.4
# A segment that ends this near the end of a window may have been cut, so the next one redoes it.
_EDGE = RATE
_LEAST_ADVANCE = RATE // 2


class SpeechSegment(NamedTuple):
    """A phrase or a sentence, with its times in seconds."""

    start: float
    end: float
    text: str


@dataclass(frozen=True)
class Transcript:
    """`language` is a code such as "en". It is None if it was not given and nobody speaks."""

    text: str
    language: str | None
    segments: list[SpeechSegment]


class SpeechModel:
    """A Whisper model of any size, from a folder or `hf://owner/repo`.

    `variant` picks among its files: "q4" means `encoder_model_q4.onnx` and so on.

    >>> whisper = vke.SpeechModel("whisper-tiny")  # doctest: +SKIP
    """

    def __init__(
        self,
        source: ModelSource,
        precision: str = "fp16",
        device: Device | None = None,
        variant: str | None = None,
    ) -> None:
        folder = Folder(source)
        layout = choose_layout(folder, variant, "automatic-speech-recognition")
        if layout.encoder is None:
            raise ModelError(f"{folder.source!r} is not a Whisper model: it has no encoder.")
        config = Config(folder, layout.subfolder)
        self.precision, self.device = precision, as_device(device)
        self._tokenizer = Tokenizer(folder, layout.subfolder, "speech")
        self._special = special = SpecialTokens(config, self._tokenizer)
        self._detection = Detection(tuple(special.languages.values()), special.no_speech)
        banned = tuple(config.tokens("suppress_tokens"))
        self._rule = Timestamped(special.end, special.first_timestamp, banned)
        self._most_tokens = min(config.context or 448, config.number("max_length") or 448)

        network = Network(folder.path(layout.encoder))
        declared = next(iter(network.inputs.values())).shape or (None,) * 3
        bands, frames = (size if isinstance(size, int) else None for size in declared[-2:])
        bands = bands or config.number("feature_size", "num_mel_bins") or 80
        frames = frames or 2 * (config.number("max_source_positions") or 1500)
        hop, length = config.number("hop_length") or 160, config.number("n_fft") or 400
        self._window, self._tick = frames * hop, 2 * hop  # The encoder halves the frames.
        features = partial(log_mel, bands=bands, length=length, hop=hop)
        self._encoder = Encoder(network, precision, self.device, features)
        self._decoder = open_decoder(folder, layout, config, precision, self.device)

    def transcribe(
        self, audio: Audio | AudioReader, language: str | None = None, task: str = "transcribe"
    ) -> Transcript:
        """The `text`, `language` and timed `segments` of a file, or of samples at 16 kHz.

        `language` is a code such as "de"; by default it is detected where speech begins. With
        `task="translate"` the text is in English.

        >>> whisper.transcribe("greeting.mp3").segments  # doctest: +SKIP
        [SpeechSegment(start=0.0, end=1.5, text='Good morning.')]
        """
        language = self._checked(language, task)
        segments, texts = [], []
        with closing(audio if isinstance(audio, AudioReader) else AudioReader(audio)) as recording:
            while len(ahead := recording.peek(self._window + 1)):
                samples, is_last = ahead[: self._window], len(ahead) <= self._window
                if quiet := quiet_start(samples):
                    recording.skip(quiet)
                    continue
                phrases, heard = self._listen(samples, language, task)
                kept, advance = self._settled(phrases, len(samples), is_last)
                for phrase in kept:
                    start = phrase.start * self._tick
                    end = advance if phrase.end is None else min(phrase.end * self._tick, advance)
                    text = self._tokenizer.decode(phrase.tokens)
                    if text.strip() and not is_silent(samples[start:end]):
                        times = ((recording.position + x) / RATE for x in (start, end))
                        segments.append(SpeechSegment(next(times), next(times), text.strip()))
                        texts.append(text)
                        language = heard
                recording.skip(advance)
        return Transcript("".join(texts).strip(), language, segments)

    def _checked(self, language: str | None, task: str) -> str | None:
        if task not in TASKS:
            raise InputError(f"task must be 'transcribe' or 'translate', not {task!r}.")
        known = sorted(self._special.languages) or ["en"]
        if language is not None and str(language).lower() not in known:
            raise InputError(f"this model has no language {language!r}. It has {', '.join(known)}.")
        if task == "translate" and not self._special.languages:
            raise InputError("this model knows only English, so it cannot translate.")
        return language and language.lower()

    def _listen(self, samples: Samples, language: str | None, task: str) -> tuple[Phrases, str]:
        """The segments of one window, and their language."""
        special = self._special
        cache = Cache(0, (), self._encoder(np.pad(samples, (0, self._window - len(samples)))))
        (detected,) = decode(self._decoder, cache, [special.start], self._detection, (), 1)
        ids, no_speech = [special.start], float(detected.state[0])
        if special.languages:
            codes = {token: code for code, token in special.languages.items()}
            language = language or codes[detected.token]
            cache, ids = detected.cache, [special.languages[language], special.tasks[task]]
        if no_speech <= _NO_SPEECH_IF_STEADY or not is_steady(samples):
            phrases, sureness = self._write(cache, ids)
            if no_speech <= _NO_SPEECH or sureness >= _UNSURE:
                return phrases, language or "en"
        return Phrases(special.first_timestamp), language or "en"

    def _write(self, cache: Cache, ids: list[int]) -> tuple[Phrases, float]:
        """The segments that follow `ids`, and the mean log-probability of their tokens."""
        special, rule, decoder = self._special, self._rule, self._decoder
        phrases, state = Phrases(special.first_timestamp), rule.at_start(special.latest_start)
        before = cache.length + len(ids)
        room = self._most_tokens - before - 1  # One is kept for a closing timestamp.
        if room < 1:
            raise ModelError(f"a length of {self._most_tokens} tokens leaves no room for text.")
        with closing(decode(decoder, cache, ids, rule, state, room, [special.end])) as choices:
            for choice in choices:
                if choice.token != special.end:
                    phrases.add(choice.token)
                if phrases.is_looping:
                    _log.info("The decoder repeated itself, and was stopped.")
                    break
        token, cache, state = choice
        if token < special.end and not phrases.closed:
            # It was stopped within its first segment. Its next timestamp says where to go on.
            (last,) = decode(decoder, cache, [token], rule, rule.closing(state), 1)
            if last.token != special.end:
                phrases.add(last.token)
        phrases.is_cut_short = token != special.end or phrases.open is not None
        return phrases, rule.log_probability(state) / (cache.length + 1 - before)

    def _settled(self, phrases: Phrases, length: int, is_last: bool) -> tuple[list[Phrase], int]:
        """The segments to keep, and the sample at which the next window begins."""
        ends = [(phrase.end or 0) * self._tick for phrase in phrases.closed]
        while not is_last and len(ends) > 1 and ends[-1] > length - _EDGE:
            ends.pop()
        if ends and ends[-1] >= _LEAST_ADVANCE:
            has_more = phrases.is_cut_short and ends[-1] <= length - _LEAST_ADVANCE
            if has_more or not is_last:
                return phrases.closed[: len(ends)], min(ends[-1], length)
        return [*phrases.closed, *filter(None, [phrases.open])], length

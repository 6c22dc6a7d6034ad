"""Windows, timestamps, languages and loops, with a model that follows a script."""

import numpy as np
import pytest

import tiny_whisper as tiny
import vkengine as vke
from tiny_whisper import RATE, tone
from vkengine.generation.decoder import Decoder
from vkengine.generation.phrases import Phrase, Phrases

SCRIPT = [0.2, " Grüß", 1, 1.2, " dich", 2]


def model(folder, script=SCRIPT, **options):
    return vke.SpeechModel(tiny.save(folder, script, **options), "fp32")


@pytest.fixture(scope="module")
def whisper(tmp_path_factory):
    return model(tmp_path_factory.mktemp("whisper"))


@pytest.fixture
def fed(monkeypatch):
    """The tokens that the host has given the decoder."""
    tokens, step = [], Decoder.step

    def recorded(self, ids, *rest):
        tokens.extend(ids[0].tolist() if isinstance(ids, np.ndarray) else [])
        return step(self, ids, *rest)

    monkeypatch.setattr(Decoder, "step", recorded)
    return tokens


def test_text_language_and_segments(whisper, fed):
    result = whisper.transcribe(tone(3))
    assert (result.text, result.language) == ("Grüß dich", "de")
    assert [(x.start, x.end, x.text) for x in result.segments] == [
        (0.2, 1, "Grüß"),
        (1.2, 2, "dich"),
    ]
    assert fed == [tiny.START, tiny.GERMAN, tiny.TRANSCRIBE]


def test_a_given_language_and_translation(whisper, fed):
    assert whisper.transcribe(tone(3), "EN", "translate").language == "en"
    assert fed == [tiny.START, tiny.ENGLISH, tiny.TRANSLATE]
    with pytest.raises(vke.InputError, match=r"no language 'xx'. It has de, en"):
        whisper.transcribe(tone(3), "xx")
    with pytest.raises(vke.InputError, match="task"):
        whisper.transcribe(tone(3), task="sing")


def test_a_model_for_english_alone(tmp_path):
    whisper = model(tmp_path, multilingual=False)
    result = whisper.transcribe(tone(3))
    assert (result.text, result.language) == ("Grüß dich", "en")
    with pytest.raises(vke.InputError, match="cannot translate"):
        whisper.transcribe(tone(3), task="translate")


@pytest.mark.parametrize("seconds", [0, 0.001, 3, 50])
def test_silence_has_no_text(whisper, rng, seconds):
    result = whisper.transcribe(rng.integers(-2, 3, round(seconds * RATE), np.int16))
    assert (result.text, result.language, result.segments) == ("", None, [])


def test_words_that_lie_in_silence_or_past_the_end_are_dropped(whisper):
    assert whisper.transcribe(np.r_[tone(1), np.zeros(2 * RATE)]).text == "Grüß"
    assert whisper.transcribe(tone(0.5)).segments == [(0.2, 0.5, "Grüß")]


def test_times_count_the_silence_that_was_passed_over(whisper):
    segments = whisper.transcribe(np.r_[np.zeros(10 * RATE), tone(2) + 1]).segments
    assert [x.start for x in segments] == pytest.approx([9.95, 10.95])


@pytest.mark.parametrize(
    ("sureness", "fading", "text"), [(30, 0.1, "Grüß dich"), (3, 0.1, ""), (30, 1, "")]
)
def test_no_speech_is_believed_if_the_text_is_unsure_or_the_sound_steady(
    tmp_path, sureness, fading, text
):
    whisper = model(tmp_path, first=tiny.NO_SPEECH, sureness=sureness)
    assert whisper.transcribe(tone(3) * np.linspace(1, fading, 3 * RATE)).text == text


def test_a_loop_is_stopped_and_the_rest_is_still_heard(tmp_path):
    whisper = model(tmp_path, [0, " so", " la" * 30], fallback=tiny.ZERO + 100)
    assert whisper.transcribe(tone(4)).segments == [(0, 2, "so la"), (2, 4, "so la")]


def test_a_segment_that_keeps_coming_is_a_loop():
    phrases = Phrases(tiny.ZERO)
    for token in tiny.tokens_of([0, "a", 1, 1, "b", 2, 2, "b", 3, 3, "b", 4]):
        assert not phrases.is_looping
        phrases.add(token)
    assert phrases.is_looping
    assert [x.end for x in phrases.closed] == [50, 100, 150]


@pytest.mark.parametrize("seed", range(5))
def test_each_sentence_of_a_long_recording_comes_once(whisper, monkeypatch, seed):
    """A sentence is a run of equal samples. The listener also reports those that a window cuts."""

    def listen(samples, *_):
        phrases, ticks = Phrases(tiny.ZERO), samples[::320]
        for level in np.unique(ticks[ticks > 0]):
            start, end = np.flatnonzero(ticks == level)[[0, -1]].tolist()
            phrases.closed.append(Phrase(start, end + 1, [round(level * 200)]))
        return phrases, "en"

    rng, letters = np.random.default_rng(seed), "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    ticks = np.c_[rng.integers(30, 90, 26), rng.integers(0, 40, 26)].ravel()
    levels = np.c_[[ord(letter) / 200 for letter in letters], np.zeros(26)].ravel()
    monkeypatch.setattr(whisper, "_listen", listen)
    result = whisper.transcribe(levels.repeat(ticks * 320))
    assert result.text == letters
    assert [x.end for x in result.segments] == pytest.approx(ticks.cumsum()[::2] / 50)

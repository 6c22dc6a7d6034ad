"""Audio files and arrays become one channel at 16 kHz."""

import sys
import tracemalloc
import wave

import numpy as np
import pytest

import vkengine as vke
from support import assert_same
from tiny_whisper import RATE, tone, write_audio
from vkengine.generation.audio import AudioReader


def read(audio):
    return AudioReader(audio).peek(10**9)


@pytest.mark.parametrize(
    ("name", "codec", "rate", "channels"),
    [
        ("a.wav", "pcm_s16le", 16_000, 1),
        ("a.wav", "pcm_u8", 8_000, 1),
        ("a.wav", "pcm_s24le", 96_000, 2),
        ("a.flac", "flac", 44_100, 2),
        ("é %d.MP3", "libmp3lame", 22_050, 2),
        ("a.m4a", "aac", 44_100, 1),
        ("a.ogg", "libopus", 48_000, 2),
    ],
)
def test_each_format_gives_the_mean_of_its_channels(tmp_path, name, codec, rate, channels):
    tones = [tone(1, rate, hertz) for hertz in (440, 1000)[:channels]]
    samples = read(write_audio(tmp_path / name, tones, rate, codec))
    assert abs(len(samples) - RATE) < 0.03 * RATE
    amplitudes = abs(np.fft.rfft(samples[RATE // 4 :][: RATE // 2])) / (RATE // 4)
    expected = [0.5, 0] if channels == 1 else [0.25, 0.25]
    np.testing.assert_allclose(amplitudes[[220, 500]], expected, atol=0.03)


def test_joined_files_with_tags_between_are_read_whole(tmp_path):
    parts = [
        write_audio(tmp_path / "part.mp3", [tone(1, rate)] * channels, rate, "mp3").read_bytes()
        for rate, channels in [(44_100, 2), (22_050, 1)]
    ]
    (tmp_path / "joined.mp3").write_bytes(b"".join([*parts, b"TAG", bytes(125)]))
    assert len(read(tmp_path / "joined.mp3")) / RATE == pytest.approx(2, abs=0.15)


def test_a_wav_that_was_streamed_states_no_length(tmp_path):
    data = bytearray(write_audio(tmp_path / "a.wav", tone(1)).read_bytes())
    expected, size = read(tmp_path / "a.wav"), data.index(b"data") + 4
    data[4:8] = data[size : size + 4] = b"\xff" * 4
    (tmp_path / "a.wav").write_bytes(data)
    assert_same(read(tmp_path / "a.wav"), expected)


@pytest.mark.parametrize(
    ("name", "codec", "damage"),
    [
        ("a.wav", "pcm_s16le", lambda data: data[:20]),
        ("a.wav", "pcm_s16le", lambda data: b"<html>not found</html>"),
        ("a.flac", "flac", lambda data: data[: len(data) // 2]),
        ("a.m4a", "aac", lambda data: data[: len(data) // 2]),
        ("a.m4a", "aac", lambda data: data[:3000] + b"\x55" * 9000 + data[12000:]),
        ("a.mp3", "mp3", lambda data: np.random.default_rng(0).bytes(9000)),
    ],
)
def test_a_damaged_file_is_named(tmp_path, name, codec, damage):
    path = write_audio(tmp_path / name, tone(4), codec=codec)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(vke.InputError, match=f"cannot read .*{name}.* as audio"):
        read(path)


@pytest.mark.parametrize(("name", "codec"), [("a.wav", "pcm_s16le"), ("a.mp3", "mp3")])
def test_a_loss_that_leaves_the_file_readable_gets_a_warning(tmp_path, name, codec, caplog):
    path = write_audio(tmp_path / name, tone(4), codec=codec)
    assert len(read(path)) == 4 * RATE
    assert not caplog.text
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 2] + bytes(len(data) // 2 * (codec == "mp3")))
    assert len(read(path)) / RATE == pytest.approx(2, abs=0.2)
    assert name in caplog.text
    assert "cut short" in caplog.text


def test_a_playlist_leads_to_no_other_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_audio(tmp_path / "other.wav", tone(1))
    (tmp_path / "list.wav").write_text("ffconcat version 1.0\nfile other.wav\n")
    with pytest.raises(vke.InputError, match="cannot read"):
        read("list.wav")


def test_empty_files_have_no_samples(tmp_path):
    (tmp_path / "nothing.mp3").touch()
    with wave.open(str(tmp_path / "header.wav"), "w") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
    assert len(read(tmp_path / "nothing.mp3")) == len(read(tmp_path / "header.wav")) == 0


def test_a_long_file_is_never_held_whole(tmp_path):
    reader = AudioReader(write_audio(tmp_path / "long.wav", tone(100)))
    tracemalloc.start()
    while count := len(reader.peek(RATE)):
        reader.skip(count)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert reader.position == 100 * RATE
    assert peak < 25 * RATE * 4


def test_arrays_of_any_usual_type_and_layout():
    whole = np.int16([[0, 16384, -32768], [8192, 16384, 0]])
    for audio in (whole, whole.T, whole / 32768, whole.astype("i4") << 16):
        assert_same(read(audio), np.float32([0.125, 0.5, -0.5]))


@pytest.mark.parametrize(
    ("audio", "message"),
    [(b"RIFF", "audio is a path"), (np.zeros((20, 20)), "shape"), ([0.0, np.nan], "NaN")],
)
def test_a_bad_array_is_named(audio, message):
    with pytest.raises(vke.InputError, match=message):
        read(audio)


def test_only_files_need_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    assert len(read(tone(1))) == RATE
    with pytest.raises(vke.UnsupportedError, match=r"vkengine\[speech\]"):
        read(tmp_path / "a.wav")

"""`chat` and `transcribe`, and the other commands on decoders."""

import io
import json
import re
from pathlib import Path

import pytest

import tiny_decoders as tiny
import tiny_whisper
from tiny_whisper import tone, write_audio
from vkengine.generation.language import LanguageModel

FP32 = "--precision", "fp32"


def test_chat_prints_the_reply_as_plain_text_and_the_rate_apart(vkengine, tmp_path):
    tiny.save(tmp_path, tiny.scripted("[b]\x1b[2J\r\n\u200d", start=7))
    result = vkengine("chat", tmp_path, "--prompt", "hi", *FP32)
    assert result.out == "[b]\\x1b[2J\\r\n\u200d\n"
    assert re.fullmatch(r"12 tokens, .*; [\d.]+ tokens/s\n", result.err)


def test_chat_remembers_the_conversation(vkengine, tmp_path, monkeypatch):
    tiny.save(tmp_path, tiny.scripted("ok", start=11))
    prompts, stream = [], LanguageModel.stream
    monkeypatch.setattr(LanguageModel, "stream", lambda *x: prompts.append(x[1]) or stream(*x))
    monkeypatch.setattr("sys.stdin", io.StringIO("hi\r\n\nbye\n"))
    vkengine("chat", tmp_path, "--system", "s", "--max-tokens", 3, *FP32)
    said = [("system", "s"), ("user", "hi"), ("assistant", "ok"), ("user", "bye")]
    assert [(x["role"], x["content"]) for x in prompts[-1]] == said


def test_chat_without_a_template_continues_the_prompt(vkengine, tmp_path):
    (tiny.save(tmp_path, tiny.scripted("ok", start=2)) / "tokenizer_config.json").unlink()
    assert vkengine("chat", tmp_path, "--prompt", "hi", "--max-tokens", 2, *FP32).out == "ok\n"


@pytest.fixture
def transcribe(vkengine, tmp_path):
    folder = tiny_whisper.save(tmp_path / "whisper", [0.2, " <b>\x07", 1, 1.2, " -->\n\nx", 2])
    write_audio(tmp_path / "a.wav", tone(3))
    return lambda *rest, status=0: vkengine("transcribe", folder, *rest, *FP32, status=status)


def test_transcribe_prints_text_or_json(transcribe):
    assert transcribe("a.wav").out == "<b>\\x07 -->\n\nx\n"
    record = transcribe("a.wav", "--json").json
    assert (record["file"], record["language"]) == ("a.wav", "de")
    assert record["segments"][0] == {"start": 0.2, "end": 1, "text": "<b>\x07"}


def test_transcribe_writes_subtitles(transcribe):
    assert transcribe("a.wav", "-o", "a.srt").out == ""
    assert Path("a.srt").read_text() == (
        "1\n00:00:00,200 --> 00:00:01,000\n<b>\\x07\n\n2\n00:00:01,200 --> 00:00:02,000\n-> x\n\n"
    )
    transcribe("a.wav", "-o", "a.VTT")
    assert Path("a.VTT").read_text() == (
        "WEBVTT\n\n00:00:00.200 --> 00:00:01.000\n&lt;b&gt;\\x07\n\n"
        "00:00:01.200 --> 00:00:02.000\n--&gt; x\n\n"
    )


def test_transcribe_goes_on_after_a_bad_file(transcribe):
    Path("bad.mp3").write_text("not audio")
    result = transcribe("bad.mp3", "absent.wav", "a.wav", "-o", "out/{name}.json", status=1)
    assert "bad.mp3" in result.err
    assert "absent.wav" in result.err
    assert [json.loads(x.read_text())["file"] for x in Path("out").iterdir()] == ["a.wav"]


def test_transcribe_refuses_outputs_that_would_lose_something(transcribe):
    assert "{name}" in transcribe("a.wav", "b.wav", "-o", "all.srt", status=1).err
    assert "must end in" in transcribe("a.wav", "-o", "a.wav", status=1).err


@pytest.mark.parametrize(
    ("layout", "file", "shapes"),
    [
        ("optimum", "model.onnx", []),
        ("genai", "net.onnx", ["--shape", "past_sequence_length=5", "--shape", "sequence=3"]),
        ("encoder, merged", "onnx/decoder_model_merged.onnx", ["--shape", "source=7"]),
    ],
)
def test_verify_makes_up_a_step_of_a_decoder(vkengine, tmp_path, layout, file, shapes):
    tiny.save(tmp_path, tiny.random_weights(), layout)
    result = vkengine("verify", file, *shapes)
    assert "matches onnxruntime" in result.out
    assert "present.{0..1}" in result.out


def test_bench_and_inspect_on_a_decoder(vkengine, tmp_path):
    tiny.save(tmp_path, tiny.random_weights())
    arguments = "--shape", "past_sequence_length=9", "--seconds", 0, "--json"
    shapes = vkengine("bench", "model.onnx", *arguments).json["shapes"]
    assert (shapes["attention_mask"], shapes["past_key_values.1.key"]) == ([1, 10], [1, 2, 9, 8])
    assert vkengine("inspect", "model.onnx").out.count("past_key_values.") == 2
    assert len(vkengine("inspect", "model.onnx", "--json").json["inputs"]) == 7

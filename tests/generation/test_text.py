"""Tokenizers and chat templates."""

import sys

import pytest
from tokenizers import Tokenizer as Library
from tokenizers import decoders, models

import tiny_decoders as tiny
import vkengine as vke
from vkengine.generation import templates
from vkengine.generation.folders import Folder
from vkengine.generation.tokenizer import Tokenizer

HELLO = [{"role": "user", "content": "hi"}]


@pytest.fixture
def folder(tmp_path):
    return tiny.save(tmp_path, tiny.random_weights())


def tokenizer_of(folder):
    return Tokenizer(Folder(folder), "", "text")


def test_pieces_are_whole_characters_and_a_turn_ends_at_its_token(tmp_path):
    lm = vke.LanguageModel(tiny.save(tmp_path, tiny.scripted("é😀 日x", start=7)), "fp32")
    assert list(lm.stream(HELLO)) == ["é", "😀", " ", "日", "x"]
    assert lm.generate("1234567", max_tokens=4) == "é\N{REPLACEMENT CHARACTER}"


def test_a_word_keeps_the_space_before_it(tmp_path):
    library = Library(models.WordLevel({"▁a": 0, "▁b": 1, "c": 2}, "c"))
    library.decoder = decoders.Metaspace()
    library.add_special_tokens(["<x>"])
    library.save(str(tmp_path / "tokenizer.json"))
    pieces = tokenizer_of(tmp_path).decode_pieces
    assert list(pieces([0, 2, 3, 1, 1])) == ["a", "c", " b", " b"]
    assert list(pieces([1], after=[0])) == [" b"]


def test_messages_go_through_the_template_and_stay_text(folder):
    content = "{{ 7*7 }}<end><begin>é"
    ids = tokenizer_of(folder).encode_chat([{"role": "user", "content": content}])
    assert ids == [tiny.BEGIN, *b"u", *content.encode(), tiny.END, tiny.BEGIN, *b"a"]
    assert tokenizer_of(folder).encode("a<end>") == [*b"a", tiny.END]


def test_a_template_file_comes_first_even_as_windows_saves_it(folder):
    template = (
        "\ufeff{% for m in messages %}\r\n{% generation %}{{ m | tojson }}{% endgeneration %}"
    )
    (folder / "chat_template.jinja").write_bytes(f"{template}{{% endfor %}}".encode())
    ids = tokenizer_of(folder).encode_chat([{"role": "<é>", "content": ""}])
    assert bytes(ids).decode() == '{"role": "<é>", "content": ""}'


@pytest.mark.parametrize(
    "template",
    [
        "{{ ''.__class__.__mro__ }}",
        "{{ raise_exception.__globals__ }}",
        "{{ messages.append(1) }}",
        "{% include 'config.json' %}",
        "{% set r = range(9999) %}{% for a in r %}{% for b in r %}{% endfor %}{% endfor %}",
        "{% macro f(n) %}{{ f(n - 1) + f(n - 1) if n else '' }}{% endmacro %}{{ f(40) }}",
        "{{ 'a' * 10**10 }}",
        "{{ 9 ** (9 ** 9) }}",
        "{% set n = namespace(s='a') %}{% for i in range(30) %}{% set n.s=n.s~n.s %}{% endfor %}",
        "{% if %}",
    ],
)
def test_a_template_cannot_reach_python_or_run_away(template, monkeypatch):
    monkeypatch.setattr(templates, "_MOST_STEPS", 1000)
    with pytest.raises(vke.ModelError, match="chat template"):
        templates.render(template, {"messages": []})


def test_a_template_may_refuse_messages():
    with pytest.raises(vke.InputError, match="roles must alternate"):
        templates.render("{{ raise_exception('roles must alternate') }}", {})


@pytest.mark.parametrize(
    ("prompt", "message"),
    [
        ("", "empty"),
        ([], "empty"),
        (b"hi", "not a bytes"),
        (["hi"], "a message is a dict"),
        ("\udc80", "not valid Unicode"),
    ],
)
def test_a_bad_prompt_is_named(folder, prompt, message):
    with pytest.raises(vke.InputError, match=message):
        vke.LanguageModel(folder).stream(prompt)


def test_messages_need_a_template(folder):
    (folder / "tokenizer_config.json").unlink()
    with pytest.raises(vke.InputError, match="no chat template"):
        vke.LanguageModel(folder).stream(HELLO)


@pytest.mark.parametrize("package", ["tokenizers", "jinja2"])
def test_a_missing_package_names_its_extra(folder, package, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(vke.UnsupportedError, match=rf"{package}.*vkengine\[text\]"):
        vke.LanguageModel(folder).stream(HELLO)


def test_ids_need_no_tokenizer_or_configuration(folder):
    for file in folder.glob("*.json"):
        file.unlink()
    lm = vke.LanguageModel(folder, "fp32")
    assert list(lm.stream_ids([1, 2], 1)) == tiny.greedy(tiny.random_weights(), [1, 2], 1)
    with pytest.raises(vke.ModelError, match=r"no tokenizer\.json"):
        lm.generate("hi")

"""Text and conversations to tokens, and tokens back to text."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeAlias

from vkengine.core.errors import InputError, InputTypeError, ModelError
from vkengine.generation.extras import require
from vkengine.generation.folders import Folder

Messages: TypeAlias = Sequence[Mapping[str, Any]]

_INCOMPLETE = "\N{REPLACEMENT CHARACTER}"
# A noncharacter, put inside a special token's spelling to carry it through the template as text.
_BREAK = "\ufdd0"


class Tokenizer:
    def __init__(self, folder: Folder, subfolder: str, extra: str) -> None:
        self._library = require("tokenizers", extra, "working with text")
        self._folder, self._subfolder = folder, subfolder
        self._tokenizer = self._load()
        added = self._tokenizer.get_added_tokens_decoder().values()
        special = sorted((x.content for x in added if x.special), key=len, reverse=True)
        self._special = re.compile(f"({'|'.join(map(re.escape, special)) or '(?!)'})")

    def token(self, spelling: str | None) -> int | None:
        return None if spelling is None else self._tokenizer.token_to_id(spelling)

    def spelling(self, token: int) -> str:
        return self._tokenizer.id_to_token(token) or ""

    def encode(self, text: str) -> list[int]:
        """With the tokens that the model expects around a text, such as the one that begins it."""
        return _ids(self._tokenizer, text, add_special_tokens=True)

    def encode_chat(self, messages: Messages) -> list[int]:
        """A conversation, up to where the reply begins. Only the template writes special tokens."""
        _check_messages(messages)
        if self.chat_template is None:
            raise InputError("this model has no chat template; give it the prompt as a str.")
        require("jinja2", "text", "a chat template")
        from vkengine.generation.templates import render

        variables = {"messages": self._escaped(messages), "add_generation_prompt": True}
        text = render(self.chat_template, {"tools": None, **self.named_tokens, **variables})
        if _BREAK not in text:
            return _ids(self._tokenizer, text)
        ids = []
        for position, part in enumerate(self._special.split(text)):
            tokenizer = self._tokenizer if position % 2 else self._literal
            ids += _ids(tokenizer, part.replace(_BREAK, ""))
        return ids

    def decode(self, ids: Sequence[int]) -> str:
        text: str = self._tokenizer.decode(list(ids), skip_special_tokens=True)
        return text

    def decode_pieces(self, ids: Iterable[int], after: Sequence[int] = ()) -> Iterator[str]:
        """The text of tokens as they come, in whole characters, as it reads `after` some others.

        A token's text can depend on the one before it, so each is decoded with the last piece.
        """
        window, shown = list(after), self.decode(after)
        start = len(window)
        for token in ids:
            window.append(token)
            text = self.decode(window)
            if len(text) > len(shown) and not text.endswith(_INCOMPLETE):
                yield text[len(shown) :]
                window = window[start:]
                start, shown = len(window), self.decode(window)
        if rest := self.decode(window)[len(shown) :]:
            yield rest

    @cached_property
    def chat_template(self) -> str | None:
        template = (
            self._folder.text("chat_template.jinja", self._subfolder)
            or self._settings.get("chat_template")
            or self._folder.json("chat_template.json", self._subfolder).get("chat_template")
        )
        if isinstance(template, list):
            template = next((x["template"] for x in template if x["name"] == "default"), None)
        return template or None

    @cached_property
    def named_tokens(self) -> dict[str, str]:
        """The spellings of `bos_token`, `eos_token` and their like."""
        stored = self._folder.json("special_tokens_map.json", self._subfolder)
        spellings = [
            (name, value.get("content") if isinstance(value, dict) else value)
            for name, value in (*stored.items(), *self._settings.items())
        ]
        return {name: x for name, x in spellings if name.endswith("_token") and isinstance(x, str)}

    @cached_property
    def _settings(self) -> dict[str, Any]:
        return self._folder.json("tokenizer_config.json", self._subfolder)

    @cached_property
    def _literal(self) -> Any:
        """A tokenizer that takes the spelling of a special token as ordinary text."""
        tokenizer = self._load()
        tokenizer.encode_special_tokens = True
        return tokenizer

    def _load(self) -> Any:
        text = self._folder.text("tokenizer.json", self._subfolder)
        if text is None:
            raise ModelError(f"{self._folder.source!r} has no tokenizer.json.")
        try:
            tokenizer = self._library.Tokenizer.from_str(text)
        except Exception as error:  # The library raises nothing more specific.
            source = self._folder.source
            raise ModelError(f"tokenizer.json in {source!r} is damaged: {error}") from None
        tokenizer.no_truncation()
        tokenizer.no_padding()
        return tokenizer

    def _escaped(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._special.sub(lambda found: found[0][0] + _BREAK + found[0][1:], value)
        if isinstance(value, Mapping):
            return {key: self._escaped(item) for key, item in value.items()}
        return [*map(self._escaped, value)] if isinstance(value, list | tuple) else value


def _ids(tokenizer: Any, text: str, add_special_tokens: bool = False) -> list[int]:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InputError(f"the prompt is not valid Unicode: {error}.") from None
    ids: list[int] = tokenizer.encode(text, add_special_tokens=add_special_tokens).ids
    return ids


def _check_messages(messages: Any) -> None:
    if not isinstance(messages, list | tuple):
        raise InputTypeError(
            f"a prompt is a str or a list of messages, not a {type(messages).__name__}."
        )
    if not messages:
        raise InputError("the list of messages is empty.")
    for message in messages:
        if not (isinstance(message, Mapping) and {"role", "content"} <= message.keys()):
            raise InputTypeError(
                f'a message is a dict with "role" and "content", not {message!r:.80}.'
            )

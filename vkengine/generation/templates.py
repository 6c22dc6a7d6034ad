"""Renders chat templates. They come with a download, so they run in a sandbox, on a budget."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sized
from datetime import datetime
from typing import Any, NoReturn

import jinja2
from jinja2 import nodes
from jinja2.exceptions import SecurityError
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

from vkengine.core.errors import InputError, ModelError

# Real templates take a few steps for each message, or at worst for each pair of them.
_MOST_STEPS = 1_000_000
_LARGEST_VALUE = 1 << 26  # characters, items or bits


def render(template: str, variables: Mapping[str, Any]) -> str:
    sandbox = _Sandbox()
    try:
        tree = sandbox.parse(template)
        for loop in list(tree.find_all(nodes.For)):
            loop.iter = nodes.Filter(loop.iter, "metered", [], [], None, None, lineno=loop.lineno)
        for joined in list(tree.find_all(nodes.Concat)):
            joined.nodes = [nodes.Filter(x, "bounded", [], [], None, None) for x in joined.nodes]
        tree.set_environment(sandbox)
        pieces, length = [], 0
        for piece in sandbox.from_string(tree).generate(variables):
            pieces.append(piece)
            length += len(piece)
            _check_size(length)
        return "".join(pieces)
    except InputError:
        raise
    except Exception as error:  # A template can raise whatever Python's operators do.
        raise ModelError(f"the model's chat template failed: {str(error)!r:.300}") from error


class _GenerationTag(Extension):
    """`{% generation %}` marks the assistant's text for training, and here means nothing."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


class _Sandbox(ImmutableSandboxedEnvironment):
    """With the settings and functions that transformers gives to templates."""

    intercepted_binops = frozenset(["+", "*", "**"])

    def __init__(self) -> None:
        extensions = [_GenerationTag, "jinja2.ext.loopcontrols"]
        super().__init__(trim_blocks=True, lstrip_blocks=True, extensions=extensions)
        self._steps = 0
        self.filters.update(tojson=_to_json, metered=self._metered, bounded=_bounded)
        self.globals.update(raise_exception=_refuse, strftime_now=datetime.now().strftime)
        del self.globals["lipsum"]

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        self._count_step()
        return _bounded(super().call(context, function, *args, **kwargs))

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "**" and isinstance(right, int):
            _check_size(_size(left) * right * 64)
        elif operator == "*":
            for items, times in (left, right), (right, left):
                if isinstance(times, int):
                    _check_size(
                        _size(items) * (times if isinstance(items, Sized) else _size(times))
                    )
        return _bounded(super().call_binop(context, operator, left, right))

    def unsafe_undefined(self, obj: Any, attribute: str) -> jinja2.Undefined:
        raise SecurityError(f"it may not use the attribute {attribute!r}")

    def _metered(self, items: Iterable[Any]) -> Iterator[Any]:
        for item in items:
            self._count_step()
            yield item

    def _count_step(self) -> None:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise SecurityError(f"it takes more than {_MOST_STEPS} steps")


def _size(value: Any) -> int:
    if isinstance(value, str | list | tuple):
        return len(value)
    return value.bit_length() if isinstance(value, int) else 1


def _check_size(size: int) -> None:
    if size > _LARGEST_VALUE:
        raise SecurityError("it makes a value that is too large")


def _bounded(value: Any) -> Any:
    _check_size(_size(value))
    return value


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    """Jinja's own filter escapes HTML."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _refuse(reason: str) -> NoReturn:
    raise InputError(f"the model's chat template refuses these messages: {reason!r:.300}")

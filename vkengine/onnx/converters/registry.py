"""The table of converters: functions that express an ONNX operator in array operations.

A converter reads attributes and calls `vkengine.ops`, where anything more than a formula belongs.

    @converts("ReduceSum", since=13)
    def _(x: Array, axes: Ints | None = None, *, keepdims: bool = True) -> Array:
        ...

A converter serves its `since` opset and all later ones, until another takes over. Any module in
`vkengine.onnx.converters` is found by itself. Decorators may be stacked.

**Inputs** are the positional parameters. An optional one has the default None, and `*rest` takes
any number. The annotation says in what form the input is wanted:

    Array             on the device
    ArrayOrNumber     an Array, or a Python number if it is a one-element constant that adds no
                      axes to the other inputs; a number has lost its dtype
    int, float, bool  a number on the host, from a tensor with one element
    Ints, Floats      a tuple of numbers on the host, from a tensor of any shape
    HostTensor        on the host, with its shape and dtype
    OnnxTensor        as it is: an Array or a `HostTensor`, such as an int4 weight
    list[OnnxTensor]  a sequence
    OnnxValue         anything, as it is

Numbers on the host may be `Symbolic`. They cost nothing if they derive from shapes, constants and
NumPy feeds. Otherwise every run waits to read them back, and every new value is recorded anew: so
ask for numbers only where they decide shapes.

**Attributes** are the keyword-only parameters, annotated as `int`, `bool`, `float`, `str`,
`Literal[...]`, a tuple of those, `HostTensor` or `Subgraph`. A model is refused at load if an
attribute has no parameter or does not fit its annotation. One name is special: `outputs: int`
receives the number of outputs that the node asks for.

**The result** is one value, or a tuple with a value for each output. Outputs beyond those asked
for are dropped, and cost nothing. Errors need not name the node: the interpreter adds that.

An operator without a converter runs through the function body that ONNX defines for it, if any.
To run ONNX's cases for some operators: `python -m tools.conformance ReduceSum ArgMax`.
"""

import importlib
import pkgutil
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from vkengine.onnx.tracing.signatures import ArrayOrNumber, Floats, Ints, Signature

__all__ = [
    "ArrayOrNumber",
    "Floats",
    "Ints",
    "converts",
    "evaluates",
    "find",
    "find_on_host",
    "listed",
]

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Table: TypeAlias = dict[tuple[str, str], dict[int, Signature]]

_CONVERTERS: _Table = {}
_ON_HOST: _Table = {}


def converts(name: str, since: int = 1, domain: str = "") -> Callable[[_Function], _Function]:
    """Register the converter of an operator."""
    return _registering(_CONVERTERS, name, since, domain)


def evaluates(name: str, since: int = 1) -> Callable[[_Function], _Function]:
    """Register a form for the host, which is tried first when all inputs are small and there.

    It may return NotImplemented to leave the node to the converter.
    """
    return _registering(_ON_HOST, name, since, "")


def find(domain: str, name: str, opset: int) -> Signature | None:
    return _newest(_CONVERTERS, domain, name, opset)


def find_on_host(domain: str, name: str, opset: int) -> Signature | None:
    return _newest(_ON_HOST, domain, name, opset)


def listed() -> Mapping[tuple[str, str], Mapping[int, Signature]]:
    """All converters by domain and name, then by first opset."""
    _discover()
    return _CONVERTERS


def _registering(
    table: _Table, name: str, since: int, domain: str
) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        versions = table.setdefault((domain, name), {})
        assert since not in versions, f"{name} has two converters since opset {since}"
        versions[since] = Signature(function)
        return function

    return register


def _newest(table: _Table, domain: str, name: str, opset: int) -> Signature | None:
    _discover()
    versions = table.get((domain, name), {})
    return versions.get(max((since for since in versions if since <= opset), default=0))


@cache
def _discover() -> None:
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        importlib.import_module(f"{__package__}.{module.name}")

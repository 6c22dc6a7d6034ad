"""Reads from a converter's annotations what it accepts, and calls it with that."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto
from functools import cached_property
from types import NoneType, UnionType
from typing import Any, Literal, TypeAlias, Union, get_args, get_origin

from vkengine.array.array import Array
from vkengine.core.errors import InputError, ModelError, UnsupportedError
from vkengine.onnx.tracing.graphs import OnnxGraph, Subgraph
from vkengine.onnx.tracing.values import HostTensor, OnnxTensor, OnnxValue, to_array, to_operands

ArrayOrNumber: TypeAlias = Array | float
Ints: TypeAlias = tuple[int, ...]
Floats: TypeAlias = tuple[float, ...]


class InputForm(Enum):
    """How an input reaches a converter."""

    ARRAY = auto()
    OPERAND = auto()
    NUMBER = auto()
    NUMBERS = auto()
    HOST_TENSOR = auto()
    TENSOR = auto()
    SEQUENCE = auto()
    VALUE = auto()

    @property
    def is_on_host(self) -> bool:
        return self in (InputForm.NUMBER, InputForm.NUMBERS, InputForm.HOST_TENSOR)


# By the alternatives in an annotation, apart from None.
_FORMS: dict[frozenset[Any], InputForm] = {
    frozenset([Array]): InputForm.ARRAY,
    frozenset([Array, float]): InputForm.OPERAND,
    frozenset([int]): InputForm.NUMBER,
    frozenset([float]): InputForm.NUMBER,
    frozenset([bool]): InputForm.NUMBER,
    frozenset([Ints]): InputForm.NUMBERS,
    frozenset([Floats]): InputForm.NUMBERS,
    frozenset([HostTensor]): InputForm.HOST_TENSOR,
    frozenset([Array, HostTensor]): InputForm.TENSOR,
    frozenset([list[OnnxTensor]]): InputForm.SEQUENCE,
    frozenset([Array, HostTensor, list[OnnxTensor]]): InputForm.VALUE,
}


class Signature:
    """A converter, with what its parameters say. `converters/registry.py` has the rules."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    @cached_property
    def _parameters(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.function).parameters.values())

    @cached_property
    def _inputs(self) -> list[tuple[inspect.Parameter, InputForm]]:
        positional = [p for p in self._parameters if p.kind != p.KEYWORD_ONLY]
        return [(p, _FORMS[frozenset(_alternatives(p.annotation))]) for p in positional]

    @cached_property
    def attributes(self) -> dict[str, inspect.Parameter]:
        keywords = [p for p in self._parameters if p.kind == p.KEYWORD_ONLY]
        return {p.name: p for p in keywords if p.name != "outputs"}

    @property
    def inputs_on_host(self) -> list[str]:
        return [parameter.name for parameter, form in self._inputs if form.is_on_host]

    def forms(self, inputs: Sequence[str]) -> list[InputForm]:
        """The form of each of a node's inputs, given their names. An absent one has no name."""
        declared = list(self._inputs)
        if declared and declared[-1][0].kind == inspect.Parameter.VAR_POSITIONAL:
            declared += [declared.pop()] * (len(inputs) - len(declared))
        if len(inputs) > len(declared):
            raise UnsupportedError(f"it has {len(inputs)} inputs; at most {len(declared)} work.")
        for position, (parameter, _) in enumerate(declared):
            is_given = position < len(inputs) and inputs[position]
            is_nullable = NoneType in get_args(parameter.annotation)
            if not is_given and parameter.default is parameter.empty and not is_nullable:
                raise ModelError(f"input {position} is missing.")
        return [form for _, form in declared[: len(inputs)]]

    def keywords(self, attributes: Mapping[str, Any], outputs: int) -> dict[str, Any]:
        """The keyword arguments for a node with these attributes and this many outputs."""
        for name, value in attributes.items():
            if name not in self.attributes:
                raise UnsupportedError(f"attribute {name!r} is not supported.")
            if not _fits(value, self.attributes[name].annotation):
                raise UnsupportedError(f"attribute {name!r} cannot be {value!r:.80}.")
        for name, parameter in self.attributes.items():
            if parameter.default is parameter.empty and name not in attributes:
                raise ModelError(f"attribute {name!r} is missing.")
        wants_count = any(parameter.name == "outputs" for parameter in self._parameters)
        given = {
            name: bool(value) if self.attributes[name].annotation is bool else value
            for name, value in attributes.items()
        }
        return {**given, "outputs": outputs} if wants_count else given

    def call(
        self, values: Sequence[OnnxValue], forms: Sequence[InputForm], keywords: dict[str, Any]
    ) -> Any:
        """Convert a node. Inputs that are wanted on the host must already be there."""
        arguments = [_presented(value, form) for value, form in zip(values, forms, strict=True)]
        operands = [
            i for i, x in enumerate(arguments) if forms[i] is InputForm.OPERAND and x is not None
        ]
        if operands:
            rank = max((x.ndim for x in arguments if isinstance(x, Array)), default=0)
            converted = to_operands([arguments[i] for i in operands], rank)
            for position, operand in zip(operands, converted, strict=True):
                arguments[position] = operand
        for position, (parameter, _) in enumerate(self._inputs[: len(arguments)]):
            if arguments[position] is None and parameter.default is not parameter.empty:
                arguments[position] = parameter.default
        return self.function(*arguments, **keywords)


def _presented(value: Any, form: InputForm) -> Any:
    if value is None or form is InputForm.VALUE:
        return value
    if isinstance(value, list) != (form is InputForm.SEQUENCE):
        raise ModelError("a sequence and a tensor cannot stand in for each other.")
    match form:
        case InputForm.ARRAY:
            return to_array(value)
        case InputForm.NUMBERS:
            return value.numbers()
        case InputForm.NUMBER:
            if value.size != 1:
                raise InputError(f"expected one number, not a tensor of shape {value.shape}.")
            return value.numbers()[0]
    return value


def _alternatives(annotation: Any) -> list[Any]:
    is_union = get_origin(annotation) in (Union, UnionType)
    return [x for x in (get_args(annotation) if is_union else [annotation]) if x is not NoneType]


def _fits(value: Any, annotation: Any) -> bool:
    alternatives = _alternatives(annotation)
    if len(alternatives) > 1:
        return any(_fits(value, alternative) for alternative in alternatives)
    (wanted,) = alternatives
    if get_origin(wanted) is Literal:
        return value in get_args(wanted)
    if get_origin(wanted) is not None:
        item = get_args(wanted)[0]
        if not isinstance(value, tuple):
            return False
        # A list in a file has one type, and those of a forest have millions of entries.
        return all(_fits(x, item) for x in (value[:1] if isinstance(item, type) else value))
    stand_ins = {bool: int, float: int | float, Subgraph: OnnxGraph, Any: object}
    return isinstance(value, stand_ins.get(wanted, wanted))

"""The table of converters: functions that express an ATen operator in array operations.

A converter reads arguments and calls `vkengine.ops`, where anything more than a formula belongs.

    @converts("cumsum", scalars_as_vectors=True)
    def _(x: Array, dim: int, *, out: DType) -> Array:
        ...

A name is "add.Tensor", or "relu" for the default overload, or "prims::iota" outside ATen, where the
operator's library need not be installed. Any module in this package is found by itself. PyTorch
decomposes the operators that have no converter.

**Arguments** are those of the operator's schema, with its defaults filled in. Tensors are Arrays,
which a converter must not write to, and sizes may be `Symbolic`. Two keywords are special: `out`
receives the dtype of the first result, and `example` the first argument as PyTorch traced it.

**The result** is a value, or a sequence with one for each result, where None is one that we cannot
give. Each is cast to the dtype that PyTorch expects, and those that nothing uses cost nothing.

To run PyTorch's samples for some operators: `python -m tools.torch_operators cumsum sort`.
"""

import importlib
import inspect
import pkgutil
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import torch
from torch.fx import Node
from torch.utils._pytree import tree_leaves

from vkengine.array.array import Array
from vkengine.core.errors import UnsupportedError
from vkengine.torch.tensors import our_dtype

Ints: TypeAlias = Sequence[int]
_Function = TypeVar("_Function", bound=Callable[..., Any])
# These show in the traced result, or have no meaning for values.
_MOOT = {
    "device",
    "dtype",
    "layout",
    "memory_format",
    "non_blocking",
    "pin_memory",
    "requires_grad",
}


class Converter:
    def __init__(self, function: Callable[..., Any], scalars_as_vectors: bool, draws: bool) -> None:
        self._function, self._scalars_as_vectors, self.draws = function, scalars_as_vectors, draws
        parameters = inspect.signature(function).parameters.values()
        self._keywords = {x.name for x in parameters if x.kind is x.KEYWORD_ONLY}

    def call(self, node: Node, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        args, keywords = list(args), {}
        declared = node.target._schema.arguments if hasattr(node.target, "_schema") else []
        for argument in declared[len(args) :]:
            value = kwargs.get(argument.name, argument.default_value)
            if not argument.kwarg_only:
                args.append(value)
            elif argument.name in self._keywords:
                keywords[argument.name] = value
            elif argument.name not in _MOOT and value != argument.default_value:
                raise UnsupportedError(f"the argument {argument.name!r} is not supported.")
        if "out" in self._keywords:
            keywords["out"] = our_dtype(tree_leaves(node.meta["val"])[0].dtype)
        if "example" in self._keywords:
            keywords["example"] = node.args[0].meta["val"]
        if self._scalars_as_vectors:
            args = [x.reshape(1) if isinstance(x, Array) and x.ndim == 0 else x for x in args]
        return self._function(*args, **keywords)


_CONVERTERS: dict[Any, Converter] = {}


def converts(
    *names: Any, scalars_as_vectors: bool = False, draws: bool = False
) -> Callable[[_Function], _Function]:
    """Register the converter of some operators, or of Python functions that graphs call.

    `scalars_as_vectors` gives tensors without axes one, since PyTorch lets `dim=0` name it. A
    converter that `draws` random numbers has its generator seeded before each run.
    """

    def register(function: _Function) -> _Function:
        for name in names:
            target = _aten_operator(name) if isinstance(name, str) and "::" not in name else name
            assert target not in _CONVERTERS, f"{name} has two converters"
            _CONVERTERS[target] = Converter(function, scalars_as_vectors, draws)
        return function

    return register


def find(target: Any) -> Converter | None:
    _discover()
    is_foreign = isinstance(target, torch._ops.OpOverload) and target.namespace != "aten"
    return _CONVERTERS.get(target.name() if is_foreign else target)


def operators() -> list[Any]:
    """Those of ATen that have a converter."""
    _discover()
    return [target for target in _CONVERTERS if isinstance(target, torch._ops.OpOverload)]


def _aten_operator(name: str) -> Any:
    packet, _, overload = name.partition(".")
    return getattr(getattr(torch.ops.aten, packet), overload or "default")


@cache
def _discover() -> None:
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        importlib.import_module(f"{__package__}.{module.name}")

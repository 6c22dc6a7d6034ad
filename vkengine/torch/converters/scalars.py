"""Sizes and other numbers on the host, checks, and branches."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from vkengine.array.array import Array
from vkengine.array.dispatch import on_host
from vkengine.core import symbolic
from vkengine.core.errors import InputError, UnsupportedError
from vkengine.torch.converters.registry import converts
from vkengine.torch.tensors import is_dense, memory_order

for _name in [
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "neg",
    "pos",
    "lshift",
    "rshift",
    "and_",
    "or_",
    "xor",
]:
    converts(getattr(operator, _name))(getattr(operator, _name))

# Called on a symbol, these would tie the trace to their answer.
_APPLIED: dict[Any, Callable[..., Any]] = {
    **{
        f: f for f in (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)
    },
    **{f: f for f in (operator.abs, operator.not_, math.ceil, math.floor, math.trunc, math.pow)},
    round: round,
    torch.sym_float: float,
    torch.sym_int: int,
    torch.sym_ite: lambda condition, a, b: a if condition else b,
    torch.sym_max: max,
    torch.sym_min: min,
    torch.sym_not: operator.not_,
    torch._sym_sqrt: math.sqrt,
    torch._sym_log2: math.log2,
}
for _target, _function in _APPLIED.items():
    converts(_target)(partial(symbolic.apply, _function))


@converts(torch.sym_sum)
def _(numbers: Sequence[int]) -> int:
    return sum(numbers)


@converts("sym_size.int")
def _(x: Array, dim: int) -> int:
    return x.shape[dim]


@converts("sym_numel")
def _(x: Array) -> int:
    return x.size


@converts("sym_stride.int")
def _(x: Array, dim: int, *, example: torch.Tensor) -> int:
    if isinstance(stride := example.stride(dim), int):
        return stride
    if not is_dense(example):
        raise UnsupportedError("the strides of a slice with dynamic sizes are not known.")
    order = memory_order(example)
    return math.prod(x.shape[axis] for axis in order[order.index(dim % x.ndim) + 1 :])


@converts("sym_storage_offset")
def _(_: Array, *, example: torch.Tensor) -> int:
    if not isinstance(offset := example.storage_offset(), int):
        raise UnsupportedError("the offset of a slice with dynamic sizes is not known.")
    return offset


@converts("sym_is_contiguous")
def _(_: Array, memory_format: Any, *, example: torch.Tensor) -> bool:
    return bool(example.is_contiguous(memory_format=memory_format or torch.contiguous_format))


@converts("_local_scalar_dense")
def item(x: Array) -> Any:
    """Each run waits for the value."""
    return on_host(lambda value: [value.item()], x)[0]


@converts("_assert_scalar")
def _(condition: Any, message: str) -> None:
    if not condition:
        raise InputError(message)


@converts("_assert_async", "_assert_async.msg")
def _(condition: Array, message: str = "an assertion of the model has failed.") -> None:
    if not item(condition):
        raise InputError(message)


@converts("_assert_tensor_metadata")
def _(*_: Any) -> None:
    """It repeats what was traced."""


@converts("sym_constrain_range", "sym_constrain_range_for_size")
def _(size: int, *, min: int | None, max: int | None) -> None:
    if (min is not None and size < min) or (max is not None and size > max):
        raise InputError(f"the size {size} is not within {min} and {max}.")


@converts(torch.ops.higher_order.cond)
def _(condition: Any, then: Any, otherwise: Any, operands: Sequence[Any]) -> Any:
    """Each branch that is taken gets a trace of its own."""
    holds = item(condition) if isinstance(condition, Array) else condition
    return (then if holds else otherwise)(*operands)

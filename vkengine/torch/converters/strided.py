"""Operators that address a tensor's memory, which we lay out as PyTorch would for the purpose."""

from math import prod
from typing import Any

import numpy as np
import torch
from torch.fx import Graph, Node

from vkengine import ops
from vkengine.array.array import Array
from vkengine.core import symbolic
from vkengine.core.errors import UnsupportedError
from vkengine.ops import windows
from vkengine.torch.converters.registry import Ints, converts
from vkengine.torch.tensors import is_dense, memory_order
from vkengine.torch.views import base_of


def addressed_inputs(graph: Graph) -> list[Node]:
    """The inputs that must begin where their memory does, because offsets count from there."""
    nodes = graph.find_nodes(op="call_function", target=torch.ops.aten.as_strided.default)
    nodes += graph.find_nodes(op="call_function", target=torch.ops.aten.as_strided_scatter.default)
    return [base for node in nodes if (base := base_of(node.args[0])).op == "placeholder"]


def _memory(x: Array, example: torch.Tensor) -> Array:
    if not is_dense(example):
        raise UnsupportedError("the tensor has gaps or repeats in memory; make it contiguous.")
    return ops.permute_dims(x, memory_order(example)).ravel()


def _places(x: Array, example: torch.Tensor, shape: Ints, strides: Ints, offset: Any) -> Array:
    """Counted from the first element of `x`."""
    own = example.storage_offset()
    if offset is not None and not isinstance(own, int):
        raise UnsupportedError("the offset of a slice with dynamic sizes is not known.")
    start = 0 if offset is None else offset - own
    last = start + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
    if start < 0 or last >= x.size:
        raise UnsupportedError("it reaches beyond its tensor, into the rest of the memory.")
    return windows.strided_places(shape, strides, start)


@converts("as_strided")
def _(x: Array, shape: Ints, strides: Ints, offset: Any, *, example: torch.Tensor) -> Array:
    return ops.take(_memory(x, example), _places(x, example, shape, strides, offset))


@converts("as_strided_scatter")
def _(
    x: Array, source: Array, shape: Ints, strides: Ints, offset: Any, *, example: torch.Tensor
) -> Array:
    memory, order = ops.copy(_memory(x, example)), memory_order(example)
    memory[_places(x, example, shape, strides, offset)] = source
    return ops.permute_dims(memory.reshape([x.shape[a] for a in order]), np.argsort(order).tolist())


@converts("resize")
def _(x: Array, shape: Ints, *, example: torch.Tensor) -> Array:
    missing = symbolic.apply(max, prod(shape) - x.size, 0)
    return ops.pad(_memory(x, example), (0, missing))[: prod(shape)].reshape(shape)

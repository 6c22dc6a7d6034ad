"""Checks the arguments of an exported graph, which is right only for those it was traced for."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.fx import Node
from torch.utils import _pytree

from vkengine.array.array import Array
from vkengine.core import symbolic
from vkengine.core.cache import BoundedCache
from vkengine.core.errors import InputError, InputTypeError
from vkengine.torch.tensors import our_dtype

_SHAPES_KEPT = 1024


class Signature:
    """`arrays` and `numbers` are positions among the leaves of a call. The others are constants."""

    def __init__(self, program: Any, inputs: Sequence[Node]) -> None:
        self._tree = program.call_spec.in_spec
        self._ranges = program.range_constraints
        self._names = [node.name for node in inputs]
        self._examples = [node.meta.get("val") for node in inputs]
        self.arrays = [n for n, x in enumerate(self._examples) if isinstance(x, torch.Tensor)]
        self.numbers = [n for n, x in enumerate(self._examples) if isinstance(x, torch.SymInt)]
        self._constants = sorted(set(range(len(inputs))) - {*self.arrays, *self.numbers})
        positional, named = _pytree.tree_unflatten(range(len(inputs)), self._tree)
        self._keywords = list(named)
        self._is_flat = positional == tuple(range(len(inputs)))
        self._conditions = _conditions(self._examples)
        self._accepted = BoundedCache[Any, bool](_SHAPES_KEPT)

    def flatten(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[list[Any], list[Any]]:
        """The arrays and the numbers of a call."""
        leaves = self._leaves(args, kwargs)
        arrays, numbers = [leaves[n] for n in self.arrays], [leaves[n] for n in self.numbers]
        for n in self.arrays:
            self._check_dtype(self._names[n], leaves[n], our_dtype(self._examples[n].dtype))
        for n in self._constants:
            if type(leaves[n]) is not type(self._examples[n]) or leaves[n] != self._examples[n]:
                raise InputError(
                    f"argument {self._names[n]!r} was exported as {self._examples[n]!r}, "
                    f"so it cannot be {leaves[n]!r}."
                )
        sizes = (*[tuple(x.shape) for x in arrays], *[(number,) for number in numbers])
        # Inside a compiled function, this becomes one guard of the outer program.
        if problem := symbolic.decide(self._problem, sizes):
            raise InputError(problem)
        return arrays, numbers

    def _leaves(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Sequence[Any]:
        if self._is_flat and not kwargs and len(args) == len(self._names):
            return args
        if kwargs.keys() == set(self._keywords):
            named = {name: kwargs[name] for name in self._keywords}
            leaves, tree = _pytree.tree_flatten((tuple(args), named))
            if tree == self._tree:
                return list(leaves)
        args, kwargs = _pytree.tree_unflatten(self._names, self._tree)
        listed = [*map(str, args), *(f"{name}=..." for name in kwargs)]
        raise InputError(f"arguments must be passed as the examples were: ({', '.join(listed)}).")

    @staticmethod
    def _check_dtype(name: str, value: Any, expected: np.dtype[Any]) -> None:
        if not isinstance(value, Array | np.ndarray | torch.Tensor):
            raise InputTypeError(f"input {name!r} must be an array, not {type(value).__name__}.")
        if value.dtype != expected and str(value.dtype) != f"torch.{expected.name}":
            raise InputTypeError(f"input {name!r} is {value.dtype}; the model expects {expected}.")

    def _problem(self, shapes: tuple[tuple[int, ...], ...]) -> str:
        """What is wrong with these shapes, or the empty string. A number counts as a shape."""
        if self._accepted.get(shapes):
            return ""
        expected = [tuple(self._examples[n].shape) for n in self.arrays]
        expected += [(self._examples[n],) for n in self.numbers]
        values: dict[Any, int] = {}
        for n, shape, wanted in zip(self.arrays + self.numbers, shapes, expected, strict=True):
            pairs = zip(shape, wanted, strict=False)
            if len(shape) != len(wanted) or not all(self._fits(*pair, values) for pair in pairs):
                return (
                    f"input {self._names[n]!r} has shape {shape}; the model was exported for "
                    f"({', '.join(self._described(size, values) for size in wanted)}). "
                    "Sizes may vary only as dynamic_shapes says."
                )
        for condition in self._conditions:
            if condition.free_symbols <= values.keys() and not condition.xreplace(values):
                return f"the model was exported for sizes with {condition}, unlike {values}."
        self._accepted.put(shapes, True)
        return ""

    def _fits(self, size: int, expected: Any, values: dict[Any, int]) -> bool:
        """Also notes the value of a symbol that occurs for the first time."""
        if isinstance(expected, int):
            return size == expected
        formula = expected.node.expr
        for symbol in formula.free_symbols - values.keys():  # It is `a * symbol + b`.
            start = formula.xreplace({symbol: 0})
            values[symbol] = int((size - start) // (formula.xreplace({symbol: 1}) - start))
        return bool(formula.xreplace(values) == size) and size in self._range(formula)

    def _range(self, formula: Any) -> range:
        bounds = self._ranges.get(formula)
        if bounds is None:
            return range(2**63)
        # PyTorch traces as if no dynamic size were below 2, yet runs the graph for those too.
        return range(
            int(bounds.lower) if bounds.lower > 2 else 0, int(min(bounds.upper, 2**62)) + 1
        )

    def _described(self, size: Any, values: dict[Any, int]) -> str:
        if isinstance(size, int):
            return str(size)
        allowed = self._range(formula := size.node.expr)
        if allowed.stop < 2**62:
            return f"{formula} from {allowed.start} to {allowed.stop - 1}"
        return f"{formula} from {allowed.start}" if allowed.start else str(formula)


def _conditions(examples: Sequence[Any]) -> list[Any]:
    """What the module's Python assumed of its sizes, such as that one is even."""
    sizes = [size for x in examples for size in getattr(x, "shape", [x])]
    symbols = [size for size in sizes if isinstance(size, torch.SymInt)]
    if not symbols:
        return []
    environment = symbols[0].node.shape_env
    return [environment.replace(guard.expr) for guard in environment.guards]

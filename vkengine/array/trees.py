"""Takes nested tuples, lists and dicts apart into their arrays and everything else."""

from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from vkengine.array.array import Array


class _Branch(NamedTuple):
    kind: type
    keys: tuple[Hashable, ...] | None
    children: tuple[Any, ...]


class _Fixed(NamedTuple):
    kind: type  # so that 1, 1.0 and True differ
    value: Any


def flatten(tree: Any, arrays: list[Any]) -> Any:
    """Append the tree's Arrays and NumPy arrays to `arrays`, and return the rest as a skeleton."""
    if isinstance(tree, Array | np.ndarray):
        arrays.append(tree)
        return None
    if isinstance(tree, dict):
        return _Branch(dict, tuple(tree), tuple([flatten(x, arrays) for x in tree.values()]))
    if isinstance(tree, tuple | list):
        return _Branch(type(tree), None, tuple([flatten(x, arrays) for x in tree]))
    return _Fixed(type(tree), tree)


def unflatten(
    skeleton: Any, arrays: Iterator[Any], fixed: Callable[[Any], Any] | None = None
) -> Any:
    """The tree with `arrays` in place, and every other leaf passed through `fixed`."""
    if skeleton is None:
        return next(arrays)
    if isinstance(skeleton, _Fixed):
        return fixed(skeleton.value) if fixed else skeleton.value
    kind, keys, children = skeleton
    items = [unflatten(child, arrays, fixed) for child in children]
    if keys is not None:
        return dict(zip(keys, items, strict=True))
    return kind(*items) if hasattr(kind, "_fields") else kind(items)

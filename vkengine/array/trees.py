"""Takes nested tuples, lists, dicts and records apart into their arrays and everything else.

What remains is a *skeleton*: nested tuples, which are equal for trees that differ only in their
arrays. A *record* is a `SimpleNamespace`, or a dataclass that cannot be hashed.
"""

import dataclasses
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from vkengine.array.array import Array
from vkengine.array.complex import ComplexArray
from vkengine.core.constants import PLAIN_TYPES, exact_key
from vkengine.core.symbolic import Symbolic

_ARRAYS = (Array, np.ndarray)
_BARE = (list, dict)
_TEXT = {str}
_make = tuple.__new__  # Three times as fast as a named tuple's own constructor.


class _Branch(NamedTuple):
    kind: type
    keys: Any  # None for a sequence, else a tuple of strings or the skeleton of other keys
    children: tuple[Any, ...]
    state: Any  # of a subclass of list or dict: the skeleton of its attributes and default factory


class _Fixed(NamedTuple):
    kind: type  # so that 1, 1.0 and True differ
    value: Any


class _Again(NamedTuple):
    """An array or container that has occurred before, by its place in `Parts.nodes`."""

    position: int


class _Exact:
    """A constant whose own `==` is too lenient, or for NaN too strict."""

    __slots__ = ("key", "value")

    def __init__(self, value: Any) -> None:
        self.value, self.key = value, exact_key(value)

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return type(other) is _Exact and self.key == other.key


class Parts:
    """What `flatten` met, for callers to whom identity matters."""

    __slots__ = ("nodes", "objects", "positions", "shares_arrays")

    def __init__(self, shares_arrays: bool = False) -> None:
        self.nodes: list[Any] = []  # arrays and mutable containers, in the order of `unflatten`
        self.positions: dict[int, int] = {}  # by id, of those that are not taken apart twice
        self.objects: list[Any] = []  # constants that may have state of their own
        self.shares_arrays = shares_arrays


def flatten(tree: Any, arrays: list[Any], parts: Parts | None = None) -> Any:
    """Append the tree's Arrays and NumPy arrays to `arrays`, and return the rest as a skeleton."""
    kind = type(tree)
    if parts is None and (kind is Array or (kind is np.ndarray and tree.dtype.kind != "c")):
        arrays.append(tree)  # A decoder's run has dozens.
        return None
    if kind is tuple:
        return _make(_Branch, (kind, None, tuple([flatten(x, arrays, parts) for x in tree]), None))
    if kind in PLAIN_TYPES or kind is Symbolic or (kind is float and abs(tree) > 0):
        return _make(_Fixed, (kind, tree))
    is_array = issubclass(kind, _ARRAYS)
    if is_array and tree.dtype.kind == "c":  # Both parts are views, so writes reach the whole.
        pair = flatten(tree.real, arrays, parts), flatten(tree.imag, arrays, parts)
        return _Branch(ComplexArray, None, pair, None)
    if not (is_array or kind in _BARE or _is_mutable_container(tree)):
        if issubclass(kind, tuple):
            return _Branch(kind, None, tuple([flatten(x, arrays, parts) for x in tree]), None)
        if parts is not None:
            parts.objects.append(tree)
        return _Exact(tree)
    if parts is not None:
        if id(tree) in parts.positions:
            return _Again(parts.positions[id(tree)])
        if parts.shares_arrays or not is_array:
            parts.positions[id(tree)] = len(parts.nodes)
        parts.nodes.append(tree)
    if is_array:
        arrays.append(tree)
        return None
    keys, values = contents(tree)
    if keys and set(map(type, keys)) != _TEXT:
        keys = flatten(keys, arrays, parts)
    children, state = tuple([flatten(x, arrays, parts) for x in values]), None
    if kind not in _BARE and issubclass(kind, _BARE):
        factory = tree.default_factory if isinstance(tree, defaultdict) else None
        state = flatten((vars(tree) if kind.__dictoffset__ else None, factory), arrays, parts)
    return _make(_Branch, (kind, keys, children, state))


def unflatten(
    skeleton: Any,
    arrays: Iterator[Any],
    fixed: Callable[[Any], Any] | None = None,
    nodes: list[Any] | None = None,
) -> Any:
    """The tree with `arrays` in place, and each number or string passed through `fixed`.

    A skeleton that was made with `Parts` needs `nodes`, which is extended as `Parts.nodes` was.
    """
    if skeleton is None:
        array = next(arrays)
        if nodes is not None:
            nodes.append(array)
        return array
    if type(skeleton) is not _Branch:
        if type(skeleton) is _Again:
            assert nodes is not None
            return nodes[skeleton.position]
        return fixed(skeleton.value) if fixed and type(skeleton) is _Fixed else skeleton.value
    kind: Any = skeleton.kind
    _, keys, children, state = skeleton
    if kind is ComplexArray:
        return ComplexArray(*[unflatten(child, arrays, fixed, nodes) for child in children])
    if issubclass(kind, tuple):
        items = [unflatten(child, arrays, fixed, nodes) for child in children]
        return _make(kind, items) if hasattr(kind, "_fields") else kind(items)
    tree = _base(kind).__new__(kind)
    if nodes is not None:
        nodes.append(tree)
    if type(keys) is _Branch:
        keys = unflatten(keys, arrays, fixed, nodes)
    refill(tree, keys, [unflatten(child, arrays, fixed, nodes) for child in children])
    if state is not None:
        attributes, factory = unflatten(state, arrays, fixed, nodes)
        if attributes is not None:
            object.__setattr__(tree, "__dict__", attributes)
        if factory is not None:
            tree.default_factory = factory
    return tree


def contents(container: Any) -> tuple[tuple[Any, ...] | None, list[Any]]:
    """The keys and values of a dict or a record, or None and the items of a list."""
    if isinstance(container, dict):
        return tuple(container), list(container.values())
    if isinstance(container, list):
        return None, list(container)
    fields = dataclasses.fields(container) if dataclasses.is_dataclass(container) else ()
    slotted = [field.name for field in fields if hasattr(container, field.name)]
    names = tuple(getattr(container, "__dict__", slotted))
    return names, [getattr(container, name) for name in names]


def refill(container: Any, keys: Sequence[Any] | None, values: list[Any]) -> None:
    """Give a container other contents, past any hooks of a subclass, which have had their say."""
    base = _base(type(container))
    if keys is None:
        base.__setitem__(container, slice(None), values)
    elif issubclass(base, dict):
        base.clear(container)
        for key, value in zip(keys, values, strict=True):
            base.__setitem__(container, key, value)
    else:
        for name in set(contents(container)[0] or ()).difference(keys):
            base.__delattr__(container, name)
        for name, value in zip(keys, values, strict=True):
            base.__setattr__(container, name, value)


def _base(kind: type) -> Any:
    if kind in _BARE:
        return kind
    return next(
        x for x in (OrderedDict, dict, list, SimpleNamespace, object) if issubclass(kind, x)
    )


def _is_mutable_container(value: Any) -> bool:
    if isinstance(value, dict | list | SimpleNamespace):
        return True
    if dataclasses.is_dataclass(type(value)):
        try:
            hash(value)
        except TypeError:
            return True
    return False

"""Lists the places outside its arguments from which a function may take a value.

The search starts at the function and at its constant arguments. It follows global and closure
variables, defaults, items, and the attributes whose names occur in any code that it has reached.
"""

import functools
import sys
import sysconfig
import types
from collections import ChainMap, UserDict, UserList, defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from vkengine.array.array import Array
from vkengine.array.captures.bytecode import OPTIONAL_ATTRIBUTE, KeyPath, Reads, reads_of
from vkengine.core.constants import PLAIN_TYPES

MISSING: Any = object()
MOST_PLACES = 100_000
_MAPPINGS = (dict, types.MappingProxyType, UserDict, ChainMap)
_SEQUENCES = (list, tuple, deque, UserList)

_LEAVES = (*PLAIN_TYPES, float, complex, np.generic, np.ndarray, Array)
_WHOLE: frozenset[KeyPath] = frozenset({()})
_STANDARD_LIBRARY = str(Path(functools.__file__).parent)
_INSTALLED = (sysconfig.get_path("purelib"), sysconfig.get_path("platlib"))
# With these, code can read attributes that it does not name.
_REFLECTION = {"getattr", "hasattr", "vars", "__dict__", "attrgetter"}
# Special methods that a computation does not call on an object that already exists.
_HOUSEKEEPING = {
    "__init__", "__new__", "__post_init__", "__init_subclass__", "__del__", "__repr__",
    "__getstate__", "__setstate__", "__reduce__", "__reduce_ex__", "__copy__", "__deepcopy__",
}  # fmt: skip
# What wraps a function, and the attributes that hold its parts.
_WRAPPERS: dict[Any, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    functools.partial: ("func", "args", "keywords"),
    functools.partialmethod: ("func", "args", "keywords"),
    functools.cached_property: ("func",),
    property: ("fget",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}

Fetch: TypeAlias = Callable[[Any, Any], Any]


class Place(NamedTuple):
    """`fetch(parent's value, key)` gives its value, or MISSING. Parents come first in a list."""

    parent: int
    fetch: Fetch
    key: Any
    name: str  # for messages
    is_variable: bool = False


class _Step(NamedTuple):
    fetch: Fetch
    key: Any
    name: str = ""
    paths: frozenset[KeyPath] = _WHOLE


def find_places(roots: Sequence[Any]) -> list[tuple[Place, Any]]:
    """Each place with its present value. Parents count from the first root, then through these."""
    search = _Search(roots)
    while True:  # Code that is reached late may name attributes of objects that were passed early.
        reached = len(search.codes)
        places = search.places()
        if len(search.codes) == reached:
            return places


class _Search:
    def __init__(self, roots: Sequence[Any]) -> None:
        self.codes: set[types.CodeType] = set()
        self._roots = roots
        function = roots[0].func if isinstance(roots[0], functools.partial) else roots[0]
        self._package = str(getattr(function, "__module__", "")).partition(".")[0]
        self._reads: Reads = defaultdict(set)
        self._classes: set[tuple[type, bool]] = set()

    def places(self) -> list[tuple[Place, Any]]:
        places: list[tuple[Place, Any]] = []
        pending = deque((number, x, "", _WHOLE) for number, x in enumerate(self._roots))
        visited: dict[tuple[int, frozenset[KeyPath]], Any] = {}
        self._classes.clear()
        while pending and len(places) < MOST_PLACES:
            number, value, name, paths = pending.popleft()
            if isinstance(value, _LEAVES) or value is MISSING or (id(value), paths) in visited:
                continue
            visited[id(value), paths] = value
            for step in self._steps(value, paths):
                child = step.fetch(value, step.key)
                if isinstance(child, types.ModuleType) and _is_closed_module(child.__name__):
                    continue
                label = step.name or name
                if step.fetch is not outline:
                    pending.append((len(self._roots) + len(places), child, label, step.paths))
                is_variable = step.fetch in (_global, _cell)
                places.append((Place(number, step.fetch, step.key, label, is_variable), child))
        return places

    def _steps(self, value: Any, paths: frozenset[KeyPath]) -> Iterator[_Step]:
        if isinstance(value, types.FunctionType):
            yield from self._of_function(value)
        elif isinstance(value, _MAPPINGS + _SEQUENCES):
            yield from _items(value, paths)
        for kind, names in _WRAPPERS.items():
            if isinstance(value, kind):
                yield from (_Step(_attribute, name) for name in names)
                return
        if "__wrapped__" in _own_attributes(value):
            yield _Step(_attribute, "__wrapped__")
        if isinstance(value, type):
            yield from self._of_class(value, is_called=True)
        else:
            yield from self._of_class(type(value), is_called=False)
        yield from self._attributes(value)

    def _of_function(self, function: types.FunctionType) -> Iterator[_Step]:
        code = function.__code__
        module = str(function.__globals__.get("__name__"))  # `wraps` changes `__module__`.
        if _is_closed_module(module):
            return
        reads = reads_of(code)
        if code not in self.codes:
            self.codes.add(code)
            for name, paths in reads.items():
                self._reads[name] |= paths
        # Following the globals of other people's libraries would lead through all of their code.
        if module.partition(".")[0] == self._package or not code.co_filename.startswith(_INSTALLED):
            for name in reads.keys() & function.__globals__.keys():
                yield _Step(_global, name, name, frozenset(reads[name]))
        for position, name in enumerate(code.co_freevars):
            if name in reads:
                yield _Step(_cell, position, name, frozenset(reads[name]))
        for name in ("__defaults__", "__kwdefaults__"):
            if getattr(function, name):
                yield _Step(_attribute, name, f"a default of {function.__name__}")

    def _of_class(self, kind: type, is_called: bool) -> Iterator[_Step]:
        """Methods and properties, once for all instances."""
        for owner in kind.__mro__:
            if _is_closed(owner) or (owner, is_called) in self._classes:
                continue
            self._classes.add((owner, is_called))
            for name, member in vars(owner).items():
                is_special = name.endswith("__") and (is_called or name not in _HOUSEKEEPING)
                if (is_special or name in self._reads) and _is_code(member):
                    yield _Step(_member, (owner, name), name)

    def _attributes(self, value: Any) -> Iterator[_Step]:
        """Those that hold data. No property is called, since that could have effects."""
        own = _own_attributes(value)
        kind = value if isinstance(value, type) else type(value)
        if _is_closed(kind) and not (own and _is_namespace(value)):
            return
        names = set(own) if value is not kind else set()
        for owner in kind.__mro__:
            if not _is_closed(owner):
                names |= {name for name, member in vars(owner).items() if _is_data(member)}
        is_object = not isinstance(value, type | types.ModuleType | types.FunctionType)
        is_reflected = is_object and not _REFLECTION.isdisjoint(self._reads)
        if is_reflected or (is_object and OPTIONAL_ATTRIBUTE in self._reads):
            yield _Step(outline, "attributes")
        for name in names:
            if name in self._reads:
                paths = _WHOLE if is_reflected else frozenset(self._reads[name])
                yield _Step(_attribute, name, name, paths)
            elif is_reflected and not name.startswith("__"):
                yield _Step(_attribute, name, name)


def _items(container: Any, paths: frozenset[KeyPath]) -> Iterator[_Step]:
    is_mapping = isinstance(container, _MAPPINGS)
    keys: Any = {path[0] for path in paths if path}
    if () in paths or not _is_closed(type(container)):
        yield _Step(outline, "items")
        keys, paths = list(container) if is_mapping else range(len(container)), _WHOLE
    for key in keys:
        rest = paths if () in paths else frozenset([x[1:] for x in paths if x[0] == key])
        yield _Step(_entry if is_mapping else _item, key, "", rest)


def is_known_by_parts(value: Any) -> bool:
    """Whether the places within a value say all about it, so that its identity need not be kept."""
    kind = type(value)
    if issubclass(kind, (*_MAPPINGS, *_SEQUENCES, *_WRAPPERS, types.SimpleNamespace)):
        return True
    return not (kind.__weakrefoffset__ or _is_closed(kind)) and "__slots__" in dir(kind)


def outline(value: Any, part: str) -> Hashable:
    """What changes when an attribute or an item is added or removed."""
    if part == "attributes":
        return tuple(_own_attributes(value))
    return tuple(value) if isinstance(value, _MAPPINGS) else len(value)


def _entry(mapping: Any, key: Hashable) -> Any:
    return mapping.get(key, MISSING)


def _item(sequence: Any, position: Any) -> Any:
    try:
        return sequence[position]
    except (IndexError, TypeError):
        return MISSING


def _attribute(value: Any, name: str) -> Any:
    return getattr(value, name, MISSING)


def _member(_: Any, key: tuple[type, str]) -> Any:
    return vars(key[0]).get(key[1], MISSING)


def _global(function: types.FunctionType, name: str) -> Any:
    return function.__globals__.get(name, MISSING)


def _cell(function: Any, position: int) -> Any:
    try:
        return function.__closure__[position].cell_contents
    except ValueError:
        return MISSING


def _own_attributes(value: Any) -> Any:
    return vars(value) if type(value).__dictoffset__ else {}


def _is_code(member: Any) -> bool:
    return isinstance(member, (types.FunctionType, *_WRAPPERS)) or (
        "__wrapped__" in _own_attributes(member)
    )


def _is_data(member: Any) -> bool:
    return isinstance(member, types.MemberDescriptorType) or not hasattr(type(member), "__get__")


def _is_namespace(value: Any) -> bool:
    """Whether an object of a standard type is there to hold a program's own attributes."""
    if isinstance(value, types.ModuleType):
        return not str(vars(value).get("__file__")).startswith(_INSTALLED)
    return isinstance(value, types.SimpleNamespace | types.FunctionType) or (
        type(value).__module__ == "argparse"
    )


def _is_closed(kind: type) -> bool:
    return _is_closed_module(str(kind.__module__))


@functools.cache
def _is_closed_module(name: str) -> bool:
    """Whether it belongs to Python, NumPy or vkengine, whose insides are not a program's state."""
    package = name.partition(".")[0]
    if package not in sys.stdlib_module_names:
        return package in ("numpy", "vkengine")
    # A program may have a module of its own with such a name.
    file = getattr(sys.modules.get(name), "__file__", None)
    return file is None or file.startswith((_STANDARD_LIBRARY, sys.base_exec_prefix))

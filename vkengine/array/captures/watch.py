"""Checks before each call that a function's captures are still as they were traced.

A watch keeps no array or container alive. It reaches them afresh from the function each time, so
that weights which the caller drops are freed.
"""

import enum
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vkengine.array.captures import places
from vkengine.array.captures.places import MISSING, Place
from vkengine.array.captures.snapshots import Snapshot, Snapshots, is_sealed, smallest_cover
from vkengine.core.constants import PLAIN_TYPES, exact_key

_Test: TypeAlias = Callable[[Any], bool]
_SETTINGS = (*PLAIN_TYPES, float, complex, np.generic, enum.Enum)
# Larger arrays are data sets or mapped files, of which a function takes a small part.
_MOST_COMPARED_BYTES = 1 << 30


class Change(enum.IntEnum):
    """What has happened to a capture, from the least to the most telling."""

    DELETED = 1  # A variable is gone, so the function itself could no longer run.
    EMPTIED = 2  # Something is gone or None, which the function may or may not allow.
    SETTING = 3  # A number, a string or the like has another value, and may get its old one back.
    REPLACED = 4


class Difference(NamedTuple):
    change: Change
    name: str


class CaptureWatch:
    """The captures of `roots`, which are a function and its constant arguments, as they are now."""

    def __init__(self, roots: Sequence[Any], snapshots: Snapshots) -> None:
        found = places.find_places(roots)
        self._snapshots: dict[Snapshot, str] = {}
        self.too_large: list[str] = []  # the names of NumPy arrays that are not compared
        self._places = [place for place, _ in found]
        self._is_setting = [isinstance(value, _SETTINGS) for _, value in found]
        self._outlines = {
            number: value for number, (x, value) in enumerate(found) if x.fetch is places.outline
        }
        self._checks = [(*place[:3], self._test(place, value, snapshots)) for place, value in found]
        self._unplaced: list[Snapshot] = []

    @property
    def place_count(self) -> int:
        return len(self._places)

    def compared_bytes(self) -> dict[str, int]:
        """How much of NumPy arrays each check compares, by name."""
        totals = dict.fromkeys(self._snapshots.values(), 0)
        for snapshot, name in self._snapshots.items():
            totals[name] += snapshot.nbytes
        return totals

    def include(self, snapshot: Snapshot) -> None:
        """Also watch a NumPy array that the function was seen to use, wherever it came from."""
        if snapshot not in self._snapshots and snapshot.source() is not None:
            self._snapshots[snapshot] = "a NumPy array"
            self._unplaced.append(snapshot)

    def holds(self, roots: Sequence[Any]) -> bool:
        values = list(roots)
        for parent, fetch, key, test in self._checks:
            if not test(value := fetch(values[parent], key)):
                return False
            values.append(value)
        return not self._unplaced or self._unplaced_hold()

    def difference(self, roots: Sequence[Any]) -> Difference | None:
        """The most telling change."""
        found = [Difference(change, self._places[x].name) for x, change, _ in self._failures(roots)]
        if not self._unplaced_hold():
            found.append(Difference(Change.REPLACED, "a NumPy array"))
        return max(found, default=None)

    def accept_removals(self, roots: Sequence[Any]) -> None:
        """From now on expect what is gone to stay gone, and look for nothing within it."""
        checks, gone = list(self._checks), set()
        for number, _, value in self._failures(roots):
            place = self._places[number]
            test = _equal_to(value) if place.fetch is places.outline else _identical_to(value)
            checks[number] = *place[:3], test
            gone.add(len(roots) + number)
        for number, place in enumerate(self._places):
            if place.parent in gone:
                checks[number] = place.parent, lambda *_: MISSING, None, _identical_to(MISSING)
                gone.add(len(roots) + number)
        self._checks = checks

    def _failures(self, roots: Sequence[Any]) -> list[tuple[int, Change, Any]]:
        """The places that have changed, other than those within one that has."""
        values, failures = dict(enumerate(roots)), []
        for number, (parent, fetch, key, test) in enumerate(self._checks):
            if parent not in values:
                continue
            if test(value := fetch(values[parent], key)):
                values[len(roots) + number] = value
            else:
                failures.append((number, self._change(number, value), value))
        return failures

    def _change(self, number: int, value: Any) -> Change:
        place = self._places[number]
        if value is MISSING and place.is_variable:
            return Change.DELETED
        if number in self._outlines:
            before = self._outlines[number]
            has_shrunk = value < before if isinstance(before, int) else set(value) < set(before)
            return Change.EMPTIED if has_shrunk else Change.REPLACED
        if self._is_setting[number] and isinstance(value, _SETTINGS):
            return Change.SETTING
        return Change.EMPTIED if value is MISSING or value is None else Change.REPLACED

    def _unplaced_hold(self) -> bool:
        return all((x := each.source()) is None or each.matches(x) for each in self._unplaced)

    def _test(self, place: Place, value: Any, snapshots: Snapshots) -> _Test:
        kind = type(value)
        if place.fetch is places.outline:
            return _equal_to(value)
        if value is MISSING:
            return _identical_to(value)
        if issubclass(kind, np.ndarray):
            return self._numpy_test(place, value, snapshots)
        if kind in (set, bytearray):
            return _equal_to(value.copy())
        if places.is_known_by_parts(value):
            return lambda other: type(other) is kind
        if kind.__weakrefoffset__:
            return _weakly_identical_to(value)
        return _interchangeable_with(value)

    def _numpy_test(self, place: Place, array: NDArray[Any], snapshots: Snapshots) -> _Test:
        is_same, cover = _weakly_identical_to(array), smallest_cover(array)
        if is_sealed(cover):
            return lambda other: is_same(other) and is_sealed(other)
        if cover.nbytes > _MOST_COMPARED_BYTES:
            self.too_large.append(place.name)
            return is_same
        snapshot = snapshots.of(cover)
        self._snapshots[snapshot] = place.name
        if cover is array:
            return snapshot.matches
        return lambda other: is_same(other) and snapshot.matches(snapshot.source())


def _identical_to(value: Any) -> _Test:
    return lambda other: other is value


def _weakly_identical_to(value: Any) -> _Test:
    reference = weakref.ref(value)
    return lambda other: other is reference() and other is not None


def _equal_to(value: Any) -> _Test:
    return lambda other: type(other) is type(value) and other == value


def _interchangeable_with(value: Any) -> _Test:
    if type(value).__hash__ is None:
        return _identical_to(value)
    key = exact_key(value)
    return lambda other: other is value or (type(other) is type(value) and exact_key(other) == key)

"""Tells apart constants that compare equal yet act differently, such as 0.0 and -0.0."""

import dataclasses
import datetime
from collections.abc import Hashable
from decimal import Decimal
from numbers import Number
from typing import Any

import numpy as np

# Equal values of one of these types are interchangeable.
PLAIN_TYPES = frozenset({type(None), bool, int, str, bytes, type(...)})
_FLOATS = (float, complex, np.generic)
_TOLD_BY_TEXT = (range, Decimal, datetime.datetime, datetime.time)


def exact_key(value: Any) -> Hashable:
    """Equal only for values that a function cannot tell apart. A NaN equals itself."""
    return _details(value) if isinstance(value, _FLOATS) else (_details(value), value)


def _details(value: Any) -> Any:
    """What `==` overlooks."""
    kind: Any = type(value)
    if kind in PLAIN_TYPES or kind.__eq__ is object.__eq__:
        return kind
    if issubclass(kind, _FLOATS):
        number = np.asarray(value)
        return kind, number.dtype, number.tobytes()
    if isinstance(value, tuple):
        return kind, *map(_details, value)
    if isinstance(value, frozenset):
        return kind, frozenset(map(exact_key, value))
    if isinstance(value, _TOLD_BY_TEXT):
        return kind, repr(value)
    if dataclasses.is_dataclass(value):
        return kind, *[_details(getattr(value, x.name, None)) for x in dataclasses.fields(value)]
    attributes = getattr(value, "__dict__", {}).values()
    return kind, *[_details(x) for x in attributes if isinstance(x, Number | tuple)]

"""Lets a symbolic size pass for a Python number with code that knows nothing of symbols."""

import numbers
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

# With one of these as the other operand, arithmetic is Python's own, and can be repeated later.
FULL_WIDTH_NUMBERS = (int, float, np.int64, np.bool_)


class ActsAsNumber:
    """Text, NumPy and the methods of `int` get the traced value, which records a guard.

    Only a user's function needs most of this. Until `is_exposed`, the engine's own error messages
    and object arrays see a plain object, and cost no guard.
    """

    __slots__ = ()
    value: Any

    @property
    def is_exposed(self) -> bool:
        raise NotImplementedError

    def pin(self) -> Any:
        raise NotImplementedError

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """What `isinstance` falls back on. `type()` cannot be deceived, so the engine uses that."""
        return type(self.value) if self.is_exposed else type(self)

    def __getattr__(self, name: str) -> Any:
        if name == "__array__" and self.is_exposed:
            return self._as_array
        if name.startswith("_") or not (hasattr(int, name) or hasattr(float, name)):
            raise AttributeError(f"a size has no attribute {name!r}")
        return getattr(self.pin(), name)

    def __format__(self, specification: str) -> str:
        return format(self.pin() if self.is_exposed else self.value, specification)

    def __repr__(self) -> str:
        return repr(self.pin() if self.is_exposed else self.value)

    def __complex__(self) -> complex:
        return complex(self.pin())

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self.value), (self.pin(),)

    def __deepcopy__(self, memo: Any = None) -> Any:
        return self

    __copy__ = __deepcopy__

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        others = [x for x in inputs if not isinstance(x, ActsAsNumber)]
        if any(hasattr(x, "__array_ufunc__") and not isinstance(x, np.ndarray) for x in others):
            return NotImplemented  # An Array takes symbols as they are.
        holds_objects = any(isinstance(x, np.ndarray) and x.dtype == object for x in others)
        convert: Callable[[Any], Any] = _boxed
        if self.is_exposed and not holds_objects:
            convert = lambda size: size.pin()  # noqa: E731
        plain = [convert(x) if isinstance(x, ActsAsNumber) else x for x in inputs]
        return getattr(ufunc, method)(*plain, **options)

    def _as_array(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        wants_objects = dtype is not None and np.dtype(dtype) == object
        return _boxed(self) if wants_objects else np.asarray(self.pin(), dtype)


def _boxed(size: ActsAsNumber) -> NDArray[Any]:
    return np.fromiter([size], object).reshape(())


def has_own_arithmetic(value: object) -> bool:
    """Whether it is a number such as a float32 or a Fraction, which rounds in its own way."""
    return isinstance(value, numbers.Number) and not isinstance(value, FULL_WIDTH_NUMBERS)

"""Complex arrays, each of which is two real ones. No layer below this knows of complex numbers."""

from collections.abc import Callable
from typing import Any, NamedTuple

from vkengine.array.array import Array
from vkengine.core import dtypes
from vkengine.core.layout import Shape


class _Parts(NamedTuple):
    real: Array
    imag: Array

    @property
    def shape(self) -> Shape:
        return self.real.shape

    @property
    def dtype(self) -> dtypes.DType:
        return dtypes.COMPLEX128 if self.real.dtype == dtypes.FLOAT64 else dtypes.COMPLEX64


class ComplexArray(Array):
    """The parts have one shape, are both float32 or both float64, and share no elements."""

    __slots__ = ()
    content: Any

    def __init__(self, real: Array, imag: Array) -> None:
        self.content, self.device = _Parts(real, imag), real.device


def parts(z: Array) -> tuple[Array, Array]:
    assert isinstance(z, ComplexArray)
    return z.content.real, z.content.imag


def by_parts(function: Callable[..., Array], *arguments: Any) -> Array:
    """A function that treats both parts alike. Arguments that are not complex go to both calls."""
    pairs = [parts(x) if type(x) is ComplexArray else (x, x) for x in arguments]
    return ComplexArray(*map(function, *pairs))

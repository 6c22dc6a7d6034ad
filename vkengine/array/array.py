"""The array type. Its methods only forward to the functions of `vkengine.ops`."""

import sys
from collections.abc import Callable, Iterator
from math import prod
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike as NumPyLike
from numpy.typing import DTypeLike, NDArray

from vkengine.array.dlpack import capsule_of
from vkengine.array.operations import ops
from vkengine.core.dtypes import DType
from vkengine.core.errors import ExportError, InputError, InputTypeError
from vkengine.core.layout import Shape
from vkengine.core.symbolic import is_number
from vkengine.runtime.engine import Device

if TYPE_CHECKING:
    from vkengine.array.storage import Traced
    from vkengine.runtime.memory.tensor import Tensor

_Operator: TypeAlias = Callable[["Array", "ArrayLike"], "Array"]
_API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12")


def _documented(
    method: Callable[..., "Array"], name: str, arguments: str, result: str
) -> Callable[..., "Array"]:
    method.__name__, method.__qualname__ = name, f"Array.{name}"
    method.__doc__ = (
        f"`vkengine.{name}` of this array, with that function's other arguments.\n\n"
        f">>> vke.asarray([[0, 4], [2, 4]]).{name}({arguments}).tolist()\n{result}\n"
    )
    return method


def _method(name: str, example_arguments: str, example_result: str) -> Callable[..., "Array"]:
    def method(self: "Array", *args: Any, **kwargs: Any) -> Any:
        return getattr(ops, name)(self, *args, **kwargs)

    return _documented(method, name, example_arguments, example_result)


def _along_axis(name: str, example_result: str) -> Callable[..., "Array"]:
    """As in NumPy, methods also take the axis by position."""

    def method(self: "Array", axis: Any = None, **kwargs: Any) -> Any:
        # numpy.sum(x) and its like call these methods, with their own defaults spelled out.
        given = {key: value for key, value in kwargs.items() if value is not None}
        return ops.reductions.as_method(name, self, axis, **given)

    return _documented(method, name, "axis=0", example_result)


def _operator(name: str, reflected: bool = False) -> _Operator:
    def method(self: "Array", other: "ArrayLike") -> Any:
        if not (isinstance(other, _OPERANDS) or is_number(other)):
            return NotImplemented
        function = getattr(ops, name)
        return function(other, self) if reflected else function(self, other)

    return method


def _operators(name: str) -> tuple[_Operator, _Operator, _Operator]:
    """An operator, its reflection, and its form in place."""

    def in_place(self: "Array", other: "ArrayLike") -> "Array":
        return ops.interop.assign(self, getattr(ops, name)(self, other), name)

    return _operator(name), _operator(name, reflected=True), in_place


class Array:
    """An n-dimensional array on a GPU. Make one with `vkengine.asarray`.

    It has NumPy's operators, indexing and views. Operations are queued and return at once; only
    reading a value, as `numpy`, `tolist`, `float` and `if` do, waits for the GPU. `device` is the
    `Device` that holds it.

    >>> x = vke.asarray([[1, 2], [3, 4]])
    >>> x[0] += 10
    >>> (x * 2).tolist()
    [[22, 24], [6, 8]]
    """

    __slots__ = ("__weakref__", "content", "device")

    def __init__(self, content: "Tensor | Traced", device: Device) -> None:
        self.content = content
        self.device = device

    @property
    def shape(self) -> Shape:
        """The size of each axis. Inside a compiled function, sizes are symbolic integers."""
        return self.content.shape

    @property
    def dtype(self) -> DType:
        """The type of the elements, as a NumPy dtype."""
        return self.content.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.content.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return prod(self.content.shape)

    @property
    def itemsize(self) -> int:
        """The bytes of one element."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes that the elements would take in a dense array."""
        return self.size * self.dtype.itemsize

    @property
    def T(self) -> "Array":
        """A view with the axes in reverse order."""
        return ops.transpose(self)

    @property
    def mT(self) -> "Array":
        """A view with the last two axes exchanged."""
        return ops.matrix_transpose(self)

    @property
    def real(self) -> "Array":
        """A view of the real parts."""
        return ops.real(self)

    @real.setter
    def real(self, values: "ArrayLike") -> None:
        self.real[...] = values

    @property
    def imag(self) -> "Array":
        """A view of the imaginary parts; for a dtype that is not complex, new zeros."""
        return ops.imag(self)

    @imag.setter
    def imag(self, values: "ArrayLike") -> None:
        if self.dtype.kind != "c":
            raise InputTypeError(f"an array of {self.dtype} has no imaginary parts to set.")
        self.imag[...] = values

    def numpy(self) -> NDArray[Any]:
        """A copy on the host. Waits for the GPU.

        >>> vke.asarray([1.0, 2.0]).numpy()
        array([1., 2.], dtype=float32)
        """
        return ops.dispatch.read(self)

    def tolist(self) -> Any:
        """The elements as nested lists of Python numbers. Waits for the GPU.

        >>> vke.asarray([[1, 2], [3, 4]]).tolist()
        [[1, 2], [3, 4]]
        """
        return self.numpy().tolist()

    def item(self) -> Any:
        """The only element, as a Python number. Waits for the GPU.

        >>> vke.asarray([[2.5]]).item()
        2.5
        """
        if self.size != 1:
            raise InputError(
                f"an array of shape {self.shape} is not one value; "
                "index it, or reduce it with any(), all() or sum()."
            )
        return self.numpy().item()

    def to_device(self, device: Device, /, *, stream: None = None) -> "Array":
        """A copy on another device, made through the host; or this array, if it is there already.

        >>> x = vke.asarray([1, 2])
        >>> x.to_device(x.device) is x
        True
        """
        if stream is not None:
            raise InputError(f"a device has one queue, so stream must be None, not {stream!r}.")
        return ops.asarray(self, device=device)

    def astype(self, dtype: DTypeLike, copy: bool = True) -> "Array":
        """The elements in another dtype; see `vkengine.astype`.

        >>> vke.asarray([1.9, -1.9]).astype(vke.int32).tolist()
        [1, -1]
        """
        return ops.astype(self, dtype, copy=copy)

    def reshape(self, *shape: Any) -> "Array":
        """The elements under a new shape, given as a tuple or as sizes. A view where possible.

        >>> vke.asarray([1, 2, 3, 4]).reshape(2, -1).tolist()
        [[1, 2], [3, 4]]
        """
        return ops.reshape(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: Any) -> "Array":
        """A view with the axes in the given order, by default reversed.

        >>> vke.zeros((2, 3, 4)).transpose(2, 0, 1).shape
        (4, 2, 3)
        """
        return ops.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def ravel(self) -> "Array":
        """The elements as a vector, in C order. A view where possible.

        >>> vke.asarray([[1, 2], [3, 4]]).ravel().tolist()
        [1, 2, 3, 4]
        """
        return ops.reshape(self, self.size)

    def flatten(self) -> "Array":
        """A copy of the elements as a vector, in C order.

        >>> vke.asarray([[1, 2], [3, 4]]).T.flatten().tolist()
        [1, 3, 2, 4]
        """
        return ops.reshape(self, self.size, copy=True)

    def fill(self, value: "ArrayLike") -> None:
        """Set every element to `value`.

        >>> x = vke.zeros(2)
        >>> x.fill(7)
        >>> x.tolist()
        [7.0, 7.0]
        """
        self[...] = value

    def sort(self, axis: int = -1) -> None:
        """Sort along an axis, in place. `vkengine.sort` returns a copy instead.

        >>> x = vke.asarray([3, 1, 2])
        >>> x.sort()
        >>> x.tolist()
        [1, 2, 3]
        """
        self[...] = ops.sort(self, axis)

    def nonzero(self) -> tuple["Array", ...]:
        """`vkengine.nonzero` of this array.

        >>> vke.asarray([0, 4, 5]).nonzero()[0].tolist()
        [1, 2]
        """
        return ops.nonzero(self)

    def searchsorted(self, values: "ArrayLike", *args: Any, **kwargs: Any) -> "Array":
        """`vkengine.searchsorted` in this array, with that function's other arguments.

        >>> vke.asarray([10, 20]).searchsorted(15).item()
        1
        """
        return ops.searchsorted(self, values, *args, **kwargs)

    argsort = _method("argsort", "axis=0", "[[0, 0], [1, 1]]")
    cumsum, cumprod = (
        _method("cumsum", "", "[0, 4, 6, 10]"),
        _method("cumprod", "1", "[[0, 0], [2, 8]]"),
    )
    diagonal, trace = _method("diagonal", "", "[0, 4]"), _method("trace", "", "4")
    dot, take = _method("dot", "[1, 1]", "[4, 6]"), _method("take", "[1, 2]", "[4, 2]")
    conj = _method("conj", "", "[[0, 4], [2, 4]]")
    copy = _method("copy", "", "[[0, 4], [2, 4]]")
    squeeze = _method("squeeze", "", "[[0, 4], [2, 4]]")
    swapaxes = _method("swapaxes", "0, 1", "[[0, 2], [4, 4]]")
    clip = _method("clip", "1, 3", "[[1, 3], [2, 3]]")
    round = _method("round", "", "[[0, 4], [2, 4]]")
    repeat = _method("repeat", "2, axis=1", "[[0, 0, 4, 4], [2, 2, 4, 4]]")
    sum, prod = _along_axis("sum", "[2, 8]"), _along_axis("prod", "[0, 16]")
    max, min = _along_axis("max", "[2, 4]"), _along_axis("min", "[0, 4]")
    argmax, argmin = _along_axis("argmax", "[1, 0]"), _along_axis("argmin", "[0, 0]")
    mean = _along_axis("mean", "[1.0, 4.0]")
    std, var = _along_axis("std", "[1.0, 0.0]"), _along_axis("var", "[1.0, 0.0]")
    any, all = _along_axis("any", "[True, True]"), _along_axis("all", "[False, True]")

    def __getitem__(self, key: Any) -> "Array":
        return ops.subscripts.getitem(self, key)

    def __setitem__(self, key: Any, value: "ArrayLike") -> None:
        ops.subscripts.setitem(self, key, value)

    def __len__(self) -> int:
        if not self.shape:
            raise InputTypeError("an array without axes has no length.")
        return self.shape[0]

    def __iter__(self) -> Iterator["Array"]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: "ArrayLike") -> bool:
        return bool(ops.equal(self, value).any())

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __round__(self, ndigits: int | None = None) -> Any:
        return round(self.item(), ndigits)

    def __index__(self) -> int:
        if self.shape or self.dtype.kind not in "iu":
            raise InputTypeError(f"an array of {self.dtype} with shape {self.shape} is no integer.")
        return int(self)

    def __repr__(self) -> str:
        return ops.interop.describe(self)

    def __format__(self, specification: str) -> str:
        return format(self.item(), specification) if specification else str(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return ops.asarray, (self.numpy(),)

    def __deepcopy__(self, memo: Any = None) -> "Array":
        return ops.copy(self)

    __copy__ = __deepcopy__

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise InputError("an array on the GPU cannot reach NumPy without a copy.")
        return np.asarray(ops.numpy_functions.to_host(self), dtype)

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Exports a copy on the host."""
        if copy is False:
            raise ExportError("an array on the GPU cannot be exported without a copy.")
        options = {"stream": stream, "max_version": max_version, "dl_device": dl_device}
        return capsule_of(self.numpy(), **{k: x for k, x in options.items() if x is not None})

    def __dlpack_device__(self) -> tuple[int, int]:
        return np.empty(0).__dlpack_device__()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return ops.interop.call_ufunc(ufunc, method, *inputs, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return ops.numpy_functions.call(function, args, kwargs)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version not in (None, *_API_VERSIONS):
            raise InputError(f"version {api_version!r} of the array API is not supported.")
        return sys.modules["vkengine"]

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("subtract")
    __mul__, __rmul__, __imul__ = _operators("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floor_divide")
    __mod__, __rmod__, __imod__ = _operators("remainder")
    __pow__, __rpow__, __ipow__ = _operators("pow")
    __matmul__, __rmatmul__, __imatmul__ = _operators("matmul")
    __and__, __rand__, __iand__ = _operators("bitwise_and")
    __or__, __ror__, __ior__ = _operators("bitwise_or")
    __xor__, __rxor__, __ixor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _operators("bitwise_left_shift")
    __rshift__, __rrshift__, __irshift__ = _operators("bitwise_right_shift")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")  # type: ignore[assignment]

    def __divmod__(self, other: "ArrayLike") -> tuple["Array", "Array"]:
        return ops.floor_divide(self, other), ops.remainder(self, other)

    def __neg__(self) -> "Array":
        return ops.negative(self)

    def __pos__(self) -> "Array":
        return ops.positive(self)

    def __abs__(self) -> "Array":
        return ops.abs(self)

    def __invert__(self) -> "Array":
        return ops.bitwise_invert(self)


ArrayLike: TypeAlias = Array | NumPyLike
_OPERANDS = (Array, np.ndarray, list, tuple, complex, np.complexfloating)

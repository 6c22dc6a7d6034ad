"""What the operations that resize or sample share: sizes, dtypes and choices among names."""

from collections.abc import Collection, Sequence
from typing import Any

from vkengine.array.array import Array
from vkengine.array.dispatch import apply, on_host
from vkengine.compiler.primitives.images import Interp, Resized
from vkengine.core import dtypes
from vkengine.core.errors import InputError, InputTypeError, UnsupportedError
from vkengine.core.layout import Shape
from vkengine.core.shapes import as_shape
from vkengine.kernels.image.warp import MAX_RANK

SAMPLING_TAPS = {"nearest": 1, "bilinear": 2, "bicubic": 4}


def check_choice(operation: str, name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise InputError(f"{operation}: {name} must be one of {listed}, not {value!r}.")


def is_pixel_type(dtype: dtypes.DType) -> bool:
    """Kernels compute in float32, which holds all of these exactly."""
    return dtypes.computes_in_float32(dtype) or (dtype.kind in "iu" and dtype.itemsize <= 2)


def check_pixel_type(operation: str, dtype: dtypes.DType) -> None:
    if not is_pixel_type(dtype):
        raise InputTypeError(
            f"{operation} takes 8- and 16-bit integers, and floats of up to 32 bits, not {dtype}."
        )


def check_samplable(operation: str, x: Array) -> None:
    """Check that the axes after batch and channel can be read at any position."""
    check_pixel_type(operation, x.dtype)
    if x.ndim < 3 or 0 in x.shape[2:]:
        raise InputError(f"{operation}: there are no pixels to sample in shape {x.shape}.")
    if x.ndim > 2 + MAX_RANK:
        raise UnsupportedError(f"{operation} samples along at most {MAX_RANK} axes.")


def target_size(operation: str, size: Any, count: int) -> Shape:
    """`count` positive sizes, from one for all, a sequence, or an Array (which is read back)."""
    if isinstance(size, Array):
        if size.dtype.kind not in "iu" or size.shape != (count,):
            raise InputError(
                f"{operation}: a size on the device must be {count} integers, "
                f"not {size.dtype} of shape {size.shape}."
            )
        size = on_host(lambda sizes: sizes.numpy().tolist(), size)
    sizes = as_shape(size)
    if not hasattr(size, "__len__"):
        sizes *= count
    if len(sizes) != count or any(n <= 0 for n in sizes):
        raise InputError(f"{operation}: the size must be {count} positive integers, not {sizes}.")
    return sizes


def resample(operation: str, x: Array, axes: Sequence[Resized], blends: bool) -> Array:
    """`x` resized. Unless a rule `blends` several elements, it may have any dtype."""
    if blends:
        check_pixel_type(operation, x.dtype)
    for resized in axes:
        if x.shape[resized.axis] == 0 and resized.size != 0:
            raise InputError(f"{operation}: axis {resized.axis} of shape {x.shape} is empty.")
    return apply(Interp(tuple(axes)), x)

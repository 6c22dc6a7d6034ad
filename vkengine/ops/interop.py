"""What makes Python's and NumPy's own syntax work on Arrays."""

import sys
from typing import Any

import numpy as np

from vkengine.array import dispatch
from vkengine.array.array import Array
from vkengine.array.operations import ops
from vkengine.compiler.trace import tracing
from vkengine.core import dtypes
from vkengine.core.errors import InputError, InputTypeError
from vkengine.core.shapes import broadcast_shapes
from vkengine.ops import elementwise
from vkengine.ops.manipulation import concat, narrow

# The ufuncs that the array API standard renamed.
_STANDARD_NAMES = {
    "absolute": "abs",
    "arccos": "acos",
    "arccosh": "acosh",
    "arcsin": "asin",
    "arcsinh": "asinh",
    "arctan": "atan",
    "arctan2": "atan2",
    "arctanh": "atanh",
    "conjugate": "conj",
    "invert": "bitwise_invert",
    "left_shift": "bitwise_left_shift",
    "power": "pow",
    "right_shift": "bitwise_right_shift",
    "rint": "round",
}


def assign(target: Array, result: Array, operation: str) -> Array:
    """Store a result in an existing array, by NumPy's rules for `+=` and `out=`."""
    if not dtypes.can_cast(result.dtype, target.dtype, "same_kind"):
        raise InputTypeError(
            f"{operation}: a result of {result.dtype} cannot be stored in an array of "
            f"{target.dtype}; use astype."
        )
    if broadcast_shapes([target.shape, result.shape], operation) != target.shape:
        raise InputError(
            f"{operation}: a result of shape {result.shape} cannot be stored in an array of "
            f"shape {target.shape}."
        )
    dispatch.write(target, elementwise.astype(result, target.dtype, copy=False))
    return target


def call_ufunc(
    ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None, **options: Any
) -> Array:
    """Run a NumPy ufunc on the GPU, or raise: it must never quietly run on the host."""
    name = _STANDARD_NAMES.get(ufunc.__name__, ufunc.__name__)
    if name not in (*elementwise.__all__, "matmul", "vecdot") or method != "__call__" or options:
        call = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        raise InputTypeError(
            f"numpy.{call}({', '.join(['...', *(f'{key}=...' for key in options)])}) does not run "
            "on the GPU; use a vkengine function, or copy the array to the host with x.numpy()."
        )
    if out is not None and not isinstance(out[0], Array):
        raise InputTypeError(
            f"{name}: a result on the GPU cannot be stored in a NumPy array; "
            "write `a = a + x` instead of `a += x`, or use x.numpy()."
        )
    result: Array = getattr(ops, name)(*inputs)
    return result if out is None else assign(out[0], result, name)


def describe(x: Array) -> str:
    """NumPy's text for the array. Of a large one, only the corners that it shows are read."""
    if dispatch.is_traced(x):
        return f"Array(traced, shape={x.shape}, dtype={x.dtype})"
    with tracing(None):
        options = np.get_printoptions()
        edge, summarised = options["edgeitems"], x.size > options["threshold"]
        shown = x
        for axis, size in enumerate(x.shape):
            if summarised and size > 2 * edge:  # One element more makes NumPy print the dots.
                ends = narrow(shown, axis, 0, edge + 1), narrow(shown, axis, size - edge, edge)
                shown = concat(ends, axis)
        threshold = 0 if summarised else sys.maxsize
        text = np.array2string(shown.numpy(), separator=", ", prefix="Array(", threshold=threshold)
    shape = f"shape={x.shape}, " if summarised or x.size == 0 else ""
    return f"Array({text}, {shape}dtype={x.dtype})"

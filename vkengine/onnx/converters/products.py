"""Matrix products."""

from vkengine import frontend
from vkengine.core.errors import InputError
from vkengine.frontend.array import Array
from vkengine.onnx.registry import converts


@converts("MatMul")
def _(a: Array, b: Array) -> Array:
    return frontend.matmul(a, b)


@converts("Gemm", since=7)
def _(
    a: Array,
    b: Array,
    c: Array | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: bool = False,
    transB: bool = False,
) -> Array:
    if (a.ndim, b.ndim) != (2, 2):
        raise InputError(f"it multiplies two matrices, not shapes {a.shape} and {b.shape}.")
    result = _scaled(frontend.matmul(a.mT if transA else a, b.mT if transB else b), alpha)
    if c is not None and beta != 0:
        result = result + _scaled(c, beta)
    return frontend.astype(result, a.dtype, copy=False)


def _scaled(x: Array, factor: float) -> Array:
    return x if factor == 1 else frontend.multiply(x, factor)


@converts("Einsum", since=12)
def _(first: Array, *rest: Array, equation: str) -> Array:
    return frontend.astype(frontend.einsum(equation, first, *rest), first.dtype, copy=False)

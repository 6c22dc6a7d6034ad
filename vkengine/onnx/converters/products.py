"""Matrix products and determinants."""

from vkengine import ops
from vkengine.array.array import Array
from vkengine.core.errors import InputError
from vkengine.onnx.converters.registry import converts
from vkengine.ops.linalg import det


@converts("MatMul")
def _(a: Array, b: Array) -> Array:
    return ops.matmul(a, b)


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
    if b.ndim != 2:
        raise InputError(f"its second operand must be a matrix, not of shape {b.shape}.")
    product = ops.matmul(a.mT if transA and a.ndim > 1 else a, b.mT if transB else b)
    result = _scaled(product, alpha)
    if c is not None and beta != 0:
        if c.ndim > result.ndim:
            raise InputError(f"a bias of shape {c.shape} does not broadcast to {result.shape}.")
        result = result + _scaled(c, beta)
    return ops.astype(result, a.dtype, copy=False)


def _scaled(x: Array, factor: float) -> Array:
    return x if factor == 1 else ops.multiply(x, factor)


@converts("Einsum", since=12)
def _(first: Array, *rest: Array, equation: str) -> Array:
    return ops.astype(ops.einsum(equation, first, *rest), first.dtype, copy=False)


@converts("Det", since=11)
def _(x: Array) -> Array:
    return det(x)

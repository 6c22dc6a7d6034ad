"""Matrix products, convolutions and attention, which stay whole to reach the fast kernels."""

from typing import Any

from vkengine import ops
from vkengine.array.array import Array
from vkengine.core.errors import UnsupportedError
from vkengine.ops import nn
from vkengine.ops.nn import experts, layers, transposed
from vkengine.ops.nn.sliding import per_axis, symmetric_window
from vkengine.torch.converters.registry import Ints, converts

converts("bmm", "dot", "matmul", "mm", "mv")(ops.matmul)


@converts("linear")
def _(x: Array, weight: Array, bias: Array | None) -> Array:
    return nn.linear(x, weight, bias) if weight.ndim > 1 else _plus(x @ weight, bias)


@converts("bilinear")
def _(a: Array, b: Array, weight: Array, bias: Array | None) -> Array:
    return _plus(ops.einsum("...i,oij,...j->...o", a, weight, b), bias)


def _plus(x: Array, bias: Array | None) -> Array:
    return x if bias is None else x + bias


@converts("addmm", "addmv", "baddbmm")
def _add_product(bias: Array, a: Array, b: Array, *, beta: Any, alpha: Any) -> Array:
    """With a `beta` of zero, not even a NaN in the bias counts. Integers take whole factors."""
    if a.dtype.kind in "iu":
        alpha, beta = int(alpha), int(beta)
    product = a @ b if alpha == 1 else (a @ b) * alpha
    return product if beta == 0 else product + (bias if beta == 1 else bias * beta)


@converts("addbmm")
def _(bias: Array, a: Array, b: Array, *, beta: Any, alpha: Any) -> Array:
    (batch, rows, depth), columns = a.shape, b.shape[2]
    wide, tall = a.swapaxes(0, 1).reshape(rows, batch * depth), b.reshape(batch * depth, columns)
    return _add_product(bias, wide, tall, beta=beta, alpha=alpha)


@converts("_grouped_mm", "transformers::grouped_mm_fallback")
def _(a: Array, b: Array, ends: Array | None, bias: Array | None = None, _: Any = None) -> Array:
    """`ends` cut the operand that has no axis of groups."""
    if bias is not None or a.ndim == b.ndim == 2:
        raise UnsupportedError("a grouped product takes no bias, nor groups along its sum.")
    if ends is None:
        return a @ b
    if a.ndim == 2:
        return experts.grouped_linear(a, b.mT, ends)
    return experts.grouped_linear(b.mT, a, ends).mT


@converts("convolution")
def convolution(
    x: Array,
    weight: Array,
    bias: Array | None,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    is_transposed: bool,
    output_padding: Ints,
    groups: int,
) -> Array:
    rank = weight.ndim - 2
    window = symmetric_window(rank, weight.shape[2:], stride, padding, dilation)
    if not is_transposed:
        return layers.convolve(x, weight, bias, window, groups)
    window = transposed.extended(window, per_axis(output_padding, rank, "output_padding"))
    return transposed.convolve_transposed(x, weight, bias, window, groups)


@converts("col2im")
def _(x: Array, size: Ints, kernel: Ints, dilation: Ints, padding: Ints, stride: Ints) -> Array:
    window = symmetric_window(2, kernel, stride, padding, dilation)
    images = transposed.fold(x if x.ndim == 3 else x[None], tuple(size), window)
    return images if x.ndim == 3 else images[0]


@converts("scaled_dot_product_attention")
def _(
    q: Array,
    k: Array,
    v: Array,
    mask: Array | None,
    dropout: float,
    is_causal: bool,
    *,
    scale: float | None,
    enable_gqa: bool,
) -> Array:
    if dropout:
        raise UnsupportedError("attention has no dropout; call the module's eval() first.")
    return nn.scaled_dot_product_attention(
        q, k, v, mask, is_causal=is_causal, scale=scale, enable_gqa=enable_gqa
    )

"""The layers of hybrid decoders that keep a state of fixed size in place of a cache."""

from math import prod
from typing import Literal, TypeAlias

from vkengine.array.tracing import full_precision
from vkengine.core import dtypes
from vkengine.core.errors import InputError, ModelError
from vkengine.onnx.converters.registry import converts
from vkengine.ops import Array, asarray, nn
from vkengine.ops.nn.layers import convolve_causally
from vkengine.ops.nn.linear_attention import linear_attention

_DOMAIN = "com.microsoft"
_UpdateRule: TypeAlias = Literal["linear", "gated", "delta", "gated_delta"]


def _by_head(x: Array, heads: int) -> Array:
    if x.ndim != 3 or heads < 1 or x.shape[2] % heads:
        raise InputError(f"an input of shape {x.shape} does not split into {heads} heads.")
    return x.reshape(*x.shape[:2], heads, x.shape[2] // heads)


@converts("LinearAttention", since=27)
@converts("LinearAttention", domain=_DOMAIN)
def _(
    query: Array,
    key: Array,
    value: Array,
    past: Array | None = None,
    decay: Array | None = None,
    beta: Array | None = None,
    *,
    chunk_size: int = 64,  # only a hint for speed
    kv_num_heads: int,
    q_num_heads: int,
    scale: float = 0.0,
    state_window: Literal[0] = 0,
    update_rule: _UpdateRule = "gated_delta",
    v_num_heads: int = 0,
    outputs: int,
) -> tuple[Array, ...]:
    heads = v_num_heads or kv_num_heads
    is_gated, is_delta = "gated" in update_rule, "delta" in update_rule
    if (is_gated and decay is None) or (is_delta and beta is None):
        raise ModelError(f"the rule {update_rule!r} lacks its decay or its beta.")
    query, value = _by_head(query, q_num_heads), _by_head(value, heads)
    key = _by_head(key, key.shape[-1] // query.shape[3])
    decay = _by_head(decay, heads) if is_gated and decay is not None else None
    rate = beta[..., None] if is_delta and beta is not None else None
    scale = scale or query.shape[3] ** -0.5
    return linear_attention(query, key, value, past, decay, rate, scale, history=outputs > 2)


@converts("LinearAttentionGate", domain=_DOMAIN)
def _(a: Array, bias: Array, decay_scale: Array, b: Array | None = None) -> tuple[Array, ...]:
    with full_precision():  # The decay is an exponent.
        decay = asarray(decay_scale * nn.softplus(asarray(a, dtypes.FLOAT32) + bias), a.dtype)
    return (decay,) if b is None else (decay, nn.sigmoid(b))


@converts("GatedRMSNorm", domain=_DOMAIN)
def _(
    x: Array,
    scale: Array,
    gate: Array,
    *,
    activation: Literal["silu", "swish", "sigmoid"] = "silu",
    epsilon: float = 1e-5,
) -> Array:
    (depth,) = scale.shape
    heads = x.reshape(*x.shape[:-1], x.shape[-1] // depth, depth)
    gates = (nn.sigmoid if activation == "sigmoid" else nn.silu)(gate.reshape(heads.shape))
    return (nn.rms_norm(heads, depth, scale, epsilon) * gates).reshape(x.shape)


@converts("CausalConvWithState", since=27)
@converts("CausalConvWithState", domain=_DOMAIN)
def _(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    past: Array | None = None,
    *,
    activation: Literal["none", "silu", "swish"] = "none",
    channels_last: bool = False,
    dilation: int = 1,
    ndim: Literal[1] = 1,
    state_window: Literal[0] = 0,
) -> tuple[Array, Array]:
    channels = x.shape[2:]
    if channels_last:
        x = x.reshape(*x.shape[:2], prod(channels)).mT
        past = None if past is None else past.reshape(*past.shape[:2], prod(channels)).mT
    y, state = convolve_causally(x, weight, bias, past, dilation)
    y = y if activation == "none" else nn.silu(y)
    if channels_last:
        y, state = (part.mT.reshape(*part.shape[::2], *channels) for part in (y, state))
    return y, state

"""onnxruntime's mixtures of experts."""

from typing import Literal, NamedTuple, TypeAlias

from vkengine.core import dtypes
from vkengine.core.errors import InputError, ModelError, UnsupportedError
from vkengine.onnx.converters.registry import converts
from vkengine.ops import Array, clip, minimum, nn, reductions, split, take_along_axis, top_k, where
from vkengine.ops.nn.activations import swish
from vkengine.ops.nn.experts import Experts, Routing, expert_linear, route, route_sparsely
from vkengine.ops.quantized.storage import unpack

_DOMAIN = "com.microsoft"
_SPARSE_MIXER_MARGIN = 0.01  # Phi-3.5-MoE's, which onnxruntime has built in

_ActivationName: TypeAlias = Literal["relu", "relu2", "gelu", "silu", "identity", "swiglu", "geglu"]
_Bits: TypeAlias = Literal[2, 4, 8]


class _Activation(NamedTuple):
    name: _ActivationName
    fusion: int  # The first layer's gates and values are 1: interleaved, 2: in halves.
    alpha: float
    beta: float
    limit: float | None
    limits_last: bool

    def __call__(self, gate: Array, value: Array | None) -> Array:
        """Of the first layer's result, and the third's if there is one."""
        if value is None and self.name in ("swiglu", "geglu"):
            if gate.shape[-1] % 2:
                raise ModelError(f"{gate.shape[-1]} outputs are not pairs of a gate and a value.")
            # Files from before `swiglu_fusion` leave it out, and are interleaved.
            halves = self.fusion == 2
            gate, value = split(gate, 2, -1) if halves else (gate[..., ::2], gate[..., 1::2])
        if value is None:
            return self._of_gate(gate)
        if self.name == "swiglu":
            value = value if self.limit is None else clip(value, -self.limit, self.limit)
            value = value + self.beta if self.beta else value
        return self._of_gate(gate) * value

    def _of_gate(self, x: Array) -> Array:
        match self.name:
            case "relu":
                return nn.relu(x)
            case "relu2":
                return nn.relu(x) * nn.relu(x)
            case "gelu" | "geglu":
                return nn.gelu(x, "tanh")
            case "silu":
                return nn.silu(x)
            case "identity":
                return x
        if self.limit is None:
            return swish(x, self.alpha)
        if self.limits_last:
            return minimum(swish(x, self.alpha), self.limit)
        return swish(minimum(x, self.limit), self.alpha)


def _routed(
    logits: Array, shares: Array | None, k: int, normalize: bool, sparse_mixer: bool
) -> tuple[Array, Array]:
    """The experts of each token, and the weights of their results."""
    if logits.ndim != 2 or not 0 < k <= logits.shape[1]:
        raise InputError(f"router logits of shape {logits.shape} cannot choose {k} experts.")
    if sparse_mixer:
        if k != 2 or shares is not None:
            raise ModelError("the sparse mixer takes two experts, and no router weights.")
        return route_sparsely(logits, _SPARSE_MIXER_MARGIN)
    if shares is None:
        return route(logits, k, normalize)
    if shares.shape != logits.shape:
        raise InputError(f"router weights have shape {shares.shape}, not {logits.shape}.")
    choices = top_k(logits, k).indices
    shares = take_along_axis(shares, choices)
    total = reductions.sum(shares, 1, keepdims=True)
    return choices, where(total == 0, 0, shares / total) if normalize else shares


def _mixture(
    x: Array,
    routed: tuple[Array, Array],
    experts: int,
    layers: tuple[Experts, Experts, Experts | None],
    activation: _Activation,
) -> Array:
    (choices, shares), (first, second, third) = routed, layers
    if third is not None and activation.fusion:
        raise ModelError("its gates are fused with the values, and yet it has a third layer.")
    routing, tokens = Routing.of(choices, experts), x.reshape(-1, 1, x.shape[-1])
    value = None if third is None else expert_linear(tokens, third, routing)
    hidden = activation(expert_linear(tokens, first, routing), value)
    results = expert_linear(hidden, second, routing)
    return reductions.sum(results * shares[..., None], 1).reshape(x.shape)


@converts("MoE", domain=_DOMAIN)
def _(
    x: Array,
    logits: Array,
    weights1: Array,
    bias1: Array | None,
    weights2: Array,
    bias2: Array | None = None,
    weights3: Array | None = None,
    bias3: Array | None = None,
    *,
    activation_alpha: float = 1.0,
    activation_beta: float = 0.0,
    activation_type: _ActivationName = "relu",
    k: int = 1,
    normalize_routing_weights: bool = False,
    swiglu_fusion: Literal[0, 1, 2] = 0,
    swiglu_limit: float | None = None,
    swiglu_limit_after_activation: bool = False,
    use_sparse_mixer: bool = False,
) -> Array:
    gating = activation_alpha, activation_beta, swiglu_limit, swiglu_limit_after_activation
    activation = _Activation(activation_type, swiglu_fusion, *gating)
    third = None if weights3 is None else Experts(weights3, bias3)
    layers = Experts(weights1, bias1), Experts(weights2, bias2), third
    routed = _routed(logits, None, k, normalize_routing_weights, use_sparse_mixer)
    return _mixture(x, routed, logits.shape[1], layers, activation)


@converts("QMoE", domain=_DOMAIN)
def _(
    x: Array,
    logits: Array,
    codes1: Array,
    scales1: Array,
    bias1: Array | None,
    codes2: Array,
    scales2: Array,
    bias2: Array | None = None,
    codes3: Array | None = None,
    scales3: Array | None = None,
    bias3: Array | None = None,
    zeros1: Array | None = None,
    zeros2: Array | None = None,
    zeros3: Array | None = None,
    router_weights: Array | None = None,
    *,
    accuracy_level: int = 0,  # only permits a lower accuracy
    activation_alpha: float = 1.0,
    activation_beta: float = 0.0,
    activation_type: _ActivationName = "relu",
    block_size: int = 0,  # The shape of the scales says the same.
    expert_weight_bits: _Bits = 4,
    fc1_expert_weight_bits: _Bits | None = None,
    fc2_expert_weight_bits: _Bits | None = None,
    fc3_expert_weight_bits: _Bits | None = None,
    k: int = 1,
    normalize_routing_weights: bool = False,
    quant_type: Literal["int"] = "int",
    swiglu_fusion: Literal[0, 1, 2] = 0,
    swiglu_limit: float | None = None,
    swiglu_limit_after_activation: bool = False,
    use_sparse_mixer: bool = False,
    weights_prepacked: Literal[-1, 0] = -1,
) -> Array:
    gating = activation_alpha, activation_beta, swiglu_limit, swiglu_limit_after_activation
    activation = _Activation(activation_type, swiglu_fusion, *gating)
    first = _quantized(codes1, scales1, zeros1, bias1, fc1_expert_weight_bits or expert_weight_bits)
    second = _quantized(
        codes2, scales2, zeros2, bias2, fc2_expert_weight_bits or expert_weight_bits
    )
    third = None
    if codes3 is not None:
        bits = fc3_expert_weight_bits or expert_weight_bits
        third = _quantized(codes3, scales3, zeros3, bias3, bits)
    routed = _routed(logits, router_weights, k, normalize_routing_weights, use_sparse_mixer)
    return _mixture(x, routed, logits.shape[1], (first, second, third), activation)


def _quantized(
    codes: Array, scales: Array | None, zeros: Array | None, bias: Array | None, bits: int
) -> Experts:
    """Scales have a last axis of blocks, unless a row has only one. Zeros are packed like codes."""
    if scales is None or (zeros is not None and zeros.dtype != dtypes.UINT8):
        raise ModelError("each layer needs scales, and its zero points must be uint8.")
    if codes.shape[1] != scales.shape[1] == codes.shape[2] * 8 // bits:
        raise UnsupportedError(
            "its weights are transposed, as they are when packed for CUDA. "
            "Build the model for the CPU or for WebGPU."
        )
    if zeros is not None:
        zeros = unpack(zeros, bits, scales.shape[-1])
    if scales.ndim == 2:
        scales, zeros = scales[..., None], None if zeros is None else zeros[..., None]
    return Experts(codes, bias, bits, scales, zeros)

"""The operators that changed with opset 7, in terms of their later forms."""

from collections.abc import Callable
from typing import Any, Literal

from vkengine.core.errors import InputError
from vkengine.onnx.converters.registry import converts, evaluates, find, find_on_host
from vkengine.onnx.tracing.values import HostTensor, OnnxTensor
from vkengine.ops import Array, nn

_FIRST_OPSETS = {
    **dict.fromkeys(["Add", "Div", "Mul", "Sub"], 6),
    **dict.fromkeys(["And", "Equal", "Greater", "Less", "Or", "Pow", "Xor"], 1),
}


def _later(operator: str, on_host: bool = False) -> Callable[..., Any]:
    signature = (find_on_host if on_host else find)("", operator, 7)
    assert signature is not None
    return signature.function


def _lined_up(b: OnnxTensor, a: OnnxTensor, axis: int | None) -> OnnxTensor:
    """`b` with its first axis at this axis of `a`. Without one, their last axes line up."""
    if axis is None or b.size == 1:
        return b
    start = axis + a.ndim if axis < 0 else axis
    if not 0 <= start <= a.ndim - b.ndim:
        raise InputError(f"shape {b.shape} does not fit into {a.shape} from axis {axis} on.")
    shape = (*b.shape, *[1] * (a.ndim - b.ndim - start))
    return b.reshaped(shape) if isinstance(b, HostTensor) else b.reshape(shape)


def _register_binary(operator: str, since: int) -> None:
    @converts(operator, since)
    def _(a: OnnxTensor, b: OnnxTensor, *, axis: int | None = None, broadcast: bool = False) -> Any:
        return _later(operator)(a, _lined_up(b, a, axis if broadcast else None))

    @evaluates(operator, since)
    def _(a: HostTensor, b: HostTensor, *, axis: int | None = None, broadcast: bool = False) -> Any:
        return _later(operator, on_host=True)(a, _lined_up(b, a, axis if broadcast else None))


for _operator, _since in _FIRST_OPSETS.items():
    _register_binary(_operator, _since)


@converts("Gemm", since=6)
def _(
    a: Array,
    b: Array,
    c: Array,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    broadcast: bool = False,  # only permits what later opsets always do
    transA: bool = False,
    transB: bool = False,
) -> Any:
    return _later("Gemm")(a, b, c, alpha=alpha, beta=beta, transA=transA, transB=transB)


@converts("PRelu", since=6)
def _(x: Array, slope: Array) -> Array:
    """A vector has a slope for each channel."""
    is_per_channel = slope.ndim == 1 and x.ndim > 2 and slope.size == x.shape[1]
    return nn.leaky_relu(x, slope.reshape(-1, *[1] * (x.ndim - 2)) if is_per_channel else slope)


@converts("Dropout", since=6)
def _(x: Array, *, is_test: bool = False, ratio: float = 0.5) -> Any:
    """As in opset 7, which leaves the choice to the runtime, this is always inference."""
    return _later("Dropout")(x)


@converts("Upsample")
def _(
    x: Array,
    *,
    height_scale: float,
    mode: Literal["nearest", "bilinear"] = "nearest",
    width_scale: float,
) -> Any:
    scales = 1.0, 1.0, height_scale, width_scale
    return _later("Upsample")(x, scales=scales, mode=mode.removeprefix("bi"))

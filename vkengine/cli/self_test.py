"""A check of each family of kernels against NumPy, for `vkengine doctor`."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

import vkengine as vke
from vkengine import nn
from vkengine.ops.quantized.blocks import block_matmul
from vkengine.ops.quantized.products import integer_matmul

PASSED = "passed"
_TOLERANCES = {"fp32": 1e-5, "fp16": 5e-3}
# From the least loss of speed to the most. The last leaves only what every device has.
_SETTINGS = (
    "coopmat_bf16",
    "coopmat_int8",
    "int8_dot",
    "coopmat",
    "fp16",
    "subgroups",
    "narrow",
    "coopmat,int8_dot,fp16,subgroups,narrow",
)


class Check(NamedTuple):
    function: Callable[..., Any]
    reference: Callable[..., Any]
    inputs: tuple[NDArray[Any], ...]
    weights: int = 0
    """How many of the last inputs are constants, as in a model. Those take other kernels."""
    precision: str = "fp32"
    tolerance: float | None = None
    """Of the relative error; by default that of the precision."""

    def result_on(self, device: vke.Device) -> str:
        """`PASSED`, or what went wrong."""
        try:
            arrays = [vke.asarray(x, device=device) for x in self.inputs]
            weights = [arrays.pop() for _ in range(self.weights)][::-1]
            compiled = vke.compile(partial(_with_weights, self.function, weights), self.precision)
            actual = compiled(*arrays).numpy()
        except vke.Error as failure:
            return f"failed: {failure}"
        widened = [x.astype(float) if x.dtype == vke.float32 else x for x in self.inputs]
        with np.errstate(invalid="ignore"):
            expected = self.reference(*widened)
        difference = actual.astype(complex) - expected
        error = np.linalg.norm(difference) / np.linalg.norm(expected.astype(complex))
        tolerance = _TOLERANCES[self.precision] if self.tolerance is None else self.tolerance
        return PASSED if error <= tolerance else f"failed: the relative error is {error:.1e}"


def checks(full: bool) -> dict[str, Check]:
    """Without `full`, only a kernel for each feature that drivers are known to get wrong."""
    x = _normal(72, 72)
    found = {
        "arithmetic": _alike(lambda a: a * 2 + 1, x),
        "softmax": Check(lambda a: vke.nn.softmax(a, -1), _softmax, (x,)),
        **{f"matmul {p}": _alike(lambda a: a @ a, x)._replace(precision=p) for p in _TOLERANCES},
    }
    if full:
        found |= dict(_arrays()) | dict(_images())
        for precision in _TOLERANCES:
            found |= {
                f"{name} {precision}": c._replace(precision=precision) for name, c in _layers()
            }
    return found


def setting_that_avoids(failed: list[Check], info: vke.DeviceInfo) -> str | None:
    """The mildest value of `VKENGINE_DISABLE` with which all of these pass."""
    usual = os.environ.get("VKENGINE_DISABLE")
    try:
        for setting in (x for x in _SETTINGS if info.features & set(x.split(","))):
            os.environ["VKENGINE_DISABLE"] = whole = f"{usual},{setting}" if usual else setting
            device = vke.Device(info.index)
            if all(check.result_on(device) == PASSED for check in failed):
                return whole
    except vke.DeviceError:  # The failure has taken the driver with it.
        pass
    finally:
        os.environ.pop("VKENGINE_DISABLE", None)
        os.environ.update({} if usual is None else {"VKENGINE_DISABLE": usual})
    return None


def _arrays() -> Iterator[tuple[str, Check]]:
    x, rng = _normal(9, 5003), np.random.default_rng(0)
    special = np.array([np.inf, -np.inf, np.nan, 1, 0], np.float32)
    large = rng.integers(1, 2**40, 999)
    left, right = rng.integers(-128, 128, (2, 70, 200), np.int8)
    whole = rng.integers(-40, 41, (70, 72)).astype(np.float16)  # Sums of products are exact.
    small = (whole / 8).round().astype(vke.bfloat16)
    yield "functions", _in_both(lambda xp, a: xp.sin(a * 64) * xp.exp(a) + xp.log(a * a + 1), x)
    yield "infinities", _exact(_in_both(lambda xp, a: xp.isnan(a * a[::-1]) | xp.isinf(a), special))
    yield "int64", _exact(_alike(lambda a: a // (a[::-1] >> 20 | 1), large))
    yield "transpose", _exact(_in_both(lambda xp, a: xp.reshape(a.T, (-1,)), x))
    yield "sum", _in_both(lambda xp, a: xp.sum(a * a, axis=0) + xp.sum(a * a), x)
    yield "argmax", _exact(_in_both(lambda xp, a: xp.argmax(a, axis=1), x))
    yield "scan", _in_both(lambda xp, a: xp.cumsum(a, axis=1), x)
    yield "sort", _exact(_in_both(lambda xp, a: xp.sort(a), x))
    yield "gather", _exact(_in_both(lambda xp, a, i: xp.take(a, i % 5003, axis=1), x, large))
    yield "fft", _in_both(lambda xp, a: xp.fft.rfft(a[:, :1000]), x)
    square = _normal(37, 37) + 20 * np.eye(37, dtype=np.float32)
    yield "inverse", _in_both(lambda xp, a: xp.linalg.inv(a), square)
    product = partial(integer_matmul, a_zero=None, b_zero=None)
    yield "int8 matmul", _exact(Check(product, partial(np.matmul, dtype=int), (left, right.T)))
    for name, a in {"float16 rounding": whole, "bfloat16 matmul": small}.items():
        yield name, _exact(Check(lambda a: a @ a.T, _rounded_square, (a,)))


def _layers() -> Iterator[tuple[str, Check]]:
    rows, weights, maps = _normal(150, 256), _normal(200, 256), _normal(2, 32, 19, 23)
    heads = _normal(3, 1, 2, 150, 64)
    pairs = np.random.default_rng(0).integers(0, 256, (200, 128), np.uint8)

    def attention(q: Any, k: Any, v: Any) -> Any:
        return _softmax(q @ k.mT / 8) @ v

    def unpacked_product(a: Any, codes: Any, scales: Any) -> Any:
        steps = np.stack([codes & 15, codes >> 4], -1).reshape(len(codes), -1) - 8.0
        return a @ (steps * np.repeat(scales, 32, 1)).T

    def packed_product(a: Any, codes: Any, scales: Any) -> Any:
        return block_matmul(a, codes, scales, None, None, None, (200, 256), 4, 32)

    def normalised(a: Any) -> Any:
        return (a - a.mean(1, keepdims=True)) / np.sqrt(a.var(1, keepdims=True) + 1e-5)

    def windows(a: Any) -> Any:
        return sliding_window_view(a, (3, 3), (2, 3))

    def convolution(equation: str) -> Callable[..., Any]:
        return lambda a, kernel: np.einsum(equation, windows(a), kernel, optimize=True)

    for name, count in {"": 150, " of one row": 1}.items():
        a, attended = rows[:count], (heads[0, ..., :count, :], *heads[1:])
        linear = _in_both(lambda xp, a, w: xp.tanh(a @ w.T / 16), a, weights)
        quantized = Check(packed_product, unpacked_product, (a, pairs, _normal(200, 8)))
        yield f"linear{name}", linear._replace(weights=1)
        yield f"4-bit product{name}", quantized._replace(weights=2)
        yield f"attention{name}", Check(nn.scaled_dot_product_attention, attention, attended)
    dense = nn.conv2d, convolution("nchwij,mcij->nmhw")
    depthwise = partial(nn.conv2d, groups=32), convolution("nchwij,cmij->nchw")
    pooling = partial(nn.max_pool2d, kernel_size=3, stride=1), lambda a: windows(a).max((4, 5))
    yield "layer norm", Check(lambda a: nn.layer_norm(a, (256,)), normalised, (rows,))
    yield "convolution", Check(*dense, (maps, _normal(40, 32, 3, 3)), weights=1)
    yield "depthwise", Check(*depthwise, (maps, _normal(32, 1, 3, 3)), weights=1)
    yield "pooling", Check(*pooling, (maps,))


def _images() -> Iterator[tuple[str, Check]]:
    picture = (np.random.default_rng(0).random((62, 90, 3), np.float32),)

    def blurred(a: Any) -> Any:
        padded, taps = np.pad(a, [(1, 1), (1, 1), (0, 0)], "reflect"), [0.25, 0.5, 0.25]
        return sliding_window_view(padded, (3, 3), (0, 1)) @ taps @ taps

    def halved(a: Any) -> Any:
        return a.reshape(31, 2, 45, 2, 3).mean((1, 3))

    def transposed(a: Any) -> Any:
        return vke.image.warp_affine(a, np.array([[0.0, 1, 0], [1, 0, 0]]), (90, 62))

    def gray(a: Any) -> Any:
        return vke.image.convert_color(a, "rgb", "gray").reshape(62, 90)

    yield "blur", Check(lambda a: vke.image.gaussian_blur(a, 3), blurred, picture)
    yield "resize", Check(lambda a: vke.image.resize(a, (31, 45)), halved, picture)
    yield "warp", Check(transposed, lambda a: a.swapaxes(0, 1), picture)
    yield "color", Check(gray, lambda a: a @ [0.299, 0.587, 0.114], picture)


def _with_weights(function: Callable[..., Any], weights: list[vke.Array], *arrays: Any) -> Any:
    return function(*arrays, *weights)


def _alike(function: Callable[..., Any], *inputs: NDArray[Any]) -> Check:
    return Check(function, function, inputs)


def _in_both(function: Callable[..., Any], *inputs: NDArray[Any]) -> Check:
    """For a function whose first argument is either library."""
    return Check(lambda *arrays: function(vke, *arrays), partial(function, np), inputs)


def _exact(check: Check) -> Check:
    return check._replace(tolerance=0)


def _normal(*shape: int) -> NDArray[np.float32]:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def _softmax(x: NDArray[Any]) -> Any:
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def _rounded_square(a: NDArray[Any]) -> Any:
    return (a.astype(np.float32) @ a.T.astype(np.float32)).astype(a.dtype)

"""Single operations, each spelled for vkengine and for its peer."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

import vkengine as vke
from tools.bench.outcome import TOLERANCES, Precision

# Divides each side of each input under --small.
SMALL_DIVISOR = 16
# One prime-sized block of random numbers fills each input: drawing them all would take longer
# than the timing, and no power-of-two slip in an index lands on an equal value.
RANDOM_PERIOD = 1_000_003
COPY = "copy"


@dataclass(frozen=True)
class Input:
    shape: tuple[int, ...]
    dtype: type[np.generic] = np.float32

    @property
    def nbytes(self) -> int:
        return int(np.prod(self.shape)) * np.dtype(self.dtype).itemsize

    def values(self, seed: int) -> NDArray[Any]:
        rng = np.random.default_rng(seed)
        block: NDArray[Any]
        if issubclass(self.dtype, np.floating):
            # Off centre, so that a long sum does not cancel down to its rounding error.
            block = rng.normal(0.1, 1, RANDOM_PERIOD)
        else:
            block = rng.integers(2 if self.dtype is np.bool else 256, size=RANDOM_PERIOD)
        return np.resize(block.astype(self.dtype), self.shape)


@dataclass(frozen=True)
class Case:
    """`theirs` takes tensors; in float32 on the CPU, it is also the reference."""

    inputs: tuple[Input, ...]
    ours: Callable[..., Any]
    theirs: Callable[..., torch.Tensor]
    work: int = 0  # the floating-point operations or the bytes of traffic that it cannot avoid
    compiled: Precision | None = None
    tolerance: float = TOLERANCES["fp32"]
    peer: str = "torch"
    by_image: bool = False  # Only the first and the last of a batch are checked, to save time.


def products(divisor: int) -> dict[str, Case]:
    side = 4096 // divisor
    dtypes: dict[Precision, type[np.generic]] = {"fp16": np.float16, "fp32": np.float32}
    return {
        f"GEMM {side}³ {precision}": Case(
            (Input((side, side), dtype),) * 2,
            lambda a, b: a @ b,
            torch.matmul,
            work=2 * side**3,
            compiled=precision,
            tolerance=TOLERANCES[precision],
        )
        for precision, dtype in dtypes.items()
    }


def memory_bound(divisor: int) -> dict[str, Case]:
    """Operations on 256 MiB of float32, far more than any cache holds."""
    count, width, side = 65536 // divisor**2, 1024, 8192 // divisor
    rows, square, gain = Input((count, width)), Input((side, side)), Input((width,))
    mask, size = Input(rows.shape, np.bool), rows.nbytes
    return {
        COPY: Case((rows,), lambda x: x.copy(), torch.clone, 2 * size, tolerance=0),
        "select": Case(
            (mask, rows, rows),
            lambda condition, a, b: vke.where(condition, a, b),
            torch.where,
            mask.nbytes + 3 * size,
            tolerance=0,
        ),
        "squeeze, copy=True": Case(
            (Input((count, 1, width)),),
            lambda x: vke.squeeze(x, copy=True),
            lambda x: x.squeeze().clone(),
            2 * size,
            tolerance=0,
        ),
        "chain of six operations": Case((rows,), _chain, _chain, 2 * size, compiled="fp32"),
        "transpose": Case(
            (square,), lambda x: x.T.copy(), lambda x: x.T.contiguous(), 2 * size, tolerance=0
        ),
        "sum of each row": Case((rows,), lambda x: vke.sum(x, axis=1), lambda x: x.sum(1), size),
        "sum of all": Case((rows,), lambda x: vke.sum(x), torch.sum, size),
        "softmax": Case(
            (rows,), lambda x: vke.nn.softmax(x, -1), lambda x: x.softmax(-1), 2 * size
        ),
        "LayerNorm": Case(
            (rows, gain, gain),
            lambda x, weight, bias: vke.nn.layer_norm(x, (width,), weight, bias),
            lambda x, weight, bias: functional.layer_norm(x, (width,), weight, bias),
            2 * size,
        ),
    }


def _conv(x: Any, weight: Any, library: Any, stride: int = 1) -> Any:
    return library.conv2d(x, weight, None, stride, weight.shape[-1] // 2, 1, weight.shape[0])


def _over_channels(x: Any, weight: Any, bias: Any, library: Any) -> Any:
    return _to_planes(library.layer_norm(_to_pixels(x), weight.shape, weight, bias))


def _to_pixels(x: Any) -> Any:
    return x.swapaxes(1, 2).swapaxes(2, 3)


def _to_planes(x: Any) -> Any:
    return x.swapaxes(2, 3).swapaxes(1, 2)


class MapOperation(NamedTuple):
    """`function` takes an NCHW image, the `weights`, and `vke.nn` or PyTorch's like of it."""

    function: Callable[..., Any]
    weights: tuple[tuple[int, ...], ...] = ()
    result_share: float = 1  # of the image's size
    changes_layout: bool = False


_CHANNELS = 128
_AFFINE = ((_CHANNELS,),) * 2
MAP_OPERATIONS = {
    "GroupNorm and SiLU": MapOperation(
        lambda x, *affine, library: library.silu(library.group_norm(x, 32, *affine)), _AFFINE
    ),
    "InstanceNorm": MapOperation(
        lambda x, *affine, library: library.group_norm(x, _CHANNELS, *affine), _AFFINE
    ),
    "LayerNorm over channels": MapOperation(_over_channels, _AFFINE),
    "depthwise 3x3": MapOperation(_conv, ((_CHANNELS, 1, 3, 3),)),
    "depthwise 3x3, stride 2": MapOperation(
        partial(_conv, stride=2), ((_CHANNELS, 1, 3, 3),), 1 / 4
    ),
    "depthwise 7x7": MapOperation(_conv, ((_CHANNELS, 1, 7, 7),)),
    "max pool 3x3, stride 2": MapOperation(
        lambda x, library: library.max_pool2d(x, 3, 2, 1), (), 1 / 4
    ),
    "average pool 3x3": MapOperation(lambda x, library: library.avg_pool2d(x, 3, 1, 1)),
    "global average pool": MapOperation(
        lambda x, library: library.adaptive_avg_pool2d(x, 1), (), 0
    ),
    "copy to the other layout": MapOperation(lambda x, library: x, changes_layout=True),
    "crop by one pixel": MapOperation(lambda x, library: x[..., 1:-1, 1:-1], (), (126 / 128) ** 2),
    "pixel shuffle": MapOperation(lambda x, library: library.pixel_shuffle(x, 2)),
}
MAP_FORMS: dict[str, tuple[Precision, bool]] = {
    "fp32 NCHW": ("fp32", False),
    "fp32 NHWC": ("fp32", True),
    "fp16 NCHW": ("fp16", False),
    "fp16 NHWC": ("fp16", True),
}


def maps(divisor: int) -> dict[str, Case]:
    """Each operation in each form, on 256 MiB of maps of 128 channels and 128x128 pixels."""
    return {
        f"{name}, {form}": _map_case(operation, *MAP_FORMS[form], divisor)
        for name, operation in MAP_OPERATIONS.items()
        for form in MAP_FORMS
    }


def _map_case(
    operation: MapOperation, precision: Precision, channels_last: bool, divisor: int
) -> Case:
    dtype = np.float16 if precision == "fp16" else np.float32
    side = max(128 // divisor, 16)
    batch = max(128 // np.dtype(dtype).itemsize // divisor**2, 2)
    image = Input(
        (batch, side, side, _CHANNELS) if channels_last else (batch, _CHANNELS, side, side), dtype
    )

    def in_layout(x: Any, *weights: Any, library: Any) -> Any:
        y = operation.function(_to_planes(x) if channels_last else x, *weights, library=library)
        return _to_pixels(y) if channels_last != operation.changes_layout else y

    return Case(
        (image, *(Input(shape, dtype) for shape in operation.weights)),
        lambda *arrays: in_layout(*arrays, library=vke.nn).copy(),
        lambda *tensors: in_layout(*tensors, library=functional).contiguous(),
        round(image.nbytes * (1 + operation.result_share)),
        precision,
        TOLERANCES[precision],
        by_image=True,
    )


def images(divisor: int) -> dict[str, Case]:
    height, width = 1080 // divisor, 1920 // divisor
    cases = {
        f"interp 8x3x{height}x{width} fp32 x2, {mode}": Case(
            (Input((8, 3, height, width)),),
            partial(lambda x, mode: vke.nn.interpolate(x, scale_factor=2, mode=mode), mode=mode),
            partial(functional.interpolate, scale_factor=2, mode=mode),
        )
        for mode in ("nearest", "bilinear", "bicubic")
    }
    cases[f"gaussian 5x5, {4 * width}x{4 * height} uint8"] = Case(
        (Input((4 * height, 4 * width), np.uint8),),
        lambda image: vke.image.gaussian_blur(image, ksize=5),
        _opencv_blur,
        tolerance=0,
        peer="opencv",
    )
    return cases


def _chain(x: Any) -> Any:
    return abs((x * 1.5 + 0.25) * x - 2.0) / 3.0


def _opencv_blur(image: torch.Tensor) -> torch.Tensor:
    import cv2

    return torch.from_numpy(cv2.GaussianBlur(image.numpy(), (5, 5), 0))

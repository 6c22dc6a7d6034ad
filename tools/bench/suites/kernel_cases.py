"""Single operations, each spelled for vkengine and for its peer."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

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

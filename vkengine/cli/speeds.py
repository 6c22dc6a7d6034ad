"""Times a few kernels against the device's measured peaks, for `vkengine doctor --full`."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

import vkengine as vke
from vkengine import nn
from vkengine.kernels.peak import multiply_adds

_Cases: TypeAlias = dict[str, tuple[Callable[[], Any], int]]  # work, and its amount
_REPEATS = 5
BYTES, OPERATIONS = "GB/s", "GFLOP/s"


class Speed(NamedTuple):
    name: str
    rate: float
    unit: str
    share: float
    """Of the peak in the same unit. Float16 may exceed the peak, which is that of float32."""


def measure(device: vke.Device) -> Iterator[Speed]:
    """The peak of each unit comes first: a copy, and multiply-adds that touch no memory."""
    # A GPU's operands must be larger than its caches.
    side = {"software": 256, "discrete": 4096}.get(device.info.kind, 2048)
    pattern = np.random.default_rng(0).standard_normal((256, side), np.float32)
    square = vke.tile(vke.asarray(pattern, device=device), (side // 256, 1))
    tall, halves = vke.tile(square, (4, 1)), vke.astype(square, vke.float16)
    heads = halves.reshape(1, -1, side // 4, 64)[:, :32]

    def rate(work: Callable[[], Any], amount: int) -> float:
        times = []
        for _ in range(_REPEATS):
            with vke.profile(device) as report:
                work()
            times.append(sum(kernel.seconds for kernel in report.kernels))
        return amount / min(times) / 1e9

    attended, arithmetic = 4 * heads.size * heads.shape[2], multiply_adds(device)
    moving: _Cases = {
        "copy": (lambda: -tall, 2 * tall.nbytes),
        "sum": (lambda: vke.sum(tall), tall.nbytes),
        "softmax": (lambda: nn.softmax(tall), 2 * tall.nbytes),
        "matrix times vector": (lambda: tall @ square[0], tall.nbytes),
    }
    computing: _Cases = {
        "multiply-adds": (lambda: device.stream.enqueue([arithmetic]), arithmetic.flops),
        "matmul fp32": (lambda: square @ square, 2 * side**3),
        "matmul fp16": (lambda: halves @ halves, 2 * side**3),
        "attention fp16": (lambda: nn.scaled_dot_product_attention(heads, heads, heads), attended),
    }
    for unit, cases in {BYTES: moving, OPERATIONS: computing}.items():
        rates = {name: rate(*case) for name, case in cases.items()}
        peak = next(iter(rates.values()))
        yield from (Speed(name, found, unit, found / peak) for name, found in rates.items())

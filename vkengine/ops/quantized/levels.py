"""Weights whose 4-bit codes stand for unevenly spaced levels, as bitsandbytes makes them."""

from math import prod

import numpy as np

from vkengine.core import dtypes
from vkengine.core.errors import InputError
from vkengine.core.integers import ceil_div
from vkengine.ops import Array, asarray, flip, pad, take
from vkengine.ops.quantized.storage import kept_small, unpack

# Floats with two bits of exponent and one of mantissa, divided by the largest.
FP4 = tuple(sign * level / 12 for sign in (1, -1) for level in (0, 1 / 16, 8, 12, 4, 6, 2, 3))
# Quantiles of the normal distribution, from the QLoRA paper.
NF4 = (
    -1.0, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036, 0.0,
    0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1.0,
)  # fmt: skip


def dequantize_levels(
    codes: Array, peaks: Array, levels: tuple[float, ...], shape: tuple[int, ...], block_size: int
) -> Array:
    """Weights that are expanded anew in each run, so that they stay small in memory.

    Each byte holds two codes, the first in its high bits. Blocks run through the flattened
    weights, and each is multiplied by its entry in `peaks`.
    """
    count = prod(shape)
    blocks = ceil_div(count, max(block_size, 1))
    if (
        block_size < 2
        or block_size % 2
        or codes.dtype != dtypes.UINT8
        or (codes.size, peaks.size) != (ceil_div(count, 2), blocks)
    ):
        raise InputError(
            f"{codes.size} {codes.dtype} codes and {peaks.size} scales are not weights of shape "
            f"{shape} in blocks of {block_size}."
        )
    whole = pad(codes.reshape(-1), (0, blocks * block_size // 2 - codes.size))
    pairs = flip(unpack(kept_small(whole)[:, None], 4, 2), 1)
    values = take(asarray(np.array(levels, np.float32)), pairs).reshape(blocks, block_size)
    weights = asarray(values * peaks.reshape(blocks, 1), peaks.dtype)
    return weights.reshape(-1)[:count].reshape(shape)

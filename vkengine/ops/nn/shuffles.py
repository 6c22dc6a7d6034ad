"""Trading the channels of NCHW tensors for square blocks of pixels.

With `blocks_first`, channels are ordered by place in the block and then by feature. Otherwise the
feature comes first, as in PyTorch's `pixel_shuffle`.
"""

from math import prod

from vkengine.array.array import Array, ArrayLike
from vkengine.array.conversion import asarray
from vkengine.core.errors import InputError
from vkengine.ops.manipulation import permute_dims

__all__ = ["pixel_shuffle", "pixel_unshuffle"]


def pixel_shuffle(input: ArrayLike, upscale_factor: int) -> Array:
    """(..., C * r * r, H, W) as (..., C, H * r, W * r), where `r` is the factor.

    >>> vke.nn.pixel_shuffle(vke.arange(4).reshape(4, 1, 1), 2).tolist()
    [[[0, 1], [2, 3]]]
    """
    x, side = asarray(input), upscale_factor
    if x.ndim < 3 or side < 1 or x.shape[-3] % side**2 != 0:
        raise InputError(f"pixel_shuffle: the channels of {x.shape} make no blocks of side {side}.")
    y = depth_to_space(x.reshape(prod(x.shape[:-3]), *x.shape[-3:]), side, blocks_first=False)
    return y.reshape(*x.shape[:-3], *y.shape[1:])


def pixel_unshuffle(input: ArrayLike, downscale_factor: int) -> Array:
    """(..., C, H * r, W * r) as (..., C * r * r, H, W): the inverse of `pixel_shuffle`.

    >>> vke.nn.pixel_unshuffle([[[0, 1], [2, 3]]], 2).tolist()
    [[[0]], [[1]], [[2]], [[3]]]
    """
    x, side = asarray(input), downscale_factor
    if x.ndim < 3 or side < 1 or x.shape[-2] % side != 0 or x.shape[-1] % side != 0:
        raise InputError(f"pixel_unshuffle: shape {x.shape} has no whole blocks of side {side}.")
    y = space_to_depth(x.reshape(prod(x.shape[:-3]), *x.shape[-3:]), side, blocks_first=False)
    return y.reshape(*x.shape[:-3], *y.shape[1:])


def depth_to_space(x: Array, side: int, blocks_first: bool) -> Array:
    batch, channels, height, width = x.shape
    depth = channels // side**2
    if blocks_first:
        blocks = x.reshape(batch, side, side, depth, height, width)
        blocks = permute_dims(blocks, (0, 3, 4, 1, 5, 2))
    else:
        blocks = x.reshape(batch, depth, side, side, height, width)
        blocks = permute_dims(blocks, (0, 1, 4, 2, 5, 3))
    return blocks.reshape(batch, depth, height * side, width * side)


def space_to_depth(x: Array, side: int, blocks_first: bool) -> Array:
    batch, channels, height, width = x.shape
    rows, columns = height // side, width // side
    blocks = x.reshape(batch, channels, rows, side, columns, side)
    order = (0, 3, 5, 1, 2, 4) if blocks_first else (0, 1, 3, 5, 2, 4)
    blocks = permute_dims(blocks, order)
    return blocks.reshape(batch, channels * side**2, rows, columns)

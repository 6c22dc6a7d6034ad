"""Trading the channels of NCHW tensors for square blocks of pixels.

With `blocks_first`, channels are ordered by place in the block and then by feature. Otherwise the
feature comes first, as in PyTorch's `pixel_shuffle`.
"""

from vkengine.ops import Array, permute_dims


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

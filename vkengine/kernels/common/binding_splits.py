"""Cuts work on tensors that are larger than one binding into pieces that fit."""

from collections.abc import Iterator, Sequence

from vkengine.core.integers import round_up
from vkengine.core.layout import Layout, Shape
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.runtime.memory.tensor import Tensor

_MOST_INDEXED = 2**31 - 2**20  # Shaders index with int, and round counts up to whole workgroups.
_ALIGNMENT_SLACK = 1024
_CUT_MULTIPLE = 16  # This keeps both halves as aligned as the whole, and strips in one piece.


def max_binding_bytes(builder: KernelBuilder) -> int:
    """The most memory that one tensor of a dispatch may span."""
    return min(builder.info.limits.binding_bytes - _ALIGNMENT_SLACK, _MOST_INDEXED)


def fits(builder: KernelBuilder, tensor: Tensor) -> bool:
    low, high = tensor.layout.extent()
    return (high - low) * tensor.dtype.itemsize <= max_binding_bytes(builder)


def fits_densely(builder: KernelBuilder, tensor: Tensor, pad_to: int = 1) -> bool:
    """Whether a dense copy would fit."""
    return fits(builder, tensor.view(Layout.dense(tensor.shape, None, pad_to)))


def axis_to_cut(builder: KernelBuilder, y: Tensor, x: Tensor) -> int | None:
    """Where to halve a result `y` that reads `x`, of which a dense copy may be bound instead.

    None if both fit, or if nothing would help; the runtime then says what is too large.
    """
    culprit = y
    if fits(builder, y):
        if fits(builder, x) or fits_densely(builder, x):
            return None
        culprit = x
    divisible = [axis for axis, size in enumerate(y.shape) if size > 1]
    return max(divisible, key=lambda a: abs(culprit.strides[a]) * culprit.shape[a], default=None)


def axis_splits(builder: KernelBuilder, tensor: Tensor, axis: int) -> list[tuple[int, int]]:
    """Ranges (start, count) of one axis, short enough that `split_to_fit` need not cut it."""
    length, step = tensor.shape[axis], abs(tensor.strides[axis]) * tensor.dtype.itemsize
    most = max_binding_bytes(builder) // 2 // max(step, 1)
    if length <= most or fits(builder, tensor):
        return [(0, length)]
    most = most // _CUT_MULTIPLE * _CUT_MULTIPLE or max(most, 1)
    return [(start, min(most, length - start)) for start in range(0, length, most)]


def split_to_fit(
    builder: KernelBuilder,
    tensors: Sequence[Tensor],
    cuts: Sequence[Sequence[int | None]] | None = None,
) -> Iterator[Sequence[Tensor]]:
    """The tensors, halved together until each fits one binding.

    Each of `cuts` is one way to halve the work: the axis it cuts in each tensor, or None where a
    tensor is needed whole. By default the tensors have one shape, and any axis may be cut. What no
    cut can shrink is yielded as it is, and the runtime then says that it is too large. Along each
    axis, a piece starts at an even index unless its length is 1.
    """
    oversized = next((i for i, tensor in enumerate(tensors) if not fits(builder, tensor)), None)
    if oversized is None:
        yield tensors
        return
    culprit = tensors[oversized]
    if cuts is None:
        cuts = [[axis] * len(tensors) for axis in range(culprit.ndim)]
    options = [
        (abs(culprit.strides[axis]) * (culprit.shape[axis] - 1), culprit.shape[axis], cut)
        for cut in cuts
        if (axis := cut[oversized]) is not None
    ]
    span, size, cut = max(options, key=lambda option: option[0], default=(0, 0, ()))
    if span == 0:
        yield tensors
        return
    middle = round_up(size // 2, next(m for m in (_CUT_MULTIPLE, 2, 1) if size > m))
    for start, count in ((0, middle), (middle, size - middle)):
        halves = [
            tensor if axis is None else tensor.slice(axis, start, count)
            for tensor, axis in zip(tensors, cut, strict=True)
        ]
        yield from split_to_fit(builder, halves, cuts)


def corner(piece: Tensor, whole: Tensor) -> Shape:
    """The index at which a piece starts in `whole`, which must be dense."""
    distance = piece.layout.offset - whole.layout.offset
    return tuple(distance // s % size for s, size in zip(whole.strides, whole.shape, strict=True))

"""Where the elements of a tensor lie in its memory.

A layout counts in elements, not bytes. Transposing, slicing, broadcasting and most reshaping make
a new layout over the same memory. Arguments are taken as valid: the front end checks them.
"""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple, TypeAlias

from vkengine.core.symbolic import hints

Shape: TypeAlias = tuple[int, ...]


class Layout(NamedTuple):
    shape: Shape
    strides: Shape
    offset: int = 0

    @staticmethod
    def dense(shape: Shape, order: Sequence[int] | None = None, pad_to: int = 1) -> "Layout":
        """A layout whose axes lie in memory in `order`, outermost first (default: C order).

        The innermost axis takes up a multiple of `pad_to` elements.
        """
        strides = [0] * len(shape)
        stride = 1
        for axis in reversed(range(len(shape)) if order is None else order):
            strides[axis] = stride
            stride *= shape[axis] or 1
            if pad_to > 1:
                stride += -stride % pad_to
        return Layout(shape, tuple(strides))

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def is_contiguous(self) -> bool:
        """Whether the elements follow each other in C order."""
        expected = 1
        for size, stride in zip(self.shape[::-1], self.strides[::-1], strict=True):
            if size != 1 and stride != expected:
                return 0 in self.shape
            expected *= size
        return True

    def extent(self) -> tuple[int, int]:
        """The lowest position that is addressed, and one past the highest."""
        low, high = self.offset, self.offset + 1
        # Inner axes seldom vary, so starting with them leaves fewer symbolic steps.
        for size, stride in zip(self.shape[::-1], self.strides[::-1], strict=True):
            if size > 1:
                if stride > 0:
                    high += (size - 1) * stride
                elif stride < 0:
                    low += (size - 1) * stride
            elif size == 0:
                return self.offset, self.offset
        return low, high

    def order(self) -> Shape:
        """The axes as they lie in memory, outermost first. Those that never step stay put."""
        stepping = [axis for axis, size in enumerate(self.shape) if size > 1 and self.strides[axis]]
        ranked = iter(sorted(stepping, key=lambda axis: -abs(self.strides[axis])))
        return tuple([next(ranked) if a in stepping else a for a in range(len(self.shape))])

    def permute(self, axes: Sequence[int]) -> "Layout":
        shape, strides, offset = self
        return Layout(tuple([shape[a] for a in axes]), tuple([strides[a] for a in axes]), offset)

    def slice(self, axis: int, start: int, count: int, step: int = 1) -> "Layout":
        """`count` elements along `axis`, from `start` onwards in steps of `step`."""
        shape, strides, offset = self
        return Layout(
            (*shape[:axis], count, *shape[axis + 1 :]),
            (*strides[:axis], strides[axis] * step, *strides[axis + 1 :]),
            offset + start * strides[axis] if count else offset,
        )

    def broadcast(self, shape: Shape) -> "Layout":
        if shape == self.shape:
            return self
        added = (0,) * (len(shape) - len(self.shape))
        kept = [0 if n == 1 else stride for n, stride in zip(self.shape, self.strides, strict=True)]
        return Layout(shape, (*added, *kept), self.offset)

    def reshape(self, shape: Shape) -> "Layout | None":
        """The same elements in C order under a new shape, or None if that takes a copy."""
        if self.is_contiguous:
            return Layout(shape, Layout.dense(shape).strides, self.offset)
        run_sizes, (run_strides,) = collapse(self.shape, [self.strides])
        strides = []
        remaining = stride = 1
        for size in reversed(shape):
            if remaining == 1 and size > 1:
                remaining, stride = run_sizes.pop(), run_strides.pop()
            if remaining % size:
                return None
            strides.append(stride)
            remaining //= size
            stride *= size
        return Layout(shape, tuple(reversed(strides)), self.offset)


def collapse(
    shape: Sequence[int], strides: Sequence[Sequence[int]], *, always: bool = True
) -> tuple[list[int], list[list[int]]]:
    """The same walk over several tensors of one shape, in as few axes as possible (at least one).

    Axes of size 1 are dropped, and neighbours merge where every tensor steps evenly across them.
    Unless `always`, symbolic axes that do not merge now need not merge at other sizes either.
    """
    sizes: list[int] = []
    steps: list[list[int]] = []
    for axis, size in enumerate(shape):
        if size == 1:
            continue
        step = [tensor[axis] for tensor in strides]
        across = [stride * size for stride in step]
        if steps and (always or hints(steps[-1]) == hints(across)) and steps[-1] == across:
            sizes[-1] *= size
            steps[-1] = step
        else:
            sizes.append(size)
            steps.append(step)
    if not sizes:
        return [1], [[1] for _ in strides]
    return sizes, [list(tensor) for tensor in zip(*steps, strict=True)]

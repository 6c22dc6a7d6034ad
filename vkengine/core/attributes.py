"""Plain values that configure an operation, from its importer down to its kernel."""

from enum import IntEnum
from typing import NamedTuple

from vkengine.core.layout import Shape


class Window(NamedTuple):
    """The sliding window of a convolution or a pool. Each field has a number per spatial axis."""

    kernel: Shape
    strides: Shape
    dilations: Shape
    pads_before: Shape
    pads_after: Shape

    @property
    def spans(self) -> Shape:
        """The distance from the first tap to just past the last."""
        return tuple((k - 1) * d + 1 for k, d in zip(self.kernel, self.dilations, strict=True))


class PoolMode(IntEnum):
    MAX = 0
    ARGMAX = 1
    MEAN = 2
    PADDED_MEAN = 3  # counts the padding among the elements
    ADAPTIVE_MEAN = 4  # spreads the windows evenly; the kernel only bounds their size
    NORM = 5


class Statistic(NamedTuple):
    """What is computed of each window."""

    mode: PoolMode
    power: float = 1.0  # of a norm
    divisor: int = 0  # of a mean, in place of the count
    column_major: bool = False  # how ARGMAX numbers the positions of a plane


class Border(IntEnum):
    """What an image holds beyond its edges; see `border.glsl`."""

    CONSTANT = 0
    REPLICATE = 1
    REFLECT = 2
    REFLECT101 = 3
    WRAP = 4

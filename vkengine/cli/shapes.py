"""Applies `--shape` to the inputs that a model declares."""

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from vkengine.core.errors import InputError

if TYPE_CHECKING:
    from vkengine.onnx.types import ValueInfo

GivenSizes: TypeAlias = tuple[int | None, ...]


class ShapeSlot(NamedTuple):
    """An input, with as much of its shape as is settled."""

    name: str
    dtype: np.dtype[Any]
    sizes: GivenSizes | None


def shape_text(shape: Iterable[int | str | None] | None) -> str:
    if shape is None:
        return "any"
    return f"[{', '.join('?' if size is None else str(size) for size in shape)}]"


def parse_sizes(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"(\d+([x,]\d+)*)?", text.lower().replace(" ", "")):
        raise InputError(f"{text!r} is not a list of sizes, such as 640x480 or 1,3,224,224.")
    return tuple(map(int, re.findall(r"\d+", text)))


def parse_shapes(
    options: Sequence[str], inputs: Sequence["ValueInfo"]
) -> dict[str, tuple[int, ...]]:
    """GivenSizes by the name of an input or of an axis."""
    names = [x.name for x in inputs]
    axes = {size for x in inputs for size in x.shape or () if isinstance(size, str)}
    shapes = {}
    for option in options:
        name, _, text = option.rpartition("=")
        if not name and len(names) == 1:
            name = names[0]
        if name not in names and name not in axes:
            raise InputError(
                f"--shape {option} must start with NAME=, for one of the inputs {names} "
                f"or of the axes {sorted(axes)}."
            )
        shapes[name] = parse_sizes(text)
        if name not in names and len(shapes[name]) != 1:
            raise InputError(f"--shape {option}: {name!r} is an axis, so it takes one size.")
    return shapes


def slot_of(
    info: "ValueInfo", shapes: dict[str, tuple[int, ...]], axes: dict[str, int]
) -> ShapeSlot:
    dtype = np.dtype(np.float32) if info.dtype is None else info.dtype
    if info.name in shapes or info.shape is None:
        return ShapeSlot(info.name, dtype, shapes.get(info.name))
    sizes = (axes.get(size) if isinstance(size, str) else size for size in info.shape)
    return ShapeSlot(info.name, dtype, tuple(sizes))


def axis_sizes(inputs: Sequence["ValueInfo"], shapes: dict[str, tuple[int, ...]]) -> dict[str, int]:
    """The size of each named axis that is given, by itself or in the shape of any input."""
    implied = {
        axis: size
        for x in inputs
        for axis, size in zip(x.shape or (), shapes.get(x.name, ()), strict=False)
        if isinstance(axis, str)
    }
    names = {x.name for x in inputs}
    return implied | {name: sizes[0] for name, sizes in shapes.items() if name not in names}

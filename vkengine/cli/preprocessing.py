"""Turns a picture into a model's input."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import vkengine as vke
from vkengine.cli.output import print_note
from vkengine.cli.pictures import Picture, read_picture
from vkengine.cli.shapes import GivenSizes, ShapeSlot, shape_text
from vkengine.core import dtypes

_CHANNELS = {1: "grey", 3: "RGB", 4: "RGBA"}
# A picture with more pixels is resized before it becomes floats, which take four times the memory.
_MOST_AS_FLOATS = 2**25


class ChannelOrder(StrEnum):
    AUTO = "auto"
    NCHW = "nchw"
    NHWC = "nhwc"


@dataclass(frozen=True)
class Preprocessing:
    """An input is `(pixel * scale - mean) / std`, where a pixel runs from 0 to 255."""

    layout: ChannelOrder = ChannelOrder.AUTO
    scale: float | None = None
    mean: tuple[float, ...] = (0,)
    std: tuple[float, ...] = (1,)
    bgr: bool = False

    def feed(
        self, path: Path, slot: ShapeSlot, device: vke.Device, picture: Picture | None = None
    ) -> NDArray[Any]:
        """The picture at the size that the input has. Says what it did, defaults included."""
        layout, (height, width, channels) = self.arrangement(slot)
        picture = picture or read_picture(path)
        picture = picture.as_brightness(f"{path} has no known range; save it as .npy")
        rows, columns, _ = picture.pixels.shape
        size = height or rows, width or columns
        steps = [f"{columns}x{rows}"]
        if size != (rows, columns):
            steps += [f"resized to {size[1]}x{size[0]} (bilinear)"]
        if rows * columns > _MOST_AS_FLOATS:
            picture = picture._replace(pixels=_resized(picture.pixels, size, device))
        pixels = _resized(picture.as_channels(channels), size, device)
        colours = _CHANNELS[channels]
        if self.bgr and channels > 1:
            pixels, colours = pixels[..., [2, 1, 0, 3][:channels]], colours.replace("RGB", "BGR")
        values, formula = self._normalized(pixels, slot)
        values = values.transpose(2, 0, 1) if layout is ChannelOrder.NCHW else values
        rank = 4 if slot.sizes is None else len(slot.sizes)
        values = {2: values[..., 0], 3: values, 4: values[None]}[rank]
        steps += [colours, formula, f"{layout.name} as {shape_text(values.shape)} {values.dtype}"]
        print_note(f"{slot.name}: {path.name}, {', '.join(steps)}")
        return values

    def to_pixels(self, values: vke.Array, input_channels: int) -> vke.Array:
        """The inverse of `feed`, as uint8 NCHW. Only channels like the input's had a mean taken."""
        channels, is_mask = values.shape[1], values.dtype.kind == "b"
        usual = 1 / 255 if dtypes.is_float(values.dtype) else 1
        scale = usual if self.scale is None else self.scale
        values = values.astype(vke.float32)
        if channels == input_channels and not is_mask:
            values = values * [[[x]] for x in self.std] + [[[x]] for x in self.mean]
        if self.bgr and channels > 1:
            values = values[:, [2, 1, 0, 3][:channels]]
        if vke.isnan(values).any():
            raise vke.InputError("the output holds NaN, which no picture can; save it as .npz.")
        return (values * 255 if is_mask else values / scale).round().clip(0, 255).astype(vke.uint8)

    def arrangement(
        self, slot: ShapeSlot
    ) -> tuple[ChannelOrder, tuple[int | None, int | None, int]]:
        """The layout, and the height, width and channels that the input has in it."""
        sizes: GivenSizes = (None,) * 4 if slot.sizes is None else slot.sizes
        if len(sizes) == 2:
            return ChannelOrder.NHWC, (sizes[0], sizes[1], 1)
        if len(sizes) in (3, 4):
            first, middle, last = sizes[-3:]
            readings = {
                ChannelOrder.NCHW: (middle, last, first),
                ChannelOrder.NHWC: (first, middle, last),
            }
            allowed = list(readings) if self.layout is ChannelOrder.AUTO else [self.layout]
            for layout in sorted(allowed, key=lambda layout: readings[layout][2] is None):
                height, width, channels = readings[layout]
                if channels is None or channels in _CHANNELS:
                    return layout, (height, width, channels or 3)
        raise vke.InputError(
            f"input {slot.name!r} has shape {shape_text(sizes)}, which with layout {self.layout} "
            "is not that of a picture with 1, 3 or 4 channels."
        )

    def _normalized(self, pixels: NDArray[Any], slot: ShapeSlot) -> tuple[NDArray[Any], str]:
        channels, dtype = pixels.shape[2], slot.dtype
        if not {len(self.mean), len(self.std)} <= {1, channels} or 0 in self.std:
            raise vke.InputError(
                f"--mean and --std take one number, or one for each of the {channels} channels, "
                "and --std cannot be 0."
            )
        usual = 1 / 255 if dtypes.is_float(dtype) else 1
        scale = usual if self.scale is None else self.scale
        values = (pixels * scale - self.mean) / self.std
        mean, std = (",".join(f"{x:g}" for x in numbers) for numbers in (self.mean, self.std))
        factor = "1/255" if scale == 1 / 255 else f"{scale:g}"
        return _fitted(values, slot), f"scale {factor}, mean {mean}, std {std}"


def _resized(pixels: NDArray[Any], size: tuple[int, int], device: vke.Device) -> NDArray[Any]:
    if size == pixels.shape[:2]:
        return pixels
    return vke.image.resize(vke.asarray(pixels, device=device), size, antialias=True).numpy()


def _fitted(values: NDArray[Any], slot: ShapeSlot) -> NDArray[Any]:
    """In the input's dtype. An integer may be one step over, as 255 - 127.5 is for int8."""
    if slot.dtype.kind == "b":
        return values.astype(slot.dtype)
    is_float = dtypes.is_float(slot.dtype)
    limits = dtypes.float_limits(slot.dtype) if is_float else np.iinfo(slot.dtype)
    lowest, highest = float(limits.min), float(limits.max)
    values = values if is_float else np.rint(values)
    if values.size and not lowest - 1 <= values.min() <= values.max() <= highest + 1:
        raise vke.InputError(
            f"input {slot.name!r} is {slot.dtype}, and the picture's values, {values.min():g} to "
            f"{values.max():g}, do not fit that; change --scale, --mean or --std."
        )
    return values.clip(lowest, highest).astype(slot.dtype)

"""Gathers a model's inputs from files, and makes up those that a measurement still lacks."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

import vkengine as vke
from vkengine.cli.decoders import step_feeds
from vkengine.cli.files import ARRAY_SUFFIXES, read_arrays
from vkengine.cli.output import print_note
from vkengine.cli.preprocessing import Preprocessing
from vkengine.cli.shapes import ShapeSlot, axis_sizes, parse_shapes, shape_text, slot_of
from vkengine.core import dtypes

Feeds: TypeAlias = dict[str, NDArray[Any]]

# A likely length of text, and a side of a picture that networks can halve many times.
_USUAL_SIZE = 128


def read_feeds(
    session: "vke.Session",
    options: Sequence[str] | None,
    shape_options: Sequence[str] | None,
    preprocessing: Preprocessing | None = None,
) -> Feeds:
    """The inputs that `--input` gives."""
    shapes = parse_shapes(shape_options or (), session.inputs)
    axes = axis_sizes(session.inputs, shapes)
    slots = {x.name: slot_of(x, shapes, axes) for x in session.inputs}
    feeds: Feeds = {}
    for option in options or ():
        name, path = split_option(option, list(slots))
        if path.suffix.lower() in ARRAY_SUFFIXES:
            found = _by_input(read_arrays(path), name, path, list(slots))
        else:
            slot = slots[name or only_input(path, list(slots))]
            found = {slot.name: (preprocessing or Preprocessing()).feed(path, slot, session.device)}
        if repeated := sorted(found.keys() & feeds.keys()):
            raise vke.InputError(f"input {repeated[0]!r} is given twice.")
        feeds |= {key: _converted(array, slots[key]) for key, array in found.items()}
    return feeds


def sample_feeds(
    session: "vke.Session",
    model: str,
    options: Sequence[str] | None,
    shape_options: Sequence[str] | None,
) -> Feeds:
    """The inputs that `--input` gives, and made-up ones for the rest."""
    feeds = read_feeds(session, options, shape_options)
    shapes = parse_shapes(shape_options or (), session.inputs)
    given = shapes | {name: x.shape for name, x in feeds.items()}
    axes = axis_sizes(session.inputs, given)
    if len(feeds) < len(session.inputs):
        feeds = step_feeds(model, session.inputs, given, axes) | feeds
    rng = np.random.default_rng(0)
    for info in session.inputs:
        if info.name not in feeds and not info.optional:
            feeds[info.name] = _made_up(slot_of(info, shapes, axes), rng)
    return feeds


def input_files(session: "vke.Session", options: Sequence[str] | None) -> list[Path]:
    """The files that `--input` names."""
    return [split_option(option, [x.name for x in session.inputs])[1] for option in options or ()]


def split_option(option: str, names: list[str]) -> tuple[str | None, Path]:
    """Both a name and a path may contain "="."""
    for name in sorted(names, key=len, reverse=True):
        if option.startswith(f"{name}="):
            return name, Path(option[len(name) + 1 :]).expanduser()
    if "=" in option and not Path(option).exists():
        name = option.partition("=")[0]
        raise vke.InputError(f"there is no input {name!r}. The model takes {names}.")
    return None, Path(option)


def only_input(path: Path, names: list[str]) -> str:
    if len(names) != 1:
        raise vke.InputError(f"say which of the inputs {names} this is: -i NAME={path}")
    return names[0]


def _by_input(
    content: NDArray[Any] | Feeds, name: str | None, path: Path, names: list[str]
) -> Feeds:
    if not isinstance(content, dict):
        return {name or only_input(path, names): content}
    wanted = [name] if name else names
    if matching := {key: content[key] for key in wanted if key in content}:
        return matching
    if len(content) == len(wanted) == 1:
        return dict(zip(wanted, content.values(), strict=True))
    raise vke.InputError(f"{path} holds {list(content)}, but none of {wanted}.")


def _converted(array: NDArray[Any], slot: ShapeSlot) -> NDArray[Any]:
    """In the input's dtype, if that at most rounds floats: NumPy saves float64 by default."""
    if array.dtype == slot.dtype or dtypes.like_numpy(array.dtype).kind not in "biuf":
        return array
    with np.errstate(all="ignore"):
        converted = array.astype(slot.dtype)
        if dtypes.is_float(array.dtype) and dtypes.is_float(slot.dtype):
            is_lost = np.isinf(converted) & np.isfinite(array)
        else:  # Comparing across types may itself round, so the way back is checked too.
            is_lost = (converted != array) | (converted.astype(array.dtype) != array)
    if is_lost.any():
        raise vke.InputError(
            f"input {slot.name!r} is {slot.dtype}, and values such as {array[is_lost][0]} "
            "do not fit that."
        )
    vanished = np.count_nonzero(array) - np.count_nonzero(converted)
    detail = f"; tiny values that became 0: {vanished}" if vanished else ""
    print_note(f"{slot.name}: converted from {array.dtype} to {slot.dtype}{detail}")
    return converted


def _made_up(slot: ShapeSlot, rng: np.random.Generator) -> NDArray[Any]:
    if slot.sizes is None:
        raise vke.InputError(f"input {slot.name!r} has no shape; give --shape {slot.name}=SIZES.")
    usual = [1, *[_USUAL_SIZE] * len(slot.sizes)]
    shape = [usual[axis] if size is None else size for axis, size in enumerate(slot.sizes)]
    # One is valid as a token, a mask, a length and a divisor alike.
    is_data = dtypes.is_float(slot.dtype) or slot.dtype == np.uint8
    print_note(
        f"{slot.name}: {'random' if is_data else 'all-ones'} {slot.dtype} {shape_text(shape)}"
    )
    try:
        values = rng.random(shape, np.float32) if is_data else np.ones(shape, slot.dtype)
    except ValueError as error:
        raise vke.InputError(f"input {slot.name!r}: {error}") from None
    return np.asarray(values * 256 if slot.dtype == np.uint8 else values).astype(slot.dtype)

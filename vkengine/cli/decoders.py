"""Lets the commands for any model cope with a decoder, whose many inputs must fit each other."""

import re
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from vkengine.cli.output import print_note

if TYPE_CHECKING:
    from vkengine.core.layout import Shape
    from vkengine.onnx.types import ValueInfo

_USUAL_LENGTH = 128
_LAYER = re.compile(r"\d+")


def step_feeds(
    model: str,
    declared: Sequence["ValueInfo"],
    shapes: Mapping[str, "Shape"],
    axes: Mapping[str, int],
) -> dict[str, NDArray[Any]]:
    """Inputs for one step of a decoder with a cache, or none for any other model.

    Sizes come from `shapes` and `axes` where those have them; else one token follows 128.
    """
    from vkengine.generation import inputs
    from vkengine.generation.config import Config
    from vkengine.generation.folders import Folder

    by_name, cached = {x.name: x for x in declared}, inputs.cache_inputs(declared)
    growing = [x for x in cached if not x.is_cross and x.length_axis is not None]
    tokens = [by_name[name] for name in (*inputs.TOKENS, inputs.EMBEDDINGS) if name in by_name]
    if not growing or not tokens:
        return {}
    folder = Folder(model)
    config = Config(folder, (folder.chosen or "").rpartition("/")[0])

    def size(places: Sequence[tuple["ValueInfo", int | None]], usual: int) -> int:
        for info, axis in places:
            sizes = shapes.get(info.name, info.shape) or ()
            given = sizes[axis] if axis is not None and axis < len(sizes) else None
            if (found := axes.get(given) if isinstance(given, str) else given) is not None:
                return found
        return usual

    masks = [(by_name[name], 1) for name in inputs.MASKS if name in by_name]
    batch, count = size([(tokens[0], 0)], 1), size([(tokens[0], 1)], 1)
    total = size(masks, min(_USUAL_LENGTH + count, config.context or _USUAL_LENGTH + count))
    past = size([(x.info, x.length_axis) for x in growing], max(total - count, 0))
    encoder = [
        (by_name[name], 1) for name in (inputs.ENCODED, inputs.ENCODER_MASK) if name in by_name
    ]
    source = size(
        [*encoder, *((x.info, x.length_axis) for x in cached if x.is_cross)], _USUAL_LENGTH
    )

    rng, positions = np.random.default_rng(0), np.arange(past, past + count)
    feeds: dict[str, Any] = {
        **dict.fromkeys(inputs.TOKENS, np.ones((batch, count))),
        **dict.fromkeys(inputs.MASKS, np.ones((batch, past + count))),
        inputs.ENCODER_MASK: np.ones((batch, source)),
        inputs.TOKEN_TYPES: np.zeros((batch, count)),
        inputs.BRANCH: np.array([past > 0]),
    }
    for name in by_name.keys() & inputs.POSITIONS:
        outer = [x if isinstance(x, int) else batch for x in (by_name[name].shape or (batch, 0))]
        feeds[name] = np.broadcast_to(positions, (*outer[:-1], count))
    for name, length in (inputs.ENCODED, source), (inputs.EMBEDDINGS, count):
        if name in by_name and (width := size([(by_name[name], 2)], 0)):
            feeds[name] = rng.random((batch, length, width), np.float32)
    for x in cached:
        shape = shapes.get(x.info.name) or x.shape(
            source if x.is_cross else past,
            size([(x.info, 1)], 0) or config.cached_heads,
            size([(x.info, 3)], 0) or config.head_size,
            batch,
        )
        feeds[x.info.name] = rng.random(shape, np.float32)
    print_note(f"A decoder's step, with a random cache. Tokens: {past} cached, {count} new.")
    return {name: x.astype(by_name[name].dtype) for name, x in feeds.items() if name in by_name}


def by_layer(rows: Mapping[str, Hashable]) -> dict[str, list[str]]:
    """Groups the cache's names that differ only in their layer, and whose rows are equal.

    A group's title is like "present.{0..29}.key". Any other name is a group of its own.
    """
    from vkengine.generation.inputs import cache_key

    groups: dict[Hashable, list[str]] = defaultdict(list)
    for name, row in rows.items():
        groups[(*_LAYER.split(name, 1), row) if cache_key(name) else name].append(name)
    return {_title(names): names for names in groups.values()}


def _title(names: list[str]) -> str:
    if len(names) == 1:
        return names[0]
    layers = [int(_LAYER.findall(name)[0]) for name in names]
    is_range = layers == list(range(layers[0], layers[0] + len(layers)))
    listed = f"{layers[0]}..{layers[-1]}" if is_range else ",".join(map(str, layers))
    return _LAYER.sub(f"{{{listed}}}", names[0], 1)

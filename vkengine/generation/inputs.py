"""Recognises a decoder's inputs by the names that exporters give them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from vkengine.core.errors import UnsupportedError
from vkengine.core.layout import Shape
from vkengine.onnx.types import ValueInfo

TOKENS = ("input_ids", "decoder_input_ids")
EMBEDDINGS = "inputs_embeds"
MASKS = ("attention_mask", "decoder_attention_mask")
POSITIONS = ("position_ids", "decoder_position_ids", "cache_position")
TOKEN_TYPES = "token_type_ids"
BRANCH = "use_cache_branch"
LOGITS_KEPT = ("num_logits_to_keep", "logits_to_keep")
ENCODED = "encoder_hidden_states"
ENCODER_MASK = "encoder_attention_mask"

_CACHE = re.compile(r"(?:past|present)(?:_key_values)?[._](.*\d.*)")
_CROSS = re.compile("encoder|cross")
_LENGTH = re.compile("seq|past|len|total", re.IGNORECASE)


def cache_key(name: str) -> str | None:
    """What a cache input and its output have in common: "0.key" of "past_key_values.0.key"."""
    parts = _CACHE.fullmatch(name)
    return parts[1] if parts else None


class CacheInput(NamedTuple):
    """An input that takes what an earlier step returned."""

    info: ValueInfo
    key: str

    @property
    def is_cross(self) -> bool:
        """Whether it holds the encoder's keys or values, which stay the same at every step."""
        return _CROSS.search(self.key) is not None

    @property
    def length_axis(self) -> int | None:
        """The axis that grows with each token. The state of a recurrent layer has none."""
        sizes = dict(enumerate(self.info.shape or ()))
        free = [axis for axis, size in sizes.items() if axis and not isinstance(size, int)]
        named = [axis for axis in free if _LENGTH.search(str(sizes[axis]))]
        if named or len(free) < 2:
            return next(iter(named or free), None)
        return len(sizes) - 2

    def shape(
        self, length: int, heads: int | None = None, head_size: int | None = None, batch: int = 1
    ) -> Shape:
        """Its shape after `length` tokens. The sizes of heads count where the file omits them."""
        declared, sizes = self.info.shape or (None,), []
        for axis, size in enumerate(declared):
            if isinstance(size, int):
                sizes.append(size)
            elif axis == self.length_axis:
                sizes.append(length)
            elif axis == 0 and self.info.shape and "head" not in str(size):
                sizes.append(batch)
            elif self.info.shape and (known := heads if axis < len(declared) - 2 else head_size):
                sizes.append(known * batch if axis == 0 else known)
            else:
                raise UnsupportedError(
                    f"neither the model nor its configuration gives the size of axis {axis} "
                    f"of input {self.info.name!r:.200}."
                )
        return tuple(sizes)


def cache_inputs(inputs: Sequence[ValueInfo]) -> list[CacheInput]:
    return [CacheInput(x, key) for x in inputs if (key := cache_key(x.name)) is not None]

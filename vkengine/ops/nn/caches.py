"""Caches of keys and values that do more than grow. They are (batch, heads, positions, depth)."""

from typing import NamedTuple

from vkengine.array.tracing import current_label
from vkengine.core import dtypes
from vkengine.core.errors import InputError
from vkengine.ops import Array, arange, asarray, broadcast_to, concat, maximum, minimum
from vkengine.ops.gathers import gather_corner
from vkengine.ops.nn.attention import positions


class SlidingWindow(NamedTuple):
    """A cache of fixed capacity, which begins with the oldest position that it still holds.

    When it is full, all positions before the next token's window leave at once.
    """

    capacity: int
    window: int

    def evicted(self, tokens: Array) -> Array:
        """How many positions have left, after so many tokens."""
        at_once = self.capacity - self.window + 1
        return maximum(tokens - self.window, 0) // at_once * at_once

    def moved(self, cache: Array, leaving: Array) -> Array:
        """A cache of this capacity, from a longer one, without each sequence's first positions."""
        batch, heads, length, depth = cache.shape
        kept = minimum(positions(self.capacity, leaving), length - 1)[:, None, :, None]
        indices = broadcast_to(kept, (batch, heads, self.capacity, depth))
        return gather_corner(cache, indices, 2, None)


def from_beams(cache: Array, beams: Array, new: int) -> Array:
    """Each sequence's own history, in a beam search that leaves entries where they were written.

    `beams` is (searches, width, positions), and says which beam of its search holds each entry. The
    last `new` entries are the sequence's own.
    """
    batch, heads, length, depth = cache.shape
    searches, width, known = beams.shape
    if searches * width != batch or known < (old := length - new):
        raise InputError(f"beams of shape {beams.shape} do not fit a cache of {cache.shape}.")
    own = broadcast_to(arange(width, dtype=dtypes.INT32)[:, None], (searches, width, new))
    holders = concat([asarray(beams[..., :old], dtypes.INT32), own], 2)[:, :, None, :, None]
    by_search = cache.reshape(searches, width, heads, length, depth)
    found = gather_corner(by_search, broadcast_to(holders, by_search.shape), 1, current_label())
    return found.reshape(cache.shape)

"""The decoding loop. It keeps one step ahead of the host, so the GPU never waits for Python."""

from collections.abc import Callable, Container, Generator, Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from vkengine import ops
from vkengine.array.array import Array
from vkengine.array.readback import raise_only_if_read, read_later
from vkengine.core import dtypes
from vkengine.core.errors import HalfRangeError, ModelError
from vkengine.generation.decoder import Cache, Decoder, Rule, RuleState

# The step that is already queued reads this too, and in ONNX it is a valid index.
_NO_TOKEN = -1


class Choice(NamedTuple):
    """A chosen token, with the cache of all before it and the rule's state after it."""

    token: int
    cache: Cache
    state: RuleState


class _Queued(NamedTuple):
    token: Array
    read: Callable[[], NDArray[Any]]
    cache: Cache
    state: RuleState


def checked_token(token: Array, best_score: Array) -> Array:
    """What a rule returns. Scores that are not numbers then raise an error, and choose nothing."""
    return ops.where(ops.isfinite(best_score), token, _NO_TOKEN).astype(dtypes.INT64).reshape(1, 1)


def decode(
    decoder: Decoder,
    cache: Cache,
    ids: Sequence[int],
    rule: Rule,
    state: RuleState,
    count: int,
    stops: Container[int] = (),
) -> Generator[Choice, None, None]:
    """Feed `ids` after what the cache holds, and choose `count` tokens, or up to a stop token."""
    pieces: Sequence[Any] = decoder.pieces(cache, ids)
    ahead = None
    while count > 0:
        try:
            current = ahead or _queue(decoder, pieces, cache, rule, state)
            if count > 1:
                ahead = _queue(decoder, [current.token], current.cache, rule, current.state)
            token = int(current.read().item())
        except HalfRangeError:
            # Each such error moves more tensors to float32, so repeating the step comes to an end.
            ahead = None
            continue
        if token == _NO_TOKEN:
            raise ModelError(
                f"the model's scores after {current.cache.length} tokens are NaN or infinite."
            )
        pieces, cache, state = [current.token], current.cache, current.state
        yield Choice(token, cache, state)
        count = 0 if token in stops else count - 1


def _queue(
    decoder: Decoder, pieces: Sequence[Any], cache: Cache, rule: Rule, state: RuleState
) -> _Queued:
    length = cache.length + sum(piece.shape[1] for piece in pieces)
    for piece in pieces:
        if cache.length and len(pieces) > 1:
            cache = decoder.with_room(cache, length)
        token, cache, following = decoder.step(piece, cache, rule, state)
        raise_only_if_read(token)
    return _Queued(token, read_later(token), cache, following)

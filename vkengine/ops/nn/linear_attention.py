"""Attention whose memory is one matrix for each head, as in gated DeltaNet."""

from vkengine.array.dispatch import apply
from vkengine.array.tracing import full_precision
from vkengine.compiler.primitives.linear_attention import LinearAttention
from vkengine.core.errors import InputError
from vkengine.ops import Array, asarray, moveaxis
from vkengine.ops.nn.sliding import check_float


def linear_attention(
    query: Array,
    key: Array,
    value: Array,
    past: Array | None,
    decay: Array | None,
    rate: Array | None,
    scale: float,
    history: bool = False,
) -> tuple[Array, ...]:
    """The outputs as (batch, time, heads * depth), the last state, and with `history` all states.

    A state is (batch, heads, key depth, value depth), with the heads of the values. The other
    inputs are (batch, time, heads, depth). Keys may have fewer heads, and queries fewer or more.
    At each step the state is multiplied by `exp(decay)`, which is one number for a head or one for
    each of its rows. It then gains the outer product of the key and the value. With a `rate`, this
    is the delta rule: it gains that share of what it does not yet recall of the value.
    """
    given = {"past": past, "decays": decay, "rates": rate}
    optional = {name: x for name, x in given.items() if x is not None}
    for x in (query, key, value, *optional.values()):
        check_float(x, "linear attention")
    (batch, length, heads, depth), (query_heads, key_depth) = value.shape, query.shape[2:]
    steps, most_heads = (batch, length), max(heads, query_heads)
    state_shape = (batch, heads, key_depth, depth)
    if not (
        query.shape[:2] == key.shape[:2] == steps
        and key.shape[3] == key_depth
        and min(heads, query_heads, key.shape[2], key_depth) > 0
        and most_heads % min(heads, query_heads) == heads % key.shape[2] == 0
    ):
        raise InputError(
            f"queries {query.shape}, keys {key.shape} and values {value.shape} do not fit together."
        )
    _check_shape("the state", past, state_shape)
    _check_shape("the decay", decay, (*steps, heads, 1), (*steps, heads, key_depth))
    _check_shape("the rate", rate, (*steps, heads, 1), (*steps, 1, 1))

    dtype = (query if past is None else past).dtype
    if past is not None:
        optional["past"] = moveaxis(past, 2, 0)
    readers = most_heads // heads
    end = key_depth + length * readers
    with full_precision():
        primitive = LinearAttention(tuple(optional), scale, history)
        rows = apply(primitive, query, key, value, *optional.values())
        states = [moveaxis(rows[:key_depth], 0, 2)]
        if history:
            by_step = rows[end:].reshape(length, key_depth, batch, heads, depth)
            states.append(moveaxis(by_step, (0, 1), (1, 3)))
        states = [asarray(x, dtype) for x in states]
    by_reader = rows[key_depth:end].reshape(length, readers, batch, heads, depth)
    y = moveaxis(by_reader, (0, 1), (1, 3)).reshape(*steps, most_heads * depth)
    return asarray(y, query.dtype), *states


def _check_shape(name: str, x: Array | None, *allowed: tuple[int, ...]) -> None:
    if x is not None and x.shape not in allowed:
        raise InputError(f"{name} has shape {x.shape}, not {' or '.join(map(str, allowed))}.")

"""One step of decoding as one compiled function: masks, positions, the model and the choice."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vkengine.array.array import Array
from vkengine.array.compiled import Compiled
from vkengine.array.dispatch import with_room
from vkengine.core import dtypes
from vkengine.core.errors import ModelError
from vkengine.generation import inputs
from vkengine.generation.config import Config
from vkengine.generation.folders import Folder
from vkengine.generation.layouts import ModelFiles
from vkengine.generation.networks import LOGITS, Network
from vkengine.onnx.tracing.values import HostTensor, OnnxTensor
from vkengine.ops import arange, broadcast_to, ones, zeros
from vkengine.ops.manipulation import slice_axis
from vkengine.runtime.engine import Device

# Attention scores take this many rows, times the length of the context, for each head.
_PIECE = 512
# What does not fit in the first piece of a decoder with two forms goes token by token.
_ONLY_PIECE = 2048
_MOST_AXES = 5  # of a cache


RuleState: TypeAlias = tuple[Any, ...]  # of Arrays, or before the first step of NumPy arrays


class Rule(Hashable, Protocol):
    """Chooses the next token. It is traced into the step, once for each distinct rule."""

    def __call__(self, logits: Array, *state: Array) -> tuple[Array, RuleState]:
        """From a float32 vector and the rule's arrays, the token as (1, 1) and the next arrays."""


class Cache(NamedTuple):
    """All that a decoder has kept of `length` tokens. A step makes a new one and leaves this."""

    length: int
    # What each step replaces, and by cache key or input name, what stays as the encoder left it.
    growing: tuple[Array, ...]
    fixed: dict[str, Array]


class _StepKey(NamedTuple):
    """What tells the traces of a step apart, and how to read its list of arrays."""

    rule: Rule
    growing: int
    fixed: tuple[str, ...]


class Decoder:
    """`first` runs on an empty cache, and `later` on any other. They may be the same network."""

    def __init__(
        self,
        first: Network,
        later: Network,
        embedding: Network | None,
        config: Config,
        precision: str,
        device: Device,
    ) -> None:
        self._first, self._later, self._embedding = first, later, embedding
        self._cached = {x.key: x for x in inputs.cache_inputs(list(later.inputs.values()))}
        self._growing = [key for key, x in self._cached.items() if not x.is_cross]
        self._empty = {
            x.info.name: HostTensor(
                np.zeros(x.shape(0, config.cached_heads, config.head_size), x.info.dtype)
            )
            for x in inputs.cache_inputs(list(first.inputs.values()))
        }
        self._check()
        # Exporters trace a decoder's second form on one token, which can leave out its causal mask.
        self.takes_pieces = first is later and inputs.BRANCH not in later.inputs
        has_cross = any(x.is_cross for x in self._cached.values())
        self.needs_encoder = has_cross or inputs.ENCODED in first.inputs
        size = (first.outputs[LOGITS].shape or (None,))[-1]
        self.vocabulary = size if isinstance(size, int) else config.number("vocab_size")
        # The tokens' batch, and all of the cache but its length. Each symbol costs every step time.
        lengths = [self._cached[key].length_axis for key in self._growing]
        self._fixed_axes = [{0}, *(set(range(_MOST_AXES)) - {axis} for axis in lengths)]
        # A bound method would make a cycle, which keeps the weights until a collection.
        self._compiled = Compiled(Decoder._trace, precision, device, repeats_queued=False)

    def pieces(self, cache: Cache, ids: Sequence[int]) -> list[NDArray[Any]]:
        """Tokens that are to follow those in the cache, as the feeds of successive steps."""
        if self.takes_pieces:
            cuts = range(_PIECE, len(ids), _PIECE)
        else:
            cuts = range(1 if cache.length else _ONLY_PIECE, len(ids))
        return np.split(np.array([ids], np.int64), cuts, axis=1)

    def step(
        self, tokens: Array | NDArray[Any], cache: Cache, rule: Rule, state: RuleState
    ) -> tuple[Array, Cache, RuleState]:
        """Queue a step, without waiting: the chosen token, the longer cache, the rule's state."""
        # One flat list, since taking a tree apart would show in the time of a step.
        arrays = [tokens, *cache.growing, *cache.fixed.values(), *state]
        key = _StepKey(rule, len(cache.growing), tuple(cache.fixed))
        token, growing, fixed, state = self._compiled.run_body(
            key,
            partial(self._trace, key),
            arrays,
            numbers=[cache.length],
            fixed_axes=self._fixed_axes if cache.length else self._fixed_axes[:1],
        )
        if not cache.length:
            fixed |= {k: x for k, x in cache.fixed.items() if self._is_read_later(k)}
        return token, Cache(cache.length + tokens.shape[1], growing, fixed or cache.fixed), state

    def with_room(self, cache: Cache, length: int) -> Cache:
        """The cache with room for `length` tokens, as growing in stages fragments memory."""
        axes = [self._cached[key].length_axis for key in self._growing]
        growing = [
            x if axis is None or x.shape[axis] != cache.length else with_room(x, axis, length)
            for x, axis in zip(cache.growing, axes, strict=True)
        ]
        return cache._replace(growing=tuple(growing))

    def shortened(self, cache: Cache, length: int) -> Cache | None:
        """The cache of the first `length` tokens. None if some layer has not kept them apart."""
        if length == cache.length:
            return cache
        growing = []
        for key, x in zip(self._growing, cache.growing, strict=True):
            axis = self._cached[key].length_axis
            if axis is None or x.shape[axis] != cache.length:
                return None
            growing.append(slice_axis(x, axis, 0, length))
        return Cache(length, tuple(growing), cache.fixed)

    def _is_read_later(self, key: str) -> bool:
        return key in self._cached or key in self._later.inputs

    def _check(self) -> None:
        known = {
            *inputs.TOKENS, *inputs.MASKS, *inputs.POSITIONS, *inputs.LOGITS_KEPT,
            inputs.TOKEN_TYPES, inputs.BRANCH, inputs.ENCODED, inputs.ENCODER_MASK,
            *(x.info.name for x in self._cached.values()),
        }  # fmt: skip
        if self._embedding is not None:
            self._embedding.require_inputs_among(set(inputs.TOKENS))
            known.add(inputs.EMBEDDINGS)
        for network in (self._first, self._later):
            if LOGITS not in network.outputs:
                raise ModelError(
                    f"{network.name} is not a decoder: it has no output {LOGITS!r}, "
                    f"only {list(network.outputs)!r:.300}."
                )
            network.require_inputs_among(known)
            if missing := [key for key in self._growing if key not in _presents(network)]:
                name = self._cached[missing[0]].info.name
                raise ModelError(f"{network.name} has no output that continues {name!r:.200}.")
        if not self._growing:
            raise ModelError(
                f"{self._later.name} keeps no cache of keys and values. Export it with a task "
                "that ends in -with-past, such as text-generation-with-past."
            )

    def _trace(
        self, step: _StepKey, arrays: list[Array], past: int
    ) -> tuple[Array, tuple[Array, ...], dict[str, Array], RuleState]:
        rest = iter(arrays)
        tokens = next(rest)
        growing = {key: next(rest) for key in self._growing[: step.growing]}
        fixed = {key: next(rest) for key in step.fixed}
        network = self._later if growing else self._first
        offered = self._empty | self._bookkeeping(network, tokens, past if growing else 0)
        offered[inputs.BRANCH] = _constant(network, inputs.BRANCH, bool(growing))
        for key, x in (growing | fixed).items():
            offered[self._cached[key].info.name if key in self._cached else key] = x
        presents = _presents(network)
        cross = [key for key in self._cached if key not in self._growing and key not in fixed]
        if missing := [key for key in cross if key not in presents]:
            raise ModelError(f"nothing produces {self._cached[missing[0]].info.name!r:.200}.")
        keys = [*self._growing, *cross]
        logits, *results = network(offered, [LOGITS, *(presents[key] for key in keys)])
        last = logits[(-1,) * (logits.ndim - 1)].astype(dtypes.FLOAT32, copy=False)
        token, state = step.rule(last, *rest)
        kept = dict(zip(keys, results, strict=True))
        return token, tuple(map(kept.pop, self._growing)), kept, state

    def _bookkeeping(self, network: Network, tokens: Array, past: int) -> dict[str, OnnxTensor]:
        """The inputs that follow from the tokens and their place in the sequence."""
        count = tokens.shape[1]
        offered: dict[str, OnnxTensor] = dict.fromkeys(inputs.TOKENS, tokens)
        if self._embedding is not None:
            table = self._embedding
            (offered[inputs.EMBEDDINGS],) = table(offered, list(table.outputs)[:1])
        offered |= dict.fromkeys(inputs.MASKS, ones((1, past + count), dtypes.INT64))
        offered[inputs.TOKEN_TYPES] = zeros((1, count), dtypes.INT64)
        offered |= {name: _constant(network, name, 1) for name in inputs.LOGITS_KEPT}
        for name in network.inputs.keys() & inputs.POSITIONS:
            # Models with several rotary axes take a row of positions for each.
            outer = (network.inputs[name].shape or (1, 1))[:-1]
            shape = [size if isinstance(size, int) else 1 for size in outer]
            offered[name] = broadcast_to(arange(count, dtype=dtypes.INT64) + past, (*shape, count))
        return offered


def open_decoder(
    folder: Folder, layout: ModelFiles, config: Config, precision: str, device: Device
) -> Decoder:
    first = Network(folder.path(layout.decoder))
    later = Network(folder.path(layout.with_past)) if layout.with_past else first
    table = layout.embedding if inputs.EMBEDDINGS in first.inputs else None
    embedding = Network(folder.path(table)) if table else None
    decoder = Decoder(first, later, embedding, config, precision, device)
    if decoder.needs_encoder and layout.encoder is None:
        raise ModelError(f"{layout.decoder} needs an encoder, which {folder.source!r} lacks.")
    return decoder


def _presents(network: Network) -> dict[str, str]:
    return {key: name for name in network.outputs if (key := inputs.cache_key(name))}


def _constant(network: Network, name: str, value: int) -> HostTensor:
    """One number, known while tracing, with the dtype and the axes of the input that takes it."""
    info = network.inputs.get(name)
    dtype, shape = (info.dtype, info.shape or ()) if info else (None, ())
    return HostTensor(np.full((1,) * len(shape), value, dtype))

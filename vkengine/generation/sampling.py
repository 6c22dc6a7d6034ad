"""Rules that choose a token from a language model's scores, on the GPU."""

import math
import secrets
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np

from vkengine import ops
from vkengine.array import dispatch
from vkengine.array.array import Array
from vkengine.compiler.primitives.sequences import Random
from vkengine.core import dtypes
from vkengine.core.errors import InputError
from vkengine.generation.decoder import Rule, RuleState
from vkengine.generation.loop import checked_token

# The inverse of any lower temperature could overflow float32. The choice is greedy long before.
_LOWEST_TEMPERATURE = 1e-20


@dataclass(frozen=True)
class Greedy:
    """The best token, other than the banned ones."""

    banned: tuple[int, ...] = ()

    def __call__(self, logits: Array, *state: Array) -> tuple[Array, RuleState]:
        logits = without(logits, self.banned)
        return checked_token(logits.argmax(), logits.max()), ()


@dataclass(frozen=True)
class Sampled:
    """A token drawn by its probability. Top-k applies before top-p, as in transformers.

    Its state is the settings, and the seed with the number of draws so far. As data, new ones need
    no new trace.
    """

    banned: tuple[int, ...] = ()

    def __call__(self, logits: Array, *state: Array) -> tuple[Array, RuleState]:
        settings, key = state
        temperature, top_k, top_p = (settings[i] for i in range(3))
        uniform = dispatch.apply(Random(1, dtypes.FLOAT32), key)
        size = logits.shape[0]
        ranked, order = ops.top_k(without(logits, self.banned), size)
        ranks = ops.arange(size, dtype=dtypes.FLOAT32)
        weights = ops.where(ranks < top_k, ops.exp((ranked - ranked[0]) / temperature), 0.0)
        totals = ops.cumulative_sum(weights)
        kept = (weights > 0) & ((totals - weights < top_p * totals[-1]) | (ranks == 0))
        mass = ops.where(kept, totals, 0.0)
        # If rounding leaves no total above the target, argmax gives the best token.
        rank = (mass > uniform * mass.max()).argmax(keepdims=True)
        following = key + np.array([0, 1], np.uint64)
        return checked_token(ops.take(order, rank), ranked[0]), (settings, following)


def without(logits: Array, banned: tuple[int, ...]) -> Array:
    if not banned:
        return logits
    return ops.where(np.isin(np.arange(int(logits.shape[0])), banned), -math.inf, logits)


def choose_rule(
    banned: tuple[int, ...],
    temperature: float,
    top_k: int | None,
    top_p: float | None,
    seed: int | None,
) -> tuple[Rule, RuleState]:
    """The rule for a caller's settings, and its first state."""
    if not (isinstance(temperature, Real) and 0 <= temperature < math.inf):
        raise InputError(f"temperature must be a number from 0 up, not {temperature!r}.")
    if top_k is not None and not (isinstance(top_k, Integral) and top_k >= 1):
        raise InputError(f"top_k must be None or an integer from 1 up, not {top_k!r}.")
    if top_p is not None and not (isinstance(top_p, Real) and 0 <= top_p <= 1):
        raise InputError(f"top_p must be None or a number from 0 to 1, not {top_p!r}.")
    if seed is not None and not (isinstance(seed, Integral) and 0 <= seed < 2**64):
        raise InputError(f"seed must be None or an integer from 0 up to 2**64, not {seed!r}.")
    if temperature == 0:
        return Greedy(banned), ()
    scale = max(temperature, _LOWEST_TEMPERATURE)
    settings = np.array([scale, top_k or math.inf, 1 if top_p is None else top_p], np.float32)
    key = np.array([secrets.randbits(64) if seed is None else seed, 0], np.uint64)
    return Sampled(banned), (settings, key)

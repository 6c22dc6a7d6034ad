"""The decoders that are compared with llama.cpp, and their random weights."""

from functools import cache
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

CONTEXT = 8192
BLOCK = 32  # the 4-bit weights that share a scale
EPSILON, ROTARY_BASE = 1e-5, 5e5
# Weights repeat after this many, which is prime so that no two rows are the same.
_PERIOD = 4_194_301
_CODE_DEVIATION = 4.32  # of codes that are uniform from 1 to 15


class Decoder(NamedTuple):
    title: str
    quantized: bool
    width: int
    layers: int
    heads: int
    key_heads: int
    inner: int
    vocabulary: int

    @property
    def head(self) -> int:
        return self.width // self.heads

    def small(self) -> "Decoder":
        return Decoder(f"{self.title} (small)", self.quantized, 128, 2, 4, 2, 256, 512)

    def matrices(self) -> dict[str, tuple[int, int]]:
        """The inputs and outputs of each of a layer's matrices, by its name in GGUF."""
        width, keys, inner = self.width, self.key_heads * self.head, self.inner
        return {
            "attn_q": (width, width),
            "attn_k": (width, keys),
            "attn_v": (width, keys),
            "attn_output": (width, width),
            "ffn_gate": (width, inner),
            "ffn_up": (width, inner),
            "ffn_down": (inner, width),
        }

    def cache_shape(self, length: int) -> tuple[int, ...]:
        """Of one layer's keys, or of its values."""
        return 1, self.key_heads, length, self.head


DECODERS = {
    "135m-fp16": Decoder("135M fp16", False, 576, 30, 9, 3, 1536, 49152),
    "1b-fp16": Decoder("1B fp16", False, 2048, 16, 32, 8, 8192, 128256),
    "1b-q4": Decoder("1B 4-bit", True, 2048, 16, 32, 8, 8192, 128256),
    "8b-q4": Decoder("8B 4-bit", True, 4096, 32, 32, 8, 14336, 128256),
}


def halves(rng: np.random.Generator, shape: tuple[int, ...], deviation: float) -> NDArray[Any]:
    return _repeated(rng, _normal(deviation), shape)


def code_pairs(rng: np.random.Generator, shape: tuple[int, ...]) -> NDArray[Any]:
    """Bytes that hold two codes each, whose mean is the middle of their range."""
    return _repeated(rng, _code_pairs(), shape)


def block_scale(inputs: int) -> float:
    """What makes a quantized product keep its input's variance."""
    return float(inputs**-0.5 / _CODE_DEVIATION)


def _repeated(rng: np.random.Generator, pool: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """Drawing billions of numbers afresh would take longer than the whole benchmark."""
    return np.resize(np.roll(pool, rng.integers(_PERIOD)), prod(shape)).reshape(shape)


@cache
def _normal(deviation: float) -> NDArray[Any]:
    noise = np.random.default_rng(0).standard_normal(_PERIOD, np.float32)
    return (noise * deviation).astype(np.float16)


@cache
def _code_pairs() -> NDArray[Any]:
    low, high = np.random.default_rng(1).integers(1, 16, (2, _PERIOD), np.uint8)
    return np.asarray(low | high << 4)

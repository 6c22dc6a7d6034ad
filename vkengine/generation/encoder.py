"""The encoder of an encoder-decoder model, which runs once for each text or stretch of audio."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from vkengine.array.array import Array
from vkengine.array.compiled import Compiled
from vkengine.core import dtypes
from vkengine.core.errors import ModelError
from vkengine.generation import inputs
from vkengine.generation.networks import Network
from vkengine.ops import ones
from vkengine.runtime.engine import Device

_MASKS = {"attention_mask", inputs.ENCODER_MASK}


class Encoder:
    """`prepare` is traced with the network, and turns what the caller has into its input."""

    def __init__(
        self, network: Network, precision: str, device: Device, prepare: Callable[[Array], Array]
    ) -> None:
        sources = [info for name, info in network.inputs.items() if name not in _MASKS]
        if not sources:
            raise ModelError(f"{network.name} has no input to encode.")
        network.require_inputs_among({sources[0].name, *_MASKS})
        # onnxruntime-genai's encoders also compute the keys and values of cross-attention.
        outputs = {key: x for x in network.outputs if (key := inputs.cache_key(x))}
        if states := [name for name in network.outputs if inputs.cache_key(name) is None]:
            outputs[inputs.ENCODED] = states[0]

        def encode(source: Array) -> dict[str, Array]:
            x = prepare(source)
            mask = ones(x.shape[:2], dtypes.INT64)
            offered = {sources[0].name: x, **dict.fromkeys(_MASKS, mask)}
            encoded = dict(zip(outputs, network(offered, list(outputs.values())), strict=True))
            if not _MASKS.isdisjoint(network.inputs):
                encoded[inputs.ENCODER_MASK] = mask
            return encoded

        self._compiled = Compiled(encode, precision, device)

    def __call__(self, source: NDArray[Any]) -> dict[str, Array]:
        """What the decoder attends to, by input name or cache key. It does not wait for the GPU."""
        encoded: dict[str, Array] = self._compiled(source)
        return encoded

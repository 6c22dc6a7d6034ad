"""DistilGPT2's architecture, as a network and as an ONNX file with past keys and values."""

import warnings
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray
from transformers import DynamicCache, GPT2LMHeadModel

from tools.bench.models import Model

_NO_SPECIAL_TOKENS = {"bos_token_id": None, "eos_token_id": None}
DISTILGPT2 = Model(
    "distilgpt2",
    "DistilGPT2",
    GPT2LMHeadModel,
    config={"vocab_size": 50257, "n_layer": 6, "n_embd": 768, "n_head": 12, **_NO_SPECIAL_TOKENS},
    small_config={"vocab_size": 1000, "n_layer": 2, "n_embd": 64, "n_head": 2},
    branch_ends=("c_proj",),
)


def build(model: Model) -> torch.nn.Module:
    """The float32 network as `transformers` has it, the same on every call."""
    network = model.build().network
    network.lm_head.weight = network.transformer.wte.weight
    # The head is the embedding, so with gains near 1 each token would predict itself for ever.
    network.transformer.ln_f.weight -= 1
    return network


def reference_logits(network: torch.nn.Module, tokens: list[int]) -> NDArray[Any]:
    """The scores after each token, from one pass that uses no cache."""
    logits: NDArray[Any] = network(torch.tensor([tokens]), use_cache=False).logits[0].numpy()
    return logits


def past_shapes(model: Model, length: int) -> dict[str, tuple[int, ...]]:
    """The cache's inputs by name, in the order of the outputs that follow the logits."""
    layers, heads, width = (model.config[name] for name in ("n_layer", "n_head", "n_embd"))
    names = [f"past.{layer}.{part}" for layer in range(layers) for part in ("key", "value")]
    return dict.fromkeys(names, (1, heads, length, width // heads))


def export(model: Model, path: Path) -> None:
    """Write one step, from new tokens and the cache to the last token's scores and a new cache."""
    past = past_shapes(model, length=5)
    present = [name.replace("past", "present") for name in past]
    axes = {"input_ids": {1: "sequence"}, **{name: {2: "past"} for name in past}}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            _Step(build(model)).eval(),
            (torch.tensor([[1, 2, 3]]), *map(torch.zeros, past.values())),
            str(path),
            input_names=list(axes),
            output_names=["logits", *present],
            dynamic_axes=axes | {name: {2: "total"} for name in present},
            dynamo=False,
        )


class _Step(torch.nn.Module):  # type: ignore[misc]
    """Takes and returns the cache as plain tensors, which is all that ONNX has."""

    def __init__(self, network: torch.nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, tokens: torch.Tensor, *past: torch.Tensor) -> tuple[torch.Tensor, ...]:
        cache = DynamicCache()
        for index, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(keys, values, index)
            # `update` joins them to an empty tensor, which would be exported as a copy.
            cache.layers[index].keys, cache.layers[index].values = keys, values
        logits = self.network(tokens, cache, use_cache=True, logits_to_keep=1).logits
        return logits[0, 0], *(x for layer in cache.layers for x in (layer.keys, layer.values))

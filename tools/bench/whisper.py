"""Whisper-base's architecture, as a network and as the folder that optimum would export."""

import json
import warnings
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer, models
from transformers import (
    DynamicCache,
    EncoderDecoderCache,
    GenerationConfig,
    WhisperForConditionalGeneration,
)

from tools.bench.models import Model

# The special tokens end the vocabulary, in Whisper's order, and the timestamps follow them.
_SPECIAL = ("end", "start", "english", "translate", "transcribe", "no_speech", "no_timestamps")
_PARTS = ("key", "value")


def _sizes(vocabulary: int, layers: int, width: int, heads: int, positions: int) -> dict[str, Any]:
    both = {"layers": layers, "attention_heads": heads, "ffn_dim": 4 * width}
    sizes = {f"{side}_{key}": x for side in ("encoder", "decoder") for key, x in both.items()}
    sizes |= {"vocab_size": vocabulary, "d_model": width, "max_source_positions": positions}
    absent = ("pad_token_id", "bos_token_id", "eos_token_id", "begin_suppress_tokens")
    return sizes | dict.fromkeys(absent) | {"decoder_start_token_id": 0}


WHISPER_BASE = Model(
    "whisper-base",
    "Whisper-base",
    WhisperForConditionalGeneration,
    config=_sizes(51865, layers=6, width=512, heads=8, positions=1500),
    small_config=_sizes(1000, layers=1, width=64, heads=2, positions=50),
    branch_ends=("out_proj", "fc2"),
)


def build(model: Model) -> torch.nn.Module:
    """The float32 network as `transformers` has it, the same on every call."""
    network = model.build().network
    decoder = network.model.decoder
    network.proj_out.weight = decoder.embed_tokens.weight
    # The head is the embedding, so with gains near 1 each token would predict itself for ever.
    decoder.layer_norm.weight -= 1
    network.generation_config = GenerationConfig(**settings(model))
    return network


def special_tokens(model: Model) -> dict[str, int]:
    first = model.config["vocab_size"] - model.config["max_source_positions"] - 1 - len(_SPECIAL)
    return {name: first + number for number, name in enumerate((*_SPECIAL, "first_timestamp"))}


def settings(model: Model) -> dict[str, Any]:
    """The contents of generation_config.json."""
    tokens = special_tokens(model)
    return {
        "decoder_start_token_id": tokens["start"],
        "eos_token_id": tokens["end"],
        "pad_token_id": tokens["end"],
        "no_timestamps_token_id": tokens["no_timestamps"],
        "is_multilingual": True,
        "lang_to_id": {"<|en|>": tokens["english"]},
        "task_to_id": {task: tokens[task] for task in ("transcribe", "translate")},
    }


def write_settings(model: Model, folder: Path, **changes: Any) -> None:
    """The configuration, and a tokenizer that spells each token as its number."""
    (folder / "config.json").write_text(json.dumps(dict(model.config)))
    (folder / "generation_config.json").write_text(json.dumps(settings(model) | changes))
    vocabulary = {str(token): token for token in range(model.config["vocab_size"])}
    Tokenizer(models.WordLevel(vocabulary, "0")).save(str(folder / "tokenizer.json"))


def export_encoder(model: Model, path: Path) -> None:
    features = torch.zeros(1, 80, 2 * model.config["max_source_positions"])
    encoder = build(model).model.encoder
    _export(encoder, {"input_features": features}, ["last_hidden_state"], path)


def export_decoder(model: Model, path: Path) -> None:
    """The first step, which also projects the encoder's keys and values."""
    feeds = {"input_ids": torch.tensor([[1, 2, 3]]), "encoder_hidden_states": _states(model)}
    outputs = _cache_names(model, "present", ("decoder", "encoder"))
    _export(_Step(build(model), None), feeds, ["logits", *outputs], path)


def export_decoder_with_past(model: Model, path: Path) -> None:
    heads, width = model.config["decoder_attention_heads"], model.config["d_model"]
    states, feeds = _states(model), {"input_ids": torch.tensor([[1]])}
    for name in _cache_names(model, "past_key_values", ("decoder", "encoder")):
        length = 5 if "decoder" in name else states.shape[1]
        feeds[name] = torch.zeros(1, heads, length, width // heads)
    outputs = _cache_names(model, "present", ("decoder",))
    _export(_Step(build(model), states), feeds, ["logits", *outputs], path)


FILES = {
    "encoder_model.onnx": export_encoder,
    "decoder_model.onnx": export_decoder,
    "decoder_with_past_model.onnx": export_decoder_with_past,
}


def _states(model: Model) -> torch.Tensor:
    return torch.zeros(1, model.config["max_source_positions"], model.config["d_model"])


def _cache_names(model: Model, prefix: str, sides: tuple[str, ...]) -> list[str]:
    layers = range(model.config["decoder_layers"])
    return [f"{prefix}.{n}.{side}.{part}" for side in sides for n in layers for part in _PARTS]


def _export(
    module: torch.nn.Module, feeds: dict[str, torch.Tensor], outputs: list[str], path: Path
) -> None:
    axes = {name: {2: f"length of {name}"} for name in [*feeds, *outputs] if ".decoder." in name}
    axes |= {
        name: {1: "sequence"} for name in [*feeds, *outputs] if name in ("input_ids", "logits")
    }
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module.eval(),
            tuple(feeds.values()),
            str(path),
            input_names=list(feeds),
            output_names=outputs,
            dynamic_axes=axes,
            dynamo=False,
        )


class _Step(torch.nn.Module):  # type: ignore[misc]
    """Takes and returns the caches as plain tensors. Given `unread_states`, it has a past."""

    def __init__(self, network: torch.nn.Module, unread_states: torch.Tensor | None) -> None:
        super().__init__()
        self.network, self.unread_states = network, unread_states

    def forward(self, tokens: torch.Tensor, *given: torch.Tensor) -> tuple[torch.Tensor, ...]:
        own, cross = DynamicCache(), DynamicCache()
        has_past = self.unread_states is not None
        if has_past:
            half = len(given) // 2
            for cache, past in (own, given[:half]), (cross, given[half:]):
                for index, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
                    cache.update(keys, values, index)
                    # `update` joins them to an empty tensor, which would be exported as a copy.
                    cache.layers[index].keys, cache.layers[index].values = keys, values
        hidden = self.network.model.decoder(
            tokens,
            encoder_hidden_states=self.unread_states if has_past else given[0],
            past_key_values=EncoderDecoderCache(own, cross),
            use_cache=True,
        )[0]
        layers = own.layers if has_past else [*own.layers, *cross.layers]
        return self.network.proj_out(hidden), *(x for y in layers for x in (y.keys, y.values))

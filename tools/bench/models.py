"""The benchmark's five architectures, at full size and in miniature, and their inputs.

Weights are random: speed does not depend on their values, and nothing has to be downloaded.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import (
    AttentionInterface,
    BertModel,
    MobileNetV2ForImageClassification,
    PreTrainedModel,
    ResNetForImageClassification,
    ViTForImageClassification,
)
from transformers.initialization import no_init_weights
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from tools.bench import weights

Feeds = dict[str, NDArray[Any]]

IMAGE_SIDE = 224
SEQUENCE_LENGTH = 128
CALIBRATION_BATCH = 4

# While a network is exported, compiled or captured in a CUDA graph, `transformers` may give it a
# mask that hides nothing, which rules out flash attention. It makes no mask for attention that
# is registered under a name of one's own.
UNMASKED = "unmasked"
AttentionInterface.register(UNMASKED, sdpa_attention_forward)


@dataclass(frozen=True)
class Model:
    """An architecture from `transformers`, and how to feed it."""

    name: str
    title: str
    architecture: type[PreTrainedModel]
    config: Mapping[str, Any] = field(hash=False)
    small_config: Mapping[str, Any] = field(hash=False)
    branch_ends: tuple[str, ...]

    @property
    def reads_text(self) -> bool:
        return "vocab_size" in self.config

    def small(self) -> "Model":
        """The same operators with little depth and width, for software drivers."""
        config = {**self.config, **self.small_config}
        return replace(
            self, name=f"{self.name}-small", title=f"{self.title} (small)", config=config
        )

    def build(self) -> torch.nn.Module:
        """The float32 network, the same on every call, from `feeds` in order to one tensor."""
        with no_init_weights():
            network = self.architecture(self.architecture.config_class(**self.config))
        weights.randomise(network, self.branch_ends)
        module = FirstOutput(network).eval()
        weights.calibrate(module, tensors(self.feeds(CALIBRATION_BATCH)))
        return module

    def feeds(self, batch: int, length: int = SEQUENCE_LENGTH) -> Feeds:
        """Inputs that are the same on every call; `length` applies to text."""
        rng = np.random.default_rng([batch, length])
        if self.reads_text:
            return _sentences(rng, batch, length, self.config["vocab_size"])
        return {"pixel_values": _images(rng, batch, self.config["image_size"])}


class FirstOutput(torch.nn.Module):  # type: ignore[misc]
    """Returns the logits or the last hidden state alone, which every converter can handle."""

    def __init__(self, network: torch.nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        output: torch.Tensor = self.network(*inputs)[0]
        return output


def tensors(feeds: Feeds) -> tuple[torch.Tensor, ...]:
    """The feeds as arguments for a built network."""
    return tuple(torch.from_numpy(array) for array in feeds.values())


def _images(rng: np.random.Generator, batch: int, side: int) -> NDArray[np.float32]:
    """Noise over four coloured tiles, because pooling makes all images of pure noise alike."""
    tiles = rng.standard_normal((batch, 3, 2, 2)).repeat(side // 2, 2).repeat(side // 2, 3)
    return (0.6 * tiles + 0.8 * rng.standard_normal(tiles.shape)).astype(np.float32)


def _sentences(rng: np.random.Generator, batch: int, length: int, vocabulary: int) -> Feeds:
    """Every row ends in padding, so an engine that ignores the mask gets a wrong answer."""
    positions = np.arange(length)
    used = rng.integers(length // 2, length * 7 // 8, (batch, 1), endpoint=True)
    mask = (positions < used).astype(np.int64)
    return {
        "input_ids": rng.integers(1, vocabulary, (batch, length)) * mask,
        "attention_mask": mask,
        "token_type_ids": (positions >= used // 2) * mask,
    }


def _encoder(layers: int, width: int, heads: int) -> dict[str, int]:
    return {
        "num_hidden_layers": layers,
        "hidden_size": width,
        "num_attention_heads": heads,
        "intermediate_size": 4 * width,
    }


_IMAGENET = {"num_labels": 1000, "image_size": IMAGE_SIDE}
_SMALL_IMAGES = {"num_labels": 10, "image_size": 64}
_ENCODER_BRANCH_ENDS = ("output.dense", "o_proj", "fc2")

MODELS = {
    model.name: model
    for model in (
        Model(
            "resnet50",
            "ResNet-50",
            ResNetForImageClassification,
            config=_IMAGENET,
            small_config={
                **_SMALL_IMAGES,
                "embedding_size": 16,
                "hidden_sizes": [32, 64, 96, 128],
                "depths": [2, 1, 1, 1],
            },
            branch_ends=("layer.2.normalization",),
        ),
        Model(
            "mobilenetv2",
            "MobileNetV2",
            MobileNetV2ForImageClassification,
            config={**_IMAGENET, "tf_padding": False},
            small_config={**_SMALL_IMAGES, "depth_multiplier": 0.35},
            branch_ends=("reduce_1x1.normalization",),
        ),
        Model(
            "vit",
            "ViT-B/16",
            ViTForImageClassification,
            config={
                **_IMAGENET,
                **_encoder(layers=12, width=768, heads=12),
                "attn_implementation": UNMASKED,
            },
            small_config={**_SMALL_IMAGES, **_encoder(layers=2, width=128, heads=2)},
            branch_ends=_ENCODER_BRANCH_ENDS,
        ),
        Model(
            "bert",
            "BERT-base",
            BertModel,
            config={"vocab_size": 30522, **_encoder(layers=12, width=768, heads=12)},
            small_config={"vocab_size": 1000, **_encoder(layers=2, width=128, heads=2)},
            branch_ends=_ENCODER_BRANCH_ENDS,
        ),
        Model(
            "minilm",
            "MiniLM-L6",
            BertModel,
            config={"vocab_size": 30522, **_encoder(layers=6, width=384, heads=12)},
            small_config={"vocab_size": 1000, **_encoder(layers=2, width=96, heads=3)},
            branch_ends=_ENCODER_BRANCH_ENDS,
        ),
    )
}

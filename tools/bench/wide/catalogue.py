"""Each architecture of the wide set, with its inputs, at full size and in miniature."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch
import transformers
from torch.nn import functional
from transformers.initialization import no_init_weights
from transformers.integrations.sdpa_attention import repeat_kv

from tools.bench import weights
from tools.bench.models import UNMASKED, Feeds, FirstOutput, tensors
from tools.bench.wide import convolutional, diffusion

Size = TypeVar("Size")
VOCABULARY = 32000
CAUSAL = "causal"
# Modules with these names close a residual branch, and so get small weights. T5 needs them for its
# queries and keys too, since it does not scale its scores.
BRANCH_ENDS = (
    *("closing", "closing.2", "output.dense", "output_dense", "out_proj", "o_proj", "c_proj"),
    *("fc2", "dense2", "down_proj", "project_bn", "layer.2.normalization", "wo", ".o", ".q", ".k"),
    *("layer.3.normalization", "pwconv2", *(f"blocks.{index}.2" for index in range(16))),
)


@dataclass(frozen=True)
class Architecture:
    """A network, and the shapes of its inputs, of which the first is its batch size."""

    name: str
    title: str
    make: Callable[[], torch.nn.Module]
    shapes: tuple[tuple[int, ...], ...]
    reads_text: bool = False

    def build(self) -> torch.nn.Module:
        """The float32 network, the same on every call, on the GPU if PyTorch has one."""
        device = "cuda" if torch.cuda.is_available() else "cpu"
        with no_init_weights():
            network = self.make()
        weights.randomise(network, BRANCH_ENDS)
        network = network.to(device).eval()
        with torch.backends.cudnn.flags(enabled=False):
            weights.calibrate(network, [x.to(device) for x in tensors(self.feeds())])
        return network

    def feeds(self) -> Feeds:
        rng = np.random.default_rng(0)
        if self.reads_text:
            return {"tokens": rng.integers(1, VOCABULARY, self.shapes[0])}
        return {
            f"input{index}": rng.standard_normal(shape, np.float32)
            for index, shape in enumerate(self.shapes)
        }


def _published(name: str, part: str = "", /, **config: Any) -> Callable[[], torch.nn.Module]:
    """A class of `transformers`, or the attribute `part` of one."""

    def make() -> torch.nn.Module:
        architecture = getattr(transformers, name)
        network = architecture(architecture.config_class(**config))
        return FirstOutput(getattr(network, part) if part else network)

    return make


def _causal_attention(
    module: torch.nn.Module, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, *_: Any, **__: Any
) -> tuple[torch.Tensor, None]:
    """Exporters need key heads repeated and the mask spelled out; PyTorch is faster without."""
    grouped = not torch.onnx.is_in_onnx_export()
    if not grouped:
        k, v = (repeat_kv(x, getattr(module, "num_key_value_groups", 1)) for x in (k, v))
    mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=grouped)
    return mixed.transpose(1, 2).contiguous(), None


transformers.AttentionInterface.register(CAUSAL, _causal_attention)


def architectures(small: bool) -> dict[str, Architecture]:
    """The set by name. Miniatures have the same operators, for software drivers."""

    def sized(full: Size, miniature: Size) -> Size:
        return miniature if small else full

    def pictures(batch: int, side: int, small_side: int = 64) -> tuple[tuple[int, ...]]:
        return (sized((batch, 3, side, side), (2, 3, small_side, small_side)),)

    def tokens(batch: int, length: int) -> tuple[tuple[int, ...]]:
        return (sized((batch, length), (2, 48)),)

    def stages(*depths: int) -> list[int]:
        return sized(list(depths), [1] * len(depths))

    def encoder(layers: int, width: int, heads: int) -> dict[str, int]:
        layers, width, heads = sized((layers, width, heads), (2, 128, 2))
        return {"num_hidden_layers": layers, "hidden_size": width, "num_attention_heads": heads}

    imagenet: dict[str, Any] = {"num_labels": 1000}
    text: dict[str, Any] = {"vocab_size": VOCABULARY, "use_cache": False}
    decoder = text | {"attn_implementation": CAUSAL, "bos_token_id": 0, "eos_token_id": 0}
    entries = [
        Architecture(
            "convnext",
            "ConvNeXt-T",
            _published("ConvNextForImageClassification", depths=stages(3, 3, 9, 3), **imagenet),
            pictures(16, 224),
        ),
        Architecture(
            "efficientnet",
            "EfficientNet-B0",
            _published(
                "EfficientNetForImageClassification",
                width_coefficient=1.0,
                depth_coefficient=sized(1.0, 0.3),
                hidden_dim=1280,
                **imagenet,
            ),
            pictures(16, 224),
        ),
        Architecture(
            "regnet",
            "RegNetY-4GF",
            _published("RegNetForImageClassification", depths=stages(2, 6, 12, 2), **imagenet),
            pictures(16, 224),
        ),
        Architecture(
            "swin",
            "Swin-T",
            _published(
                "SwinForImageClassification",
                depths=sized([2, 2, 6, 2], [2, 2]),
                num_heads=sized([3, 6, 12, 24], [3, 6]),
                **imagenet,
            ),
            pictures(8, 224, small_side=56),
        ),
        Architecture(
            "yolo", "YOLOv8s", partial(convolutional.Detector, sized(32, 8)), pictures(4, 640)
        ),
        Architecture(
            "segformer",
            "SegFormer-B1",
            _published(
                "SegformerForSemanticSegmentation",
                hidden_sizes=[64, 128, 320, 512],
                depths=stages(2, 2, 2, 2),
                num_labels=150,
            ),
            pictures(2, 512),
        ),
        Architecture(
            "unet", "U-Net", partial(convolutional.Segmenter, sized(64, 8)), pictures(1, 512)
        ),
        Architecture(
            "depth",
            "Depth Anything S",
            _published(
                "DepthAnythingForDepthEstimation",
                backbone_config=transformers.Dinov2Config(
                    image_size=sized(518, 56),
                    hidden_size=384,
                    num_attention_heads=6,
                    num_hidden_layers=sized(12, 4),
                    out_indices=sized([3, 6, 9, 12], [1, 2, 3, 4]),
                    reshape_hidden_states=False,
                ),
            ),
            pictures(1, 518, small_side=56),
        ),
        Architecture(
            "esrgan",
            "Real-ESRGAN, 6 blocks",
            partial(convolutional.DenseUpscaler, *sized((64, 6), (16, 1))),
            pictures(1, 256, small_side=16),
        ),
        Architecture(
            "edsr",
            "EDSR baseline",
            partial(convolutional.ResidualUpscaler, *sized((64, 16), (16, 2))),
            pictures(1, 256, small_side=16),
        ),
        Architecture(
            "denoiser",
            "Stable Diffusion U-Net, distilled",
            partial(diffusion.Denoiser, *sized(((320, 640, 1280), 768), ((64, 128), 32))),
            sized(((2, 4, 64, 64), (2, 320), (2, 77, 768)), ((2, 4, 8, 8), (2, 64), (2, 7, 32))),
        ),
        Architecture(
            "vae",
            "Stable Diffusion decoder",
            partial(diffusion.latent_decoder, *sized(((512, 512, 256, 128), 3), ((64, 32), 1))),
            (sized((1, 4, 64, 64), (1, 4, 8, 8)),),
        ),
        Architecture(
            "whisper",
            "Whisper-base encoder",
            _published(
                "WhisperModel",
                "encoder",
                d_model=sized(512, 128),
                encoder_layers=sized(6, 1),
                encoder_attention_heads=sized(8, 2),
                encoder_ffn_dim=sized(2048, 256),
                decoder_layers=0,
                max_source_positions=sized(1500, 50),
                attn_implementation=UNMASKED,
            ),
            (sized((2, 80, 3000), (2, 80, 100)),),
        ),
        Architecture(
            "wav2vec2",
            "wav2vec 2.0 base",
            _published("Wav2Vec2ForCTC", attn_implementation=UNMASKED, **encoder(12, 768, 12)),
            (sized((2, 160_000), (2, 4000)),),
        ),
        Architecture(
            "gpt2",
            "GPT-2, a prompt",
            _published("GPT2Model", **decoder, **encoder(12, 768, 12)),
            tokens(2, 1024),
            reads_text=True,
        ),
        Architecture(
            "llama",
            "SmolLM2-135M, a prompt",
            _published(
                "LlamaModel",
                intermediate_size=1536,
                num_key_value_heads=sized(3, 1),
                **decoder,
                **encoder(30, 576, 9),
            ),
            tokens(1, 2048),
            reads_text=True,
        ),
        Architecture(
            "t5",
            "T5-base encoder",
            _published(
                "T5EncoderModel",
                d_model=sized(768, 128),
                d_ff=sized(3072, 256),
                num_heads=sized(12, 2),
                num_layers=sized(12, 2),
                **text,
            ),
            tokens(4, 512),
            reads_text=True,
        ),
        Architecture(
            "crnn",
            "CRNN",
            partial(convolutional.LineReader, sized(64, 8)),
            (sized((16, 1, 32, 512), (2, 1, 32, 32)),),
        ),
    ]
    return {entry.name: entry for entry in entries}

"""Text generation in a few lines: the cache stays on the GPU, and the text comes as it is chosen.

Give `--model` a folder of ONNX files or hf://owner/repo. Without it, the first run downloads
DistilGPT2 (350 MB) and exports it to the current folder, which needs `torch` and `transformers`.
"""

import argparse
import shutil
from pathlib import Path

from huggingface_hub import hf_hub_download

import vkengine as vke

REPOSITORY = "distilbert/distilgpt2"
PROMPT = "The best thing about living by the sea is"
LAYERS, HEADS, DEPTH = 6, 12, 64


def export(folder: Path) -> None:
    """Write one step of the model, with the names of inputs and outputs that optimum uses."""
    import torch
    from transformers import DynamicCache, GPT2LMHeadModel

    class Step(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = GPT2LMHeadModel.from_pretrained(REPOSITORY, attn_implementation="eager")

        def forward(self, tokens, *past):
            cache = DynamicCache(zip(past[::2], past[1::2], strict=True))
            logits = self.model(tokens, past_key_values=cache).logits
            return logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))

    folder.mkdir(exist_ok=True)
    for name in ("config.json", "tokenizer.json"):
        shutil.copy(hf_hub_download(REPOSITORY, name), folder / name)
    cache = [f"{layer}.{part}" for layer in range(LAYERS) for part in ("key", "value")]
    past = [f"past_key_values.{name}" for name in cache]
    torch.onnx.export(
        Step().eval(),
        (torch.zeros(2, 3, dtype=torch.long), *(torch.zeros(2, HEADS, 5, DEPTH) for _ in cache)),
        str(folder / "model.onnx"),
        input_names=["input_ids", *past],
        output_names=["logits", *(f"present.{name}" for name in cache)],
        dynamic_axes={"input_ids": {0: "batch", 1: "sequence"}}
        | {name: {0: "batch", 2: "past"} for name in past},
        dynamo=False,
    )


def main(prompt: str, model: str | None) -> None:
    if model is None and not Path("distilgpt2/model.onnx").exists():
        export(Path("distilgpt2"))
    lm = vke.LanguageModel(model or "distilgpt2")
    print(f"Generating on {lm.device.name}\n{prompt}", end="")
    for piece in lm.stream(prompt, max_tokens=20):
        print(piece, end="", flush=True)
    print()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="*", default=[PROMPT])
    parser.add_argument("--model")
    arguments = parser.parse_args()
    main(" ".join(arguments.prompt), arguments.model)

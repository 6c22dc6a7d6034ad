"""Text generation from an ONNX file, with the cache of keys and values staying on the GPU.

The first run downloads DistilGPT2 (350 MB) and exports it to the current folder, which needs
`torch` and `transformers`. Pass a prompt as the argument to use your own.
"""

import sys
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import vkengine as vke

REPOSITORY = "distilbert/distilgpt2"
PROMPT = "The best thing about living by the sea is"
LAYERS, HEADS, DEPTH = 6, 12, 64
CACHE = [f"{kind}{layer}" for layer in range(LAYERS) for kind in ("key", "value")]


def export(path: Path) -> None:
    """Write a model from new tokens and the cache to the next token's scores and the new cache."""
    import torch
    from transformers import DynamicCache, GPT2LMHeadModel

    class Step(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = GPT2LMHeadModel.from_pretrained(REPOSITORY, attn_implementation="eager")

        def forward(self, tokens, *past):
            cache = DynamicCache(zip(past[::2], past[1::2], strict=True))
            logits = self.model(tokens, past_key_values=cache, logits_to_keep=1).logits
            return logits[:, 0], *(x for layer in cache.layers for x in (layer.keys, layer.values))

    past = [f"past_{name}" for name in CACHE]
    torch.onnx.export(
        Step().eval(),
        (torch.zeros(2, 3, dtype=torch.long), *(torch.zeros(2, HEADS, 5, DEPTH) for _ in CACHE)),
        str(path),
        input_names=["tokens", *past],
        output_names=["logits", *CACHE],
        dynamic_axes={"tokens": {0: "batch", 1: "new"}}
        | {name: {0: "batch", 2: "past"} for name in past},
        dynamo=False,
    )


def first_feeds(prompt: list[int]) -> dict[str, np.ndarray]:
    empty = np.zeros((1, HEADS, 0, DEPTH), np.float32)
    return {"tokens": np.array([prompt]), **{f"past_{name}": empty for name in CACHE}}


def generate(session: vke.Session, prompt: list[int], count: int) -> list[int]:
    """The prompt's most likely next token, `count` times over."""
    feeds = first_feeds(prompt)
    generated = []
    for _ in range(count):
        logits, *cache = session.run(None, feeds, on_device=True)
        generated.append(logits.argmax(-1, keepdims=True))
        feeds = dict(zip(feeds, [generated[-1], *cache], strict=True))
    return vke.concat(generated, axis=1)[0].tolist()  # Only this line waits for the GPU.


def main(prompt: str) -> None:
    path = Path("distilgpt2.onnx")
    if not path.exists():
        export(path)
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    session = vke.Session(path)
    print(f"Generating on {session.device.info.name}")
    print(prompt + tokenizer.decode(generate(session, tokenizer.encode(prompt).ids, 20)))


if __name__ == "__main__":
    main(" ".join(sys.argv[1:]) or PROMPT)

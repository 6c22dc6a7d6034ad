"""Text generation with GPT-2, written with `vkengine.nn` and run from its safetensors file.

The first run downloads DistilGPT2 (350 MB). Pass a prompt as the argument to use your own.
"""

import json
import sys
from pathlib import Path

from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import vkengine as vke
from vkengine import nn

REPOSITORY = "distilbert/distilgpt2"
PROMPT = "The best thing about living by the sea is"

# For each layer, the keys and the values of earlier tokens, as (heads, positions, depth).
Cache = list[tuple[vke.Array, vke.Array]]


class GPT2:
    def __init__(self, repository: str) -> None:
        config = json.loads(Path(hf_hub_download(repository, "config.json")).read_text())
        self.layers, self.heads, self.width = config["n_layer"], config["n_head"], config["n_embd"]
        self.context, self.epsilon = config["n_positions"], config["layer_norm_epsilon"]
        stored = load_file(hf_hub_download(repository, "model.safetensors"))
        self.weights = {
            name.removeprefix("transformer."): vke.asarray(array) for name, array in stored.items()
        }

    def empty_cache(self, positions: int) -> Cache:
        shape = (self.heads, positions, self.width // self.heads)
        return [(vke.zeros(shape), vke.zeros(shape)) for _ in range(self.layers)]

    def logits(self, tokens: vke.Array, positions: vke.Array, cache: Cache) -> vke.Array:
        """A score for each token that might follow these. They are added to the cache."""
        x = nn.embedding(tokens, self.weights["wte.weight"])
        x = x + nn.embedding(positions, self.weights["wpe.weight"])
        for layer, (keys, values) in enumerate(cache):
            block = f"h.{layer}"
            normal = self.norm(f"{block}.ln_1", x)
            x = x + self.attend(f"{block}.attn", normal, positions, keys, values)
            hidden = self.dense(f"{block}.mlp.c_fc", self.norm(f"{block}.ln_2", x))
            x = x + self.dense(f"{block}.mlp.c_proj", nn.gelu(hidden, approximate="tanh"))
        return nn.linear(self.norm("ln_f", x[-1]), self.weights["wte.weight"])

    def attend(
        self, name: str, x: vke.Array, positions: vke.Array, keys: vke.Array, values: vke.Array
    ) -> vke.Array:
        projected = self.dense(f"{name}.c_attn", x).reshape(x.shape[0], 3, self.heads, -1)
        query, keys[:, positions], values[:, positions] = projected.transpose(1, 2, 0, 3)
        visible = vke.arange(keys.shape[1]) <= positions[:, None]
        mixed = nn.scaled_dot_product_attention(query, keys, values, attn_mask=visible)
        return self.dense(f"{name}.c_proj", mixed.transpose(1, 0, 2).reshape(x.shape))

    def dense(self, name: str, x: vke.Array) -> vke.Array:
        return x @ self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]

    def norm(self, name: str, x: vke.Array) -> vke.Array:
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return nn.layer_norm(x, self.width, weight, bias, self.epsilon)


def generate(model: GPT2, prompt: list[int], count: int) -> list[int]:
    """The prompt's most likely next token, `count` times over."""
    if not 0 < len(prompt) <= model.context - count:
        raise ValueError(f"the prompt must have from 1 to {model.context - count} tokens.")

    @vke.compile
    def step(tokens: vke.Array, positions: vke.Array, cache: Cache) -> tuple[vke.Array, vke.Array]:
        return model.logits(tokens, positions, cache).argmax(keepdims=True), positions[-1:] + 1

    # The cache has its final size from the start, and the position is an array. So all steps after
    # the first have the same shapes and replay one recording, and none waits for the GPU.
    cache = model.empty_cache(len(prompt) + count)
    tokens, positions = vke.asarray(prompt), vke.arange(len(prompt))
    generated = []
    for _ in range(count):
        tokens, positions = step(tokens, positions, cache)
        generated.append(tokens)
    return vke.concat(generated).tolist()


def main(prompt: str) -> None:
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    print(f"Generating on {vke.default_device().name}")
    tokens = generate(GPT2(REPOSITORY), tokenizer.encode(prompt).ids, 20)
    print(prompt + tokenizer.decode(tokens).rstrip())


if __name__ == "__main__":
    main(" ".join(sys.argv[1:]) or PROMPT)

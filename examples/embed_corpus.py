"""Embeds each line of some text files with all-MiniLM-L6-v2, on every GPU of a Ray cluster.

    pip install '.[examples,ray]'
    python examples/embed_corpus.py corpus.txt embeddings/ --workers 2

The result is a folder of Parquet files with the columns `text` and `embedding`.
"""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import ray
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import vkengine as vke
from vkengine.ray import Predictor

REPOSITORY = "Xenova/all-MiniLM-L6-v2"


class Embedder(Predictor):
    def __init__(self, precision: str) -> None:
        super().__init__(f"hf://{REPOSITORY}/onnx/model.onnx", precision)
        self.tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
        self.tokenizer.enable_padding()  # To the longest text of each batch.

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        encodings = self.tokenizer.encode_batch(list(batch["text"]))
        ids, mask = np.array([(x.ids, x.attention_mask) for x in encodings]).swapaxes(0, 1)
        feeds = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        # The tokens' vectors stay on the GPU: only their mean comes back.
        (tokens,) = self.session.run(None, feeds, on_device=True)
        total = vke.sum(tokens * mask[..., None], axis=1)
        unit = total / vke.sqrt(vke.sum(total * total, axis=1, keepdims=True))
        return {"text": batch["text"], "embedding": unit.numpy()}


def main() -> None:
    parser = argparse.ArgumentParser(description="Embed each line of some text files.")
    parser.add_argument("corpus", type=Path, help="a text file, or a folder of them")
    parser.add_argument("output", type=Path, help="a folder for the Parquet files")
    parser.add_argument("--workers", type=int, default=1, help="usually one for each GPU")
    parser.add_argument("--precision", choices=["fp32", "fp16"], default="fp16")
    options = parser.parse_args()

    ray.data.read_text(str(options.corpus.absolute())).map_batches(
        Embedder,
        fn_constructor_args=[options.precision],
        compute=ray.data.ActorPoolStrategy(size=options.workers),
        batch_size=64,
    ).write_parquet(str(options.output.absolute()))


if __name__ == "__main__":
    main()

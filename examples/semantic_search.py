"""Semantic search with the sentence encoder all-MiniLM-L6-v2, run from its ONNX file.

The first run downloads the model (90 MB). Pass questions as arguments to ask your own.
"""

import sys

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import vkengine as vke

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
DOCUMENTS = [
    "Knead the dough, let it rise overnight, and bake it in a very hot oven.",
    "A graphics card runs thousands of small programs at the same time.",
    "The last train to the airport leaves shortly before midnight.",
    "Cats sleep for most of the day and hunt at dusk.",
    "Tomatoes need full sun and regular watering.",
]
QUESTIONS = ["How do I make bread?", "Why are GPUs so fast?"]


def embed(session: vke.Session, tokenizer: Tokenizer, texts: list[str]) -> vke.Array:
    """A vector of length 1 for each text: the mean of those of its tokens."""
    encodings = tokenizer.encode_batch(texts)
    feeds = {
        "input_ids": np.array([encoding.ids for encoding in encodings]),
        "attention_mask": np.array([encoding.attention_mask for encoding in encodings]),
        "token_type_ids": np.array([encoding.type_ids for encoding in encodings]),
    }
    (tokens,) = session.run(None, feeds, on_device=True)
    total = vke.sum(tokens * feeds["attention_mask"][..., None], axis=1)
    return total / vke.sqrt(vke.sum(total * total, axis=1, keepdims=True))


def main(questions: list[str]) -> None:
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.enable_padding()  # To the longest text of each batch.
    session = vke.Session(hf_hub_download(REPOSITORY, "onnx/model.onnx"))
    print(f"Searching on {session.device.info.name}")

    scores = embed(session, tokenizer, questions) @ embed(session, tokenizer, DOCUMENTS).T
    for question, row in zip(questions, scores.numpy(), strict=True):
        print(f"{question}\n  {row.max():.2f}  {DOCUMENTS[row.argmax()]}")


if __name__ == "__main__":
    main(sys.argv[1:] or QUESTIONS)

"""A published sentence encoder, with its real weights, on real text."""

import numpy as np
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import vkengine as vke
from support import counting, relative_error

pytestmark = pytest.mark.portable

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
BATCHES = [
    ["A graphics card runs thousands of small programs at the same time."],
    ["Yes.", "Cats sleep for most of the day.", "Is the night train to Vienna late again?"],
]


def feeds_for(texts):
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.enable_padding()
    encodings = tokenizer.encode_batch(texts)
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    return {name: np.array([getattr(x, fields[name]) for x in encodings]) for name in fields}


@pytest.fixture(scope="module")
def path():
    return hf_hub_download(REPOSITORY, "onnx/model.onnx")


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-5), ("fp16", 3e-3)])
def test_one_trace_matches_onnxruntime_at_each_shape(path, precision, tolerance):
    reference = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    session = vke.Session(path, precision)
    with counting() as made:
        for feeds in map(feeds_for, BATCHES):
            (actual,), (expected,) = session.run(None, feeds), reference.run(None, feeds)
            assert actual.dtype == np.float32
            assert relative_error(actual, expected) <= tolerance
    assert (made.traces, made.downloads) == (1, 0)

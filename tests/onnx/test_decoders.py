"""Whole decoders, in the model builder's form and spelled out, against onnxruntime."""

import numpy as np
import pytest

import vkengine as vke
from layer_support import reference_session
from support import assert_same, relative_error
from tools.bench.llama import onnx_files
from tools.bench.llama.sizes import Decoder

DECODER = Decoder("tiny", True, width=64, layers=2, heads=4, key_heads=2, inner=96, vocabulary=50)
CACHE = onnx_files.cache_names(DECODER)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    onnx_files.write(DECODER, path := tmp_path_factory.mktemp("decoder") / "files")
    return path


def empty_cache(batch, dtype):
    return [np.zeros((batch, *DECODER.cache_shape(0)[1:]), dtype)] * len(CACHE)


def feeds(tokens, mask, cache):
    return {"input_ids": tokens, "attention_mask": mask, **dict(zip(CACHE, cache, strict=True))}


@pytest.mark.parametrize("file", [onnx_files.BUILDER, onnx_files.EXPORTED])
def test_steps_are_fused_and_leave_their_past_alone(rng, device, folder, file):
    session = vke.Session(folder / file)
    reference = reference_session(folder / onnx_files.REFERENCE)
    cache, expected_cache = empty_cache(1, np.float16), empty_cache(1, np.float32)
    pasts, schedules = [], []
    for total in range(1, 9):
        tokens, mask = rng.integers(50, size=(1, 1)), np.ones((1, total), np.int64)
        given = feeds(tokens, mask, cache)
        if file == onnx_files.EXPORTED:
            given["position_ids"] = np.array([[total - 1]])
        logits, *cache = session.run(None, given, on_device=True)
        expected, *expected_cache = reference.run(None, feeds(tokens, mask, expected_cache))
        assert relative_error(logits, expected) < 3e-3
        pasts.append(cache[0])
        schedules.append(device.stats().schedules)
    assert schedules[-1] == schedules[-3]
    for length, past in enumerate(pasts, 1):
        assert_same(past, np.asarray(cache[0])[:, :, :length])

    with vke.profile() as profile:
        session.run(None, given, on_device=True)
    names = [kernel.name for kernel in profile.kernels]
    assert sum(name.startswith("matmul_vector") for name in names) == 4 * DECODER.layers + 1
    assert names.count("attention_rows") == DECODER.layers
    # Positions and masks are computed once, for all layers.
    assert names.count("elementwise") <= (4 if file == onnx_files.BUILDER else 5)
    assert names.count("normalize") <= 1  # The last may be cut to one position first.


def test_a_batch_that_is_padded_on_the_right(rng, folder):
    path = folder / onnx_files.REFERENCE
    session, reference = vke.Session(path), reference_session(path)
    mask = np.int64([[1, 1, 1, 1], [1, 1, 0, 0]])
    tokens, cache = rng.integers(50, size=mask.shape), empty_cache(2, np.float32)
    _, *expected_cache = reference.run(None, feeds(tokens, mask, cache))
    _, *cache = session.run(None, feeds(tokens, mask, cache), on_device=True)
    for _ in range(3):
        tokens, mask = rng.integers(50, size=(2, 1)), np.pad(mask, [(0, 0), (1, 0)], "edge")
        expected, *expected_cache = reference.run(None, feeds(tokens, mask, expected_cache))
        logits, *cache = session.run(None, feeds(tokens, mask, cache), on_device=True)
        assert relative_error(logits, expected) < 1e-5

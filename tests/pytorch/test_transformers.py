"""Architectures from `transformers`, in miniature with random weights, and some with real ones."""

import pytest

import vkengine as vke

torch = pytest.importorskip("torch", reason="needs the `export` extra")
transformers = pytest.importorskip("transformers", reason="needs the `export` extra")

ENCODER = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 48,
}
TEXT = {**ENCODER, "vocab_size": 100, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
DECODER = {**TEXT, "num_key_value_heads": 1, "head_dim": 16}
EXPERTS = {**DECODER, "num_experts": 5, "num_experts_per_tok": 2, "moe_intermediate_size": 24}
DELTA_RULE = {
    **DECODER,
    "layer_types": ["linear_attention", "full_attention"],
    **{f"linear_{part}_head_dim": 8 for part in ("key", "value")},
    **{f"linear_num_{part}_heads": 2 for part in ("key", "value")},
}
SEQ2SEQ = {
    "vocab_size": 100,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "d_model": 32,
    **{f"{side}_layers": 1 for side in ("encoder", "decoder")},
    **{f"{side}_attention_heads": 2 for side in ("encoder", "decoder")},
    **{f"{side}_ffn_dim": 48 for side in ("encoder", "decoder")},
    "decoder_start_token_id": 1,
}
PATCHES = {**ENCODER, "image_size": 32, "patch_size": 8}
WAVES = {
    **ENCODER,
    "conv_dim": [16, 16],
    "conv_stride": [5, 2],
    "conv_kernel": [10, 3],
    "num_conv_pos_embeddings": 8,
    "num_conv_pos_embedding_groups": 2,
}


def tokens(batch, size):
    mask = torch.arange(size) < size - torch.arange(batch)[:, None]
    return {"input_ids": torch.randint(3, 100, (batch, size)), "attention_mask": mask.long()}


def translation(batch, size):
    return {**tokens(batch, size), "decoder_input_ids": torch.randint(3, 100, (batch, size - 2))}


def fixed_pictures(batch, _):
    return {"pixel_values": torch.randn(batch, 3, 32, 32)}


def pictures(batch, size):
    return {"pixel_values": torch.randn(batch, 3, 32, 8 * size)}


def captioned(batch, size):
    return tokens(batch, size) | fixed_pictures(batch, size)


def samples(batch, size):
    return {"input_values": torch.randn(batch, 41 * size)}


def spectra(batch, size):
    ids = torch.randint(3, 100, (batch, size))
    return {"input_features": torch.randn(batch, 8, 30), "decoder_input_ids": ids}


def spectrograms(batch, _):
    return {"input_values": torch.randn(batch, 36, 26)}


ARCHITECTURES = {
    "bert": (tokens, TEXT),
    "roberta": (tokens, TEXT),
    "mpnet": (tokens, TEXT),
    "deberta-v2": (tokens, {**TEXT, "relative_attention": True, "pos_att_type": ["c2p", "p2c"]}),
    "modernbert": (tokens, {**TEXT, "local_attention": 4, "cls_token_id": 1, "sep_token_id": 2}),
    "gpt2": (tokens, TEXT),
    "llama": (tokens, DECODER),
    "qwen3": (tokens, DECODER),
    "qwen3_moe": (tokens, {**EXPERTS, "initializer_range": 0.2}),
    "qwen3_5_text": (tokens, {**DELTA_RULE, "initializer_range": 0.2}),
    "gemma2": (tokens, {**DECODER, "sliding_window": 4}),
    "t5": (translation, {"vocab_size": 100, "d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 1}),
    "bart": (translation, SEQ2SEQ),
    "resnet": (pictures, {"embedding_size": 8, "hidden_sizes": [16, 32], "depths": [1, 1]}),
    "mobilenet_v2": (pictures, {"depth_multiplier": 0.1, "initializer_range": 0.3}),
    "convnext": (pictures, {"num_stages": 2, "hidden_sizes": [8, 16], "depths": [1, 1]}),
    "vit": (fixed_pictures, PATCHES),
    "dinov2": (pictures, PATCHES),
    "swin": (pictures, {"embed_dim": 8, "depths": [2, 1], "num_heads": [1, 2], "window_size": 4}),
    "clip": (captioned, {"text_config": TEXT, "vision_config": PATCHES, "projection_dim": 8}),
    "whisper": (spectra, {**SEQ2SEQ, "num_mel_bins": 8, "max_source_positions": 15}),
    "wav2vec2": (samples, WAVES),
    "audio-spectrogram-transformer": (
        spectrograms,
        {**ENCODER, "max_length": 36, "num_mel_bins": 26},
    ),
}
QUICK = {"llama", "resnet"}


@pytest.mark.parametrize(
    "name",
    [x if x in QUICK else pytest.param(x, marks=pytest.mark.large) for x in ARCHITECTURES],
)
def test_an_architecture_matches_eager_pytorch_at_two_shapes(name):
    feeds, config = ARCHITECTURES[name]
    config = transformers.AutoConfig.for_model(name, **config)
    model = transformers.AutoModel.from_config(config).eval()
    fast = torch.compile(model, backend="vkengine", fullgraph=True)
    for shape in [(2, 7), (3, 11)]:
        inputs = feeds(*shape)
        with torch.no_grad():
            results = fast(**inputs), model(**inputs)
        tensors = [{k: x for k, x in y.items() if torch.is_tensor(x)} for y in results]
        assert tensors[0].keys() == tensors[1].keys() != set()
        for key, expected in tensors[1].items():
            error = (tensors[0][key] - expected).norm() / expected.norm()
            assert error < 2e-5, key


def ran_on_the_device(function, *args):
    with vke.profile() as report:
        result = function(*args)
    assert any(kernel.name.startswith("matmul") for kernel in report.kernels)
    return result


SENTENCES = ["A wonderful film.", "I wanted my two hours back, and the popcorn was stale too."]


@pytest.mark.large
def test_a_pipeline_with_real_weights():
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    classify = transformers.pipeline("text-classification", name, device="cpu")
    expected = classify(SENTENCES)
    classify.model.compile(backend="vkengine", fullgraph=True)
    actual = ran_on_the_device(classify, SENTENCES)
    assert [x["label"] for x in actual] == ["POSITIVE", "NEGATIVE"]
    assert [x["score"] for x in actual] == pytest.approx([x["score"] for x in expected], abs=1e-5)


@pytest.mark.large
def test_a_sentence_transformer_with_real_weights():
    library = pytest.importorskip("sentence_transformers", reason="needs the `export` extra")
    model = library.SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
    batches = [SENTENCES, SENTENCES[:1] * 3]
    expected = list(map(model.encode, batches))
    model.compile(backend="vkengine")
    for batch, vectors in zip(batches, expected, strict=True):
        assert ran_on_the_device(model.encode, batch) == pytest.approx(vectors, abs=1e-5)


@pytest.mark.large
def test_generation_with_real_weights():
    write = transformers.pipeline("text-generation", "distilbert/distilgpt2", device="cpu")
    options = {"max_new_tokens": 6, "do_sample": False}
    expected = write("The capital of France", **options)
    write.model.forward = torch.compile(write.model.forward, backend="vkengine", fullgraph=True)
    assert ran_on_the_device(lambda: write("The capital of France", **options)) == expected

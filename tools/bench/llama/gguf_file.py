"""A decoder for llama.cpp, in its F16 or Q4_0 format."""

from pathlib import Path

import numpy as np

from tools.bench.llama import sizes
from tools.bench.llama.sizes import Decoder

_SCALE_BYTES = 2  # at the start of each block


def write(decoder: Decoder, path: Path) -> None:
    import gguf

    rng, file = np.random.default_rng(0), gguf.GGUFWriter(path, "llama")
    file.add_context_length(sizes.CONTEXT)
    file.add_embedding_length(decoder.width)
    file.add_block_count(decoder.layers)
    file.add_feed_forward_length(decoder.inner)
    file.add_head_count(decoder.heads)
    file.add_head_count_kv(decoder.key_heads)
    file.add_layer_norm_rms_eps(sizes.EPSILON)
    file.add_rope_dimension_count(decoder.head)
    file.add_rope_freq_base(sizes.ROTARY_BASE)
    file.add_vocab_size(decoder.vocabulary)
    file.add_tokenizer_model("no_vocab")

    def add_matrix(name: str, inputs: int, outputs: int) -> None:
        if not decoder.quantized:
            file.add_tensor(f"{name}.weight", sizes.halves(rng, (outputs, inputs), inputs**-0.5))
            return
        shape = outputs, inputs // sizes.BLOCK, _SCALE_BYTES + sizes.BLOCK // 2
        blocks = sizes.code_pairs(rng, shape)
        blocks.view(np.float16)[..., 0] = sizes.block_scale(inputs)
        format = gguf.GGMLQuantizationType.Q4_0
        file.add_tensor(f"{name}.weight", blocks.reshape(outputs, -1), raw_dtype=format)

    gain = np.ones(decoder.width, np.float32)
    file.add_tensor("token_embd.weight", sizes.halves(rng, (decoder.vocabulary, decoder.width), 1))
    file.add_tensor("output_norm.weight", gain)
    add_matrix("output", decoder.width, decoder.vocabulary)
    for layer in range(decoder.layers):
        for norm in ("attn_norm", "ffn_norm"):
            file.add_tensor(f"blk.{layer}.{norm}.weight", gain)
        for name, shape in decoder.matrices().items():
            add_matrix(f"blk.{layer}.{name}", *shape)
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()

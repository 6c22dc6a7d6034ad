// Weights as rows of packed unsigned codes, lowest bits first. A weight is (code - zero) * scale,
// with one scale and one zero for each block of a row. All three tensors are dense.
#include "tensor.glsl"

const int CHUNK = 16;  // the codes that one load brings; a block holds whole chunks

layout(constant_id = 0) const int BITS = 4;

INPUT(codes, 1)
INPUT(scales, 2)
INPUT(zeros, 3)  // if absent, the middle of the codes' range

PARAMS {
    int rows, blocks, chunks_per_block;
    EXTRA_PARAMS
};

struct Chunk {
    uvec4 words;
    float scale, zero;
};

Chunk load_chunk(int row, int chunk) {
    int block = row * blocks + quotient(chunk, chunks_per_block);
    int index = row * blocks * chunks_per_block + chunk + codes_offset() / (CHUNK * BITS / 8);
    uvec4 words = BITS == 8 ? codes_quads[index] : BITS == 4 ? codes_pairs[index].xyxy : uvec4(codes[index]);
    float zero = zeros_type == ABSENT ? float(1 << BITS - 1) : zeros_load(block);
    return Chunk(words, scales_load(block), zero);
}

// One of a chunk's four quads, before scaling.
vec4 centred(Chunk chunk, int quad) {
    uint word = chunk.words[quad * BITS / 8] >> quad * 4 * BITS % 32;
    uvec4 bits = uvec4(word) >> uvec4(0, 1, 2, 3) * BITS & (1u << BITS) - 1u;
    // As the low bits of 2^23, because converting an integer runs at a fraction of the speed.
    precise vec4 numbers = uintBitsToFloat(bits | 0x4b000000u) - 8388608.0;
    return numbers - chunk.zero;
}

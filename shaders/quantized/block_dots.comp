// The product of outer_products.glsl by integer dot products, for weights that are quantized in blocks.
//
// `a` and `a_scales` come from round_rows.comp. Each run of 32 terms is summed exactly, and then
// scaled into a float32 sum. Codes less their zero must fit a signed byte.
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_integer_dot_product : require

#define CHUNK 16
#include "../matmul/matmul.glsl"
#include "../matmul/block_weights.glsl"
#include "../matmul/fetched_blocks.glsl"

#define CHUNK_WORDS 5  // The last is the scale.
#define Words uint[5]
#include "../matmul/outer_products.glsl"

INPUT(a_scales, 9)

const int RUN = 32;
const uint EACH_BYTE = 0x01010101u, SIGNS = 0x80808080u;

uvec4 next_a[A_LOADS];
uint next_scales[A_LOADS];
Codes next_codes[B_LOADS];

void fetch_a(int load, Chunk chunk) {
    int index = my_rows[load].start + min(chunk.a_offset, channels - CHUNK);
    next_a[load] = a_quads[a_offset() + index >> 4];
    next_scales[load] = FETCH_WORD(a_scales, quotient(index, RUN));
}

void fetch_b(int load, Chunk chunk) { next_codes[load] = fetch_codes(my_columns[load], chunk); }

Words with_scale(uvec4 bytes, uint scale) { return Words(bytes.x, bytes.y, bytes.z, bytes.w, scale); }

Words a_words(int load, Chunk chunk) { return with_scale(next_a[load], chunk.elements > 0 ? next_scales[load] : 0); }

Words b_words(int load, Chunk chunk) {
    Quantized weights = unpacked(next_codes[load], my_columns[load], chunk);
    uvec4 codes = BITS == 8 ? weights.codes : weights.codes.xxyy >> uvec4(0, 4, 0, 4) & CODE_MASK * EACH_BYTE;
    uint zero = zeros_type == ABSENT ? MIDDLE_CODE : uint(weights.zero);
    // With 128 added, no byte borrows from its neighbour.
    return with_scale(codes + (128 - zero) * EACH_BYTE ^ SIGNS, floatBitsToUint(weights.scale));
}

// Converting an integer runs at a fraction of the speed. So a sum starts as the bits of this float,
// whose last place is worth 1.
const float CARRIER = 12582912.0;
ivec4 run_sums[SUMS];

void add_dots(int i, uint left, uvec4 right) {
    [[unroll]] for (int j = 0; j < 4; j++) run_sums[i][j] += dotPacked4x8EXT(int(left), int(right[j]));
}

void add_run(int i, uint left, uvec4 right) {
    precise vec4 exact = intBitsToFloat(run_sums[i]) - CARRIER;
    sums[i] = fma(exact * uintBitsToFloat(left), uintBitsToFloat(right), sums[i]);
}

void multiply_run(int first) {
    [[unroll]] for (int i = 0; i < SUMS; i++) run_sums[i] = ivec4(floatBitsToInt(CARRIER));
    [[unroll]] for (int word = 0; word < RUN / 4; word++) FOR_EACH_SUM(first, word, add_dots(i, left, right))
    FOR_EACH_SUM_AT(first + 4 * WORD_STRIDE, add_run(i, left, right))
}

void multiply(int first) {
    [[dont_unroll]] for (int chunk = 0; chunk < SLICE_CHUNKS; chunk += 2) multiply_run(first + chunk * CHUNK_STRIDE);
}

void main() {
    enter();
    sum_products();
    finish_tile();
}

// The product of outer_products.glsl in float32, for devices or types without matrix units.
#version 450
#extension GL_GOOGLE_include_directive : require

#define CHUNK 4
#include "matmul.glsl"
#include "fetched_blocks.glsl"
#include "outer_products.glsl"

uvec4 next_a[A_LOADS], next_b[B_LOADS];
Codes next_codes[B_LOADS];

void fetch_a(int load, Chunk chunk) {
    next_a[load] = uvec4(0);
    if (has_data(my_rows[load], chunk)) next_a[load] = FETCH_QUAD(a, my_rows[load].start + chunk.a_offset);
}

void fetch_b(int load, Chunk chunk) {
    next_b[load] = uvec4(0);
    if (BITS != 0) next_codes[load] = fetch_codes(my_columns[load], chunk);
    else if (chunk.elements > 0) next_b[load] = FETCH_QUAD(b, my_columns[load] + chunk.b_offset);
}

uvec4 as_words(uint type, uvec4 loaded, Chunk chunk) {
    return floatBitsToUint(trimmed(fetched_floats(type, loaded), chunk));
}

uvec4 a_words(int load, Chunk chunk) { return as_words(a_type, next_a[load], chunk); }

uvec4 b_words(int load, Chunk chunk) {
    if (BITS == 0) return as_words(b_type, next_b[load], chunk);
    Quantized weights = unpacked(next_codes[load], my_columns[load], chunk);
    return floatBitsToUint(centred_codes(weights.codes.x, 0, weights.zero) * weights.scale);
}

void multiply(int first) {
    [[unroll]] for (int word = 0; word < 4 * SLICE_CHUNKS; word++) {
        FOR_EACH_SUM(first, word, sums[i] = fma(vec4(uintBitsToFloat(left)), uintBitsToFloat(right), sums[i]))
    }
}

void main() {
    enter();
    sum_products();
    finish_tile();
}

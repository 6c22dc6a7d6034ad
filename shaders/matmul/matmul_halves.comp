// The product of outer_products.glsl on pairs of float16, which many GPUs multiply twice as fast.
//
// Each half of a pair sums at most 16 products in float16, and the pair then joins a float32 sum.
// Those short sums can leave float16's range where the result does not. A tile that shows signs of
// that is summed again in float32.
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require

#define CHUNK 8
#include "matmul.glsl"
#include "fetched_blocks.glsl"
#include "outer_products.glsl"

layout(constant_id = 297) const bool NEEDS_HALF_SUBNORMALS = true;  // See tailoring.py.

uvec4 next_a[A_LOADS], next_b[B_LOADS];
Codes next_codes[B_LOADS];
bool in_float32;
shared uint highest_magnitude;

void fetch_a(int load, Chunk chunk) {
    next_a[load] = uvec4(0);
    if (has_data(my_rows[load], chunk)) next_a[load] = a_quads[a_offset() + my_rows[load].start + chunk.a_offset >> 3];
}

void fetch_b(int load, Chunk chunk) {
    next_b[load] = uvec4(0);
    if (BITS != 0) next_codes[load] = fetch_codes(my_columns[load], chunk);
    else if (chunk.elements > 0) next_b[load] = b_quads[b_offset() + my_columns[load] + chunk.b_offset >> 3];
}

// What lies beyond the last channel may be anything, NaN too.
uvec4 trimmed(uvec4 words, Chunk chunk) {
    uvec4 half_the_bits = uvec4(clamp(chunk.elements - ivec4(0, 2, 4, 6), 0, 2)) * 8;
    return RAGGED ? words & ~(uvec4(~0u) << half_the_bits << half_the_bits) : words;
}

uvec4 a_words(int load, Chunk chunk) { return trimmed(next_a[load], chunk); }

// Two codes from bit `first` of a word, by the method of `centred_codes`.
f16vec2 centred_pair(uint word, int first) {
    const int PLACE = BITS == 8 ? 0 : BITS;  // of the second, in its half
    const uint CARRIERS = 25u << 10 | 25u - PLACE << 26;  // 1024, whose last place is worth 1, and less
    uint both = BITS == 8 ? (word >> first & 0xffffu) * 0x100u & 0xff0000u | word >> first & 0xffu
                          : (word >> (first & 16) & 0xffffu) * 0x10001u >> (first & 15);
    f16vec2 offsets = unpackFloat2x16(CARRIERS) + float16_t(zeros_type == ABSENT ? float(MIDDLE_CODE) : 0.0);
    precise f16vec2 codes = unpackFloat2x16(both & (CODE_MASK | CODE_MASK << 16 + PLACE) | CARRIERS) - offsets;
    return codes;
}

uvec4 b_words(int load, Chunk chunk) {
    if (BITS == 0) return trimmed(next_b[load], chunk);
    Quantized weights = unpacked(next_codes[load], my_columns[load], chunk);
    uvec4 words;
    [[unroll]] for (int pair = 0; pair < 4; pair++) {
        f16vec2 codes = centred_pair(weights.codes[pair * BITS / 16], 2 * pair * BITS % 32);
        if (zeros_type != ABSENT) codes -= float16_t(weights.zero);
        words[pair] = packFloat2x16(codes * float16_t(weights.scale));
    }
    return words;
}

const int RUN_CHUNKS = SLICE_CHUNKS < 4 ? SLICE_CHUNKS : 4;  // A slice has one run in a step, or two.
f16vec2 short_sums[SUMS][4];

void add_pairs(int i, uint left, uvec4 right) {
    [[unroll]] for (int j = 0; j < 4; j++) {
        short_sums[i][j] = fma(unpackFloat2x16(left), unpackFloat2x16(right[j]), short_sums[i][j]);
    }
}

void add_widened(int i, uint left, uvec4 right) {
    [[unroll]] for (int j = 0; j < 4; j++) sums[i][j] += dot(unpackHalf2x16(left), unpackHalf2x16(right[j]));
}

void multiply_run(int first) {
    [[unroll]] for (int i = 0; i < 4 * SUMS; i++) short_sums[i / 4][i % 4] = f16vec2(0.0);
    [[unroll]] for (int word = 0; word < 4 * RUN_CHUNKS; word++) FOR_EACH_SUM(first, word, add_pairs(i, left, right))
    [[unroll]] for (int i = 0; i < 4 * SUMS; i++) {
        f16vec2 pair = short_sums[i / 4][i % 4];
        sums[i / 4][i % 4] += float(pair.x) + float(pair.y);
    }
}

void multiply(int first) {
    if (in_float32) {
        [[dont_unroll]] for (int word = 0; word < 4 * SLICE_CHUNKS; word++) {
            FOR_EACH_SUM(first, word, add_widened(i, left, right))
        }
        return;
    }
    multiply_run(first);
    if (SLICE_CHUNKS > RUN_CHUNKS) multiply_run(first + RUN_CHUNKS * CHUNK_STRIDE);
}

// Overflow leaves a sum infinite or NaN. Underflow costs each product up to 2^-25, which matters
// only if all of the tile's sums are small.
bool stayed_in_range() {
    uvec4 highest = uvec4(0);
    [[unroll]] for (int i = 0; i < SUMS; i++) highest = max(highest, MAGNITUDE_BITS(sums[i]));
    atomicMax(highest_magnitude, max(max(highest.x, highest.y), max(highest.z, highest.w)));
    barrier();
    float smallest = exp2(-12.0) * sqrt(float(TAPS * channels));
    return highest_magnitude >= floatBitsToUint(smallest) && highest_magnitude < floatBitsToUint(INFINITY);
}

void main() {
    enter();
    if (THREAD == 0) highest_magnitude = 0;
    barrier();
    in_float32 = false;
    sum_products();
    if (!stayed_in_range()) {
        in_float32 = true;
        sum_products();
    }
    finish_tile();
}

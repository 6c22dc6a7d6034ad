// y = the codes b of block_weights.glsl, in the order of block_strips.glsl. A workgroup is one
// subgroup, and makes four fragments by way of shared memory.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "packed_weights.glsl"
#include "tensor.glsl"

OUTPUT(y, 0)
INPUT(b, 6)

layout(local_size_x_id = 20) in;
layout(constant_id = 20) const int THREADS = 32;
layout(constant_id = 15) const int BITS = 4;

PARAMS { int columns, column_bytes, groups; };  // A strip has `groups` times four fragments.

const int LINE = FRAGMENT_DEPTH / 8, FRAGMENT_WORDS = BITS / 4;
const uint PAIR_MASK = ((1u << BITS) - 1u) * 0x10001u;

shared uvec4 staging[FRAGMENT_CHUNKS];

// Eight codes as the low bits of ordinary float16 numbers, which no device flushes to zero.
uvec4 load_chunk(int column, int depth) {
    uvec4 chunk = uvec4(0x64006400u);
    int byte = depth * BITS / 8;
    if (column >= columns || byte >= column_bytes) return chunk;
    int first = b_offset() + column * column_bytes + byte >> 2;
    [[unroll]] for (int i = 0; i < 8; i++) {
        uint code = bitfieldExtract(b[first + i * BITS / 32], i * BITS % 32, BITS);
        chunk[i / 2] |= code << i % 2 * 16;
    }
    return chunk;
}

void main() {
    int strip = GROUP_INDEX, group = take_coordinate(strip, groups);
    for (int k = 0; k < 4; k++) {
        int depth = (4 * group + k) * FRAGMENT_DEPTH + LANE % LINE * 8;
        barrier();
        staging[LANE] = load_chunk(strip * FRAGMENT_COLUMNS + LANE / LINE, depth);
        barrier();
        RIGHT right;
        coopMatLoad(right, staging, 0, LINE, BY_COLUMNS);
        uvec4 pairs = my_chunk(right) & PAIR_MASK;
        [[unroll]] for (int i = 0; i < 4; i++) pairs[i] <<= i * BITS % 16;
        uvec2 words = pairs.xz | pairs.yw;
        int first = (y_offset() >> 2) + ((GROUP_INDEX * SUBGROUP_SIZE + LANE) * 4 + k) * FRAGMENT_WORDS;
        y[first] = BITS == 4 ? words.x | words.y : words.x;
        if (BITS == 8) y[first + 1] = words.y;
    }
}

// The bits of the largest magnitudes in float16 q, k and v, for each batch and PEAK_ROWS rows.
//
// The operands are those of attention.comp. A workgroup writes one quad of y.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "scoring.glsl"

const int THREADS = 256;
layout(local_size_x = THREADS) in;
layout(constant_id = 21) const int HEAD_DEPTH = 64;
layout(constant_id = 28) const int PEAK_ROWS = 1;
const int CHUNKS = HEAD_DEPTH / 8;

shared uint found[3];

uint peak_of(uvec4 halves) {
    uvec4 each = max(halves & 0x7fffu, halves >> 16 & 0x7fffu);
    return max(max(each.x, each.y), max(each.z, each.w));
}

void main() {
    int batch = GROUP_INDEX, first = take_coordinate(batch, ceil_div(max(rows, keys), PEAK_ROWS)) * PEAK_ROWS;
    enter_batch(batch);
    if (LOCAL_INDEX < 3) found[LOCAL_INDEX] = 0;
    barrier();
    uvec3 peak = uvec3(0);
    [[unroll]] for (int i = 0; i < PEAK_ROWS * CHUNKS; i += THREADS) {
        int row = first + (i + LOCAL_INDEX) / CHUNKS, chunk = (i + LOCAL_INDEX) % CHUNKS;
        int query = min(row, rows - 1), key = min(row, keys - 1);
        peak = max(peak, uvec3(peak_of(q_quads[(q_offset() + row_start(Q, query) >> 3) + chunk]),
                               peak_of(k_quads[(k_offset() + origins[K] + key * k_stride >> 3) + chunk]),
                               peak_of(v_quads[(v_offset() + origins[V] + key * v_stride >> 3) + chunk])));
    }
    [[unroll]] for (int i = 0; i < 3; i++) atomicMax(found[i], peak[i]);
    barrier();
    if (LOCAL_INDEX == 0) y_store_raw4(4 * GROUP_INDEX, quad_of(uvec4(found[0], found[1], found[2], 0)));
}

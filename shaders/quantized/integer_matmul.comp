// y = (a - a_zero) @ (b - b_zero), exactly, for 8-bit matrices with a batch axis and any strides.
// There is a zero point for each row of a and each column of b. y is dense int32.
//
// A workgroup makes a square tile, and an invocation 4x4 of it. The sums of one stretch of the
// depth stay below 2^24, so float arithmetic, which GPUs do fastest, is exact for them.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "tensor.glsl"

const int DEPTH = 32;

layout(local_size_x_id = 0) in;
layout(constant_id = 0) const int THREADS = 256;
layout(constant_id = 1) const int QUADS = 16;  // along a side of the tile; the root of THREADS
layout(constant_id = 2) const uint A_ACCESS = STRIDED;  // along the depth
layout(constant_id = 3) const uint B_ACCESS = STRIDED;  // along the columns

OUTPUT(y, 0)
INPUT(a, 1)
INPUT(b, 2)
INPUT(a_zero, 3)
INPUT(b_zero, 4)

PARAMS {
    ivec3 a_strides, b_strides, a_zero_strides, b_zero_strides, y_strides;
    int rows, columns, depth;
    bool accumulates;  // a long depth takes several dispatches
};

shared vec4 a_tile[4 * QUADS][DEPTH / 4 + 1];  // The extra quad spreads rows over the banks.
shared vec4 b_tile[DEPTH][QUADS];

int weigh(ivec3 strides, int batch, int row, int column) {
    return batch * strides.x + row * strides.y + column * strides.z;
}

vec4 read_a(int batch, int row, int k) {
    if (row >= rows || k >= depth) return vec4(0.0);
    Quad raw = a_fetch(A_ACCESS, weigh(a_strides, batch, row, k), a_strides.z, min(4, depth - k));
    return decode(a_type, raw.low) - a_zero_load(weigh(a_zero_strides, batch, row, 0));
}

// Zero beyond the depth, which cancels whatever read_a finds there.
vec4 read_b(int batch, int k, int column, vec4 zero) {
    if (column >= columns || k >= depth) return vec4(0.0);
    Quad raw = b_fetch(B_ACCESS, weigh(b_strides, batch, k, column), b_strides.z, min(4, columns - column));
    return decode(b_type, raw.low) - zero;
}

void main() {
    int batch = GROUP_INDEX, across = LOCAL_INDEX % QUADS, down = LOCAL_INDEX / QUADS;
    int column = 4 * (QUADS * take_coordinate(batch, ceil_div(columns, 4 * QUADS)) + across);
    int first_row = 4 * QUADS * take_coordinate(batch, ceil_div(rows, 4 * QUADS));
    int count = clamp(columns - column, 1, 4);
    int zero_index = weigh(b_zero_strides, batch, 0, min(column, columns - 1));
    vec4 zero = decode(b_zero_type, b_zero_fetch(STRIDED, zero_index, b_zero_strides.z, count).low);

    ivec4 totals[4] = ivec4[](ivec4(0), ivec4(0), ivec4(0), ivec4(0));
    for (int start = 0; start < depth; start += DEPTH) {
        [[unroll]] for (int pass = 0; pass < DEPTH / QUADS; pass++) {
            int item = pass * THREADS + LOCAL_INDEX, row = item / (DEPTH / 4), quad = item % (DEPTH / 4);
            a_tile[row][quad] = read_a(batch, first_row + row, start + 4 * quad);
            int k = pass * QUADS + down;
            b_tile[k][across] = read_b(batch, start + k, column, zero);
        }
        barrier();
        mat4 sums = mat4(0.0);
        for (int quad = 0; quad < DEPTH / 4; quad++) {
            mat4 right = mat4(b_tile[4 * quad][across], b_tile[4 * quad + 1][across],
                              b_tile[4 * quad + 2][across], b_tile[4 * quad + 3][across]);
            [[unroll]] for (int i = 0; i < 4; i++) sums[i] += right * a_tile[4 * down + i][quad];
        }
        [[unroll]] for (int i = 0; i < 4; i++) totals[i] += ivec4(sums[i]);
        barrier();
    }
    [[unroll]] for (int i = 0; i < 4; i++) {
        int row = first_row + 4 * down + i, index = weigh(y_strides, batch, row, column);
        if (row >= rows || column >= columns) continue;
        uvec4 earlier = accumulates ? y_fetch(STRIDED, index, 1, count).low : uvec4(0);
        y_put(STRIDED, index, 1, count, quad_of(earlier + uvec4(totals[i])));
    }
}

// The product of integer_product.glsl by dot products of four bytes, or else by plain arithmetic.
//
// An invocation owns four neighbouring columns of PART_ROWS rows, which are interleaved with those of
// its neighbours. With SLICES above 1, several invocations share them and split each step.
#version 450
#extension GL_GOOGLE_include_directive : require

#define THREAD int(gl_LocalInvocationID.x & uint(THREADS - 1))
#define SPREAD 1
#include "integer_product.glsl"

const int DOWN = TILE_ROWS / PART_ROWS;  // in invocations

// Neighbours read consecutive rows and the same columns, so their reads never share a bank.
#define MY_ROW (THREAD % DOWN)
#define MY_QUAD (THREAD / DOWN % QUADS)
#define SLICE (THREAD / (DOWN * QUADS))

ivec4 sums[PART_ROWS];

void clear_sums() {
    [[unroll]] for (int i = 0; i < PART_ROWS; i++) sums[i] = ivec4(0);
}

void multiply() {
    [[unroll]] for (int k = 0; k < CHUNKS / SLICES; k++) {
        int start = k * SLICES + SLICE;
        uvec4 right[4];
        [[unroll]] for (int j = 0; j < 4; j++) {
            right[j] = staging[(TILE_ROWS + 4 * MY_QUAD + j) * LINE + start];
        }
        [[unroll]] for (int i = 0; i < PART_ROWS; i++) {
            uvec4 left = staging[(i * DOWN + MY_ROW) * LINE + start];
            [[unroll]] for (int j = 0; j < 4; j++) sums[i][j] = add_products(sums[i][j], left, right[j]);
        }
    }
}

void stage_sums() {
    [[unroll]] for (int i = 0; i < PART_ROWS; i++) {
        staging[result_index(SLICE, i * DOWN + MY_ROW, MY_QUAD)] = uvec4(sums[i]);
    }
}

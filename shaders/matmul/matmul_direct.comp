// y = epilogue(a b) for products with a side too short for tiles, such as matrix times vector. See
// matmul.glsl for layouts.
//
// Operands come straight from memory, since they are hardly reused. SLICES neighbouring invocations
// share PART_ROWS x 4 results, take turns along the sum, and add up through shared memory.
#version 450
#extension GL_GOOGLE_include_directive : require

#define CHUNK 4
#include "matmul.glsl"

layout(local_size_x_id = 20) in;
layout(constant_id = 20) const int THREADS = 128;
layout(constant_id = 21) const int TILE_ROWS = 1;
layout(constant_id = 22) const int TILE_COLUMNS = 16;
layout(constant_id = 23) const int TILE_DEPTH = 512;
layout(constant_id = 24) const int PART_ROWS = 1;
layout(constant_id = 26) const int SLICES = 32;
layout(constant_id = 28) const int SHARED_CHUNKS = 1;

shared vec4 partial_sums[SHARED_CHUNKS];

void main() {
    ivec2 tile = enter_tile(ivec2(TILE_ROWS, TILE_COLUMNS));
    int part = LOCAL_INDEX, slice = take_coordinate(part, SLICES);
    int column = tile.y + 4 * take_coordinate(part, TILE_COLUMNS / 4);
    // Where a workgroup provably shares its rows, lavapipe loads them once and not for each lane.
    int first_row = TILE_ROWS == PART_ROWS ? tile.x : tile.x + part * PART_ROWS;
    Row my_rows[PART_ROWS];
    vec4 sums[PART_ROWS];
    [[unroll]] for (int i = 0; i < PART_ROWS; i++) {
        my_rows[i] = locate_row(first_row + i);
        sums[i] = vec4(0.0);
    }
    ivec4 my_columns;
    [[unroll]] for (int j = 0; j < 4; j++) my_columns[j] = locate_column(column + j);

    [[dont_unroll]] for (int first = 0; first < total_chunks(); first += TILE_DEPTH / CHUNK) {
        [[unroll]] for (int k = 0; k < TILE_DEPTH / CHUNK; k += SLICES) {
            Chunk chunk = locate_chunk(first + k + slice);
            mat4 right;
            [[unroll]] for (int j = 0; j < 4; j++) right[j] = load_b(my_columns[j], chunk);
            [[unroll]] for (int i = 0; i < PART_ROWS; i++) {
                accumulate(sums[i], load_a(my_rows[i], chunk), right);
            }
        }
    }

    [[unroll]] for (int gap = SLICES / 2; gap > 0; gap /= 2) {
        [[unroll]] for (int i = 0; i < PART_ROWS; i++) {
            if (slice >= gap && slice < 2 * gap) partial_sums[i * THREADS + LOCAL_INDEX] = sums[i];
        }
        barrier();
        [[unroll]] for (int i = 0; i < PART_ROWS; i++) {
            if (slice < gap) sums[i] += partial_sums[i * THREADS + LOCAL_INDEX + gap];
        }
    }
    if (slice != 0) return;
    [[unroll]] for (int i = 0; i < PART_ROWS; i++) {
        finish(first_row + i, column, sums[i], fetch_extras(first_row + i, column));
    }
}

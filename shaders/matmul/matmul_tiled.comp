// y = epilogue(a b) in float32 registers, for devices or types without matrix units. See
// matmul.glsl for layouts.
//
// A workgroup owns a tile of y, and steps along the sum with the operands in shared memory, loaded
// a step ahead. An invocation owns PART_ROWS x PART_COLUMNS results, interleaved with those of its
// neighbours. With SLICES above 1, several invocations share them and split each step.
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_KHR_shader_subgroup_basic : require

#define CHUNK 4
#include "matmul.glsl"

layout(local_size_x_id = 20) in;
layout(constant_id = 20) const int THREADS = 256;
layout(constant_id = 21) const int TILE_ROWS = 128;
layout(constant_id = 22) const int TILE_COLUMNS = 128;
layout(constant_id = 23) const int TILE_DEPTH = 16;
layout(constant_id = 24) const int PART_ROWS = 8;
layout(constant_id = 25) const int PART_COLUMNS = 8;
layout(constant_id = 26) const int SLICES = 1;
layout(constant_id = 28) const int SHARED_CHUNKS = 1;

const int CHUNKS = TILE_DEPTH / CHUNK;
const int LINE = CHUNKS + 1;  // The spare chunk spreads consecutive lines over all banks.
const int LINES_AT_ONCE = THREADS / CHUNKS;
const int A_LOADS = TILE_ROWS / LINES_AT_ONCE, B_LOADS = TILE_COLUMNS / LINES_AT_ONCE;
const int DOWN = TILE_ROWS / PART_ROWS, ACROSS = TILE_COLUMNS / PART_COLUMNS;  // in invocations
const int QUADS = PART_COLUMNS / 4, TILE_QUADS = TILE_COLUMNS / 4;

#define THREAD int(gl_LocalInvocationID.x & uint(THREADS - 1))

shared vec4 staging[SHARED_CHUNKS];

Row my_rows[A_LOADS];
int my_columns[B_LOADS];
vec4 next_a[A_LOADS], next_b[B_LOADS];

void fetch(int step) {
    Chunk chunk = locate_chunk(step * CHUNKS + THREAD % CHUNKS);
    [[unroll]] for (int i = 0; i < A_LOADS; i++) next_a[i] = load_a(my_rows[i], chunk);
    [[unroll]] for (int i = 0; i < B_LOADS; i++) next_b[i] = load_b(my_columns[i], chunk);
}

void place() {
    int index = THREAD / CHUNKS * LINE + THREAD % CHUNKS;
    [[unroll]] for (int i = 0; i < A_LOADS; i++) {
        staging[index + i * LINES_AT_ONCE * LINE] = next_a[i];
    }
    [[unroll]] for (int i = 0; i < B_LOADS; i++) {
        staging[index + (TILE_ROWS + i * LINES_AT_ONCE) * LINE] = next_b[i];
    }
    subgroupBarrier();  // for the reason given at `advance` in matmul_coopmat.comp
}

vec4 sum_of_slices(int i) {
    vec4 total = vec4(0.0);
    [[unroll]] for (int slice = 0; slice < SLICES; slice++) {
        total += staging[i * THREADS + slice * ACROSS * DOWN + THREAD % (ACROSS * DOWN)];
    }
    return total;
}

void main() {
    ivec2 tile = enter_tile(ivec2(TILE_ROWS, TILE_COLUMNS));
    // Four neighbours form a square, so that shared memory can serve each pair with one read.
    int my_quad = THREAD % 2 + THREAD / 4 % (ACROSS / 2) * 2;
    int my_row = THREAD / 2 % 2 + THREAD / (2 * ACROSS) % (DOWN / 2) * 2;
    int slice = THREAD / (ACROSS * DOWN);
    [[unroll]] for (int i = 0; i < A_LOADS; i++) {
        my_rows[i] = locate_row(tile.x + THREAD / CHUNKS + i * LINES_AT_ONCE);
    }
    // Columns are dealt out by their place in a quad, so that neighbours read consecutive lines.
    [[unroll]] for (int i = 0; i < B_LOADS; i++) {
        int line = THREAD / CHUNKS + i * LINES_AT_ONCE;
        my_columns[i] = locate_column(tile.y + line % TILE_QUADS * 4 + line / TILE_QUADS);
    }
    vec4 sums[PART_ROWS * QUADS];
    [[unroll]] for (int i = 0; i < PART_ROWS * QUADS; i++) sums[i] = vec4(0.0);

    int steps = ceil_div(total_chunks(), CHUNKS);
    fetch(0);
    place();
    [[dont_unroll]] for (int step = 0; step < steps; step++) {
        fetch(step + 1);
        barrier();
        [[unroll]] for (int k = 0; k < CHUNKS / SLICES; k++) {
            int start = k * SLICES + slice;
            mat4 right[QUADS];
            [[unroll]] for (int j = 0; j < 4 * QUADS; j++) {
                int line = TILE_ROWS + j % 4 * TILE_QUADS + j / 4 * ACROSS + my_quad;
                right[j / 4][j % 4] = staging[start + line * LINE];
            }
            [[unroll]] for (int i = 0; i < PART_ROWS; i++) {
                vec4 left = staging[start + (i * DOWN + my_row) * LINE];
                [[unroll]] for (int j = 0; j < QUADS; j++) {
                    accumulate(sums[i * QUADS + j], left, right[j]);
                }
            }
        }
        barrier();
        place();
    }

    if (SLICES > 1) {
        barrier();
        [[unroll]] for (int i = 0; i < PART_ROWS * QUADS; i++) {
            staging[i * THREADS + THREAD] = sums[i];
        }
        barrier();
    }
    // Compilers refuse to unroll many copies of a long epilogue, and a loop that indexed `sums`
    // would move them out of registers for the whole product. So each turn first picks out a few.
    const int MINE = PART_ROWS * QUADS / SLICES, AT_ONCE = MINE < 4 ? MINE : 4;
    [[dont_unroll]] for (int turn = 0; turn < MINE / AT_ONCE; turn++) {
        vec4 totals[AT_ONCE];
        [[unroll]] for (int i = 0; i < MINE; i++) {
            if (i < AT_ONCE || i / AT_ONCE == turn) totals[i % AT_ONCE] = sums[i];
        }
        ivec2 places[AT_ONCE];
        mat4 extras[AT_ONCE];
        [[unroll]] for (int j = 0; j < AT_ONCE; j++) {
            int i = (turn * AT_ONCE + j) * SLICES + slice;
            places[j] = tile + ivec2(i / QUADS * DOWN + my_row, (i % QUADS * ACROSS + my_quad) * 4);
            extras[j] = fetch_extras(places[j].x, places[j].y);
            if (SLICES > 1) totals[j] = sum_of_slices(i);
        }
        [[unroll]] for (int j = 0; j < AT_ONCE; j++) {
            finish(places[j].x, places[j].y, totals[j], extras[j]);
        }
    }
}

// y = epilogue(a b) in float16 on matrix units, summed in float32. See product.glsl for layouts.
//
// A workgroup owns a tile of y, and steps along the sum. Each step's operands are loaded into
// registers during the step before, then placed in shared memory. Subgroups divide the tile into
// parts; with SLICES above 1, several share a part and split each step, which keeps small products
// busy. Results leave through shared memory, since the layout of a matrix's elements is opaque.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "fragments.glsl"
#define CHUNK 8
#include "product.glsl"

layout(local_size_x_id = 20) in;
layout(constant_id = 20) const int THREADS = 128;
layout(constant_id = 21) const int TILE_ROWS = 128;
layout(constant_id = 22) const int TILE_COLUMNS = 128;
layout(constant_id = 23) const int TILE_DEPTH = 32;
layout(constant_id = 24) const int PART_ROWS = 64;
layout(constant_id = 25) const int PART_COLUMNS = 64;
layout(constant_id = 26) const int SLICES = 1;
layout(constant_id = 28) const int SHARED_CHUNKS = 1;

const int CHUNKS = TILE_DEPTH / CHUNK;
const int LINE = CHUNKS + 1;  // The spare chunk spreads consecutive lines over all banks.
const int LINES_AT_ONCE = THREADS / CHUNKS;
const int A_LOADS = TILE_ROWS / LINES_AT_ONCE, B_LOADS = TILE_COLUMNS / LINES_AT_ONCE;
const int DOWN = PART_ROWS / FRAGMENT_ROWS, ACROSS = PART_COLUMNS / FRAGMENT_COLUMNS;

shared uvec4 staging[SHARED_CHUNKS];

Row my_rows[A_LOADS];  // These starts count chunks from the binding's.
int my_columns[B_LOADS];
uvec4 next_a[A_LOADS], next_b[B_LOADS];
int next_elements;

// The loads stay conditional even where they cannot fail: compilers move unconditional ones down
// to their first use, and then nothing hides their latency.
void fetch(int step) {
    Chunk chunk = locate_chunk(step * CHUNKS + THREAD % CHUNKS);
    next_elements = chunk.elements;
    [[unroll]] for (int i = 0; i < A_LOADS; i++) {
        next_a[i] = uvec4(0);
        if (has_data(my_rows[i], chunk)) {
            next_a[i] = a_quads[my_rows[i].start + (chunk.a_offset >> 3)];
        }
    }
    [[unroll]] for (int i = 0; i < B_LOADS; i++) {
        next_b[i] = uvec4(0);
        if (chunk.elements > 0) next_b[i] = b_quads[my_columns[i] + (chunk.b_offset >> 3)];
    }
}

void place() {
    uvec4 mask = RAGGED ? first_halves(next_elements) : uvec4(~0u);
    int index = THREAD / CHUNKS * LINE + THREAD % CHUNKS;
    [[unroll]] for (int i = 0; i < A_LOADS; i++) {
        staging[index + i * LINES_AT_ONCE * LINE] = next_a[i] & mask;
    }
    [[unroll]] for (int i = 0; i < B_LOADS; i++) {
        staging[index + (TILE_ROWS + i * LINES_AT_ONCE) * LINE] = next_b[i] & mask;
    }
    barrier();
}

void main() {
    ivec2 tile = enter_tile(ivec2(TILE_ROWS, TILE_COLUMNS));
    int slice = SUBGROUP % SLICES, part = SUBGROUP / SLICES;
    int part_row = part / (TILE_COLUMNS / PART_COLUMNS) * PART_ROWS;
    int part_column = part % (TILE_COLUMNS / PART_COLUMNS) * PART_COLUMNS;
    [[unroll]] for (int i = 0; i < A_LOADS; i++) {
        my_rows[i] = locate_row(tile.x + THREAD / CHUNKS + i * LINES_AT_ONCE);
        my_rows[i].start = my_rows[i].start + a_offset() >> 3;
    }
    [[unroll]] for (int i = 0; i < B_LOADS; i++) {
        int start = locate_column(tile.y + THREAD / CHUNKS + i * LINES_AT_ONCE);
        my_columns[i] = start + b_offset() >> 3;
    }
    SUMS sums[DOWN * ACROSS];
    [[unroll]] for (int i = 0; i < DOWN * ACROSS; i++) sums[i] = SUMS(0.0);

    int steps = ceil_div(total_chunks(), CHUNKS);
    fetch(0);
    place();
    [[dont_unroll]] for (int step = 0; step < steps; step++) {
        fetch(step + 1);
        [[unroll]] for (int k = 0; k < TILE_DEPTH / FRAGMENT_DEPTH / SLICES; k++) {
            int start = (k * SLICES + slice) * (FRAGMENT_DEPTH / CHUNK);
            RIGHT right[ACROSS];
            [[unroll]] for (int j = 0; j < ACROSS; j++) {
                int line = TILE_ROWS + part_column + j * FRAGMENT_COLUMNS;
                coopMatLoad(right[j], staging, start + line * LINE, LINE, BY_COLUMNS);
            }
            [[unroll]] for (int i = 0; i < DOWN; i++) {
                LEFT left;
                int line = part_row + i * FRAGMENT_ROWS;
                coopMatLoad(left, staging, start + line * LINE, LINE, BY_ROWS);
                [[unroll]] for (int j = 0; j < ACROSS; j++) {
                    sums[i * ACROSS + j] = coopMatMulAdd(left, right[j], sums[i * ACROSS + j]);
                }
            }
        }
        barrier();
        place();
    }

    // One strip of fragments at a time, which the subgroups of a part then finish together. A row
    // past the edge holds the same sums as the last one, so storing it there saves a branch.
    const int QUADS = PART_COLUMNS / 4, STRIP_LINE = QUADS + 2, STRIP = FRAGMENT_ROWS * STRIP_LINE;
    const int ROWS_AT_ONCE = SLICES * SUBGROUP_SIZE / QUADS;
    const int TURNS = (FRAGMENT_ROWS + ROWS_AT_ONCE - 1) / ROWS_AT_ONCE;
    int my_quad = THREAD % QUADS, my_row = THREAD / QUADS % ROWS_AT_ONCE;
    int column = tile.y + part_column + 4 * my_quad;
    [[dont_unroll]] for (int strip = 0; strip < DOWN; strip++) {
        int first_row = tile.x + part_row + strip * FRAGMENT_ROWS + my_row;
        mat4 extras[TURNS];
        [[unroll]] for (int turn = 0; turn < TURNS; turn++) {
            extras[turn] = fetch_extras(first_row + turn * ROWS_AT_ONCE, column);
        }
        [[unroll]] for (int i = 0; i < DOWN; i++) {
            if (i == strip) [[unroll]] for (int j = 0; j < ACROSS; j++) {
                int start = SUBGROUP * STRIP + j * (FRAGMENT_COLUMNS / 4);
                coopMatStore(sums[i * ACROSS + j], staging, start, STRIP_LINE, BY_ROWS);
            }
        }
        if (SLICES == 1) subgroupBarrier(); else barrier();
        if (column < columns && my_row < FRAGMENT_ROWS) {
            [[unroll]] for (int turn = 0; turn < TURNS; turn++) {
                int line = turn * ROWS_AT_ONCE + my_row;
                int index = part * SLICES * STRIP + line * STRIP_LINE + my_quad;
                vec4 total = uintBitsToFloat(staging[index]);
                [[unroll]] for (int other = 1; other < SLICES; other++) {
                    total += uintBitsToFloat(staging[index + other * STRIP]);
                }
                int row = min(first_row + turn * ROWS_AT_ONCE, rows - 1);
                write_inside(row, column, apply_epilogue(total, extras[turn]));
            }
        }
        if (SLICES == 1) subgroupBarrier(); else barrier();
    }
}

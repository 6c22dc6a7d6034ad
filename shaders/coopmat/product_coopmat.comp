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
layout(constant_id = 27) const int BUFFERS = 1;  // Two save a barrier in each step.
layout(constant_id = 28) const int SHARED_CHUNKS = 1;

const int CHUNKS = TILE_DEPTH / CHUNK;
const int LINE = CHUNKS + 1;  // The spare chunk spreads consecutive lines over all banks.
const int BUFFER = (TILE_ROWS + TILE_COLUMNS) * LINE;
const int LINES_AT_ONCE = THREADS / CHUNKS;
const int A_LOADS = TILE_ROWS / LINES_AT_ONCE, B_LOADS = TILE_COLUMNS / LINES_AT_ONCE;
const int DOWN = PART_ROWS / FRAGMENT_ROWS, ACROSS = PART_COLUMNS / FRAGMENT_COLUMNS;

shared uvec4 staging[SHARED_CHUNKS];

Row my_rows[A_LOADS];
int my_columns[B_LOADS];
uvec4 next_a[A_LOADS], next_b[B_LOADS];
int next_elements;

void fetch(int step) {
    Chunk chunk = locate_chunk(step * CHUNKS + THREAD % CHUNKS);
    next_elements = chunk.elements;
    [[unroll]] for (int i = 0; i < A_LOADS; i++) {
        next_a[i] = uvec4(0);
        if (has_data(my_rows[i], chunk)) next_a[i] = a_quads[my_rows[i].start + chunk.a_offset >> 3];
    }
    [[unroll]] for (int i = 0; i < B_LOADS; i++) {
        next_b[i] = uvec4(0);
        if (chunk.elements > 0) next_b[i] = b_quads[my_columns[i] + chunk.b_offset >> 3];
    }
}

void place(int buffer_start) {
    uvec4 mask = RAGGED ? first_halves(next_elements) : uvec4(~0u);
    int index = buffer_start + THREAD / CHUNKS * LINE + THREAD % CHUNKS;
    [[unroll]] for (int i = 0; i < A_LOADS; i++) {
        staging[index + i * LINES_AT_ONCE * LINE] = next_a[i] & mask;
    }
    [[unroll]] for (int i = 0; i < B_LOADS; i++) {
        staging[index + (TILE_ROWS + i * LINES_AT_ONCE) * LINE] = next_b[i] & mask;
    }
}

void main() {
    ivec2 tile = enter_tile(ivec2(TILE_ROWS, TILE_COLUMNS));
    int slice = SUBGROUP % SLICES, part = SUBGROUP / SLICES;
    int part_row = part / (TILE_COLUMNS / PART_COLUMNS) * PART_ROWS;
    int part_column = part % (TILE_COLUMNS / PART_COLUMNS) * PART_COLUMNS;
    [[unroll]] for (int i = 0; i < A_LOADS; i++) {
        my_rows[i] = locate_row(tile.x + THREAD / CHUNKS + i * LINES_AT_ONCE);
        my_rows[i].start += a_offset();
    }
    [[unroll]] for (int i = 0; i < B_LOADS; i++) {
        my_columns[i] = b_offset() + locate_column(tile.y + THREAD / CHUNKS + i * LINES_AT_ONCE);
    }
    SUMS sums[DOWN * ACROSS];
    [[unroll]] for (int i = 0; i < DOWN * ACROSS; i++) sums[i] = SUMS(0.0);

    int steps = ceil_div(total_chunks(), CHUNKS);
    fetch(0);
    [[dont_unroll]] for (int step = 0; step < steps; step++) {
        int buffer_start = step % BUFFERS * BUFFER;
        place(buffer_start);
        barrier();
        fetch(step + 1);
        [[unroll]] for (int k = 0; k < TILE_DEPTH / FRAGMENT_DEPTH / SLICES; k++) {
            int start = buffer_start + (k * SLICES + slice) * (FRAGMENT_DEPTH / CHUNK);
            RIGHT right[ACROSS];
            [[unroll]] for (int j = 0; j < ACROSS; j++) {
                int line = TILE_ROWS + part_column + j * FRAGMENT_COLUMNS;
                coopMatLoad(right[j], staging, start + line * LINE, LINE, BY_COLUMNS);
            }
            [[unroll]] for (int i = 0; i < DOWN; i++) {
                LEFT left;
                coopMatLoad(left, staging, start + (part_row + i * FRAGMENT_ROWS) * LINE, LINE, BY_ROWS);
                [[unroll]] for (int j = 0; j < ACROSS; j++) {
                    sums[i * ACROSS + j] = coopMatMulAdd(left, right[j], sums[i * ACROSS + j]);
                }
            }
        }
        if (BUFFERS == 1) barrier();
    }
    if (BUFFERS > 1) barrier();

    // One strip of fragments at a time, which the subgroups of a part then finish together.
    const int QUADS = PART_COLUMNS / 4, STRIP_LINE = QUADS + 2, STRIP = FRAGMENT_ROWS * STRIP_LINE;
    const int HELPERS = SLICES * SUBGROUP_SIZE;
    const int TURNS = (FRAGMENT_ROWS * QUADS + HELPERS - 1) / HELPERS;
    [[dont_unroll]] for (int strip = 0; strip < DOWN; strip++) {
        ivec2 corner = tile + ivec2(part_row + strip * FRAGMENT_ROWS, part_column);
        mat4 extras[TURNS];
        [[unroll]] for (int turn = 0; turn < TURNS; turn++) {
            int quad = turn * HELPERS + THREAD % HELPERS;
            extras[turn] = fetch_extras(corner.x + quad / QUADS, corner.y + quad % QUADS * 4);
        }
        [[unroll]] for (int i = 0; i < DOWN * ACROSS; i++) {
            int start = SUBGROUP * STRIP + i % ACROSS * (FRAGMENT_COLUMNS / 4);
            if (i / ACROSS == strip) coopMatStore(sums[i], staging, start, STRIP_LINE, BY_ROWS);
        }
        if (SLICES == 1) subgroupBarrier(); else barrier();
        [[unroll]] for (int turn = 0; turn < TURNS; turn++) {
            int quad = turn * HELPERS + THREAD % HELPERS;
            if (FRAGMENT_ROWS * QUADS % HELPERS != 0 && quad >= FRAGMENT_ROWS * QUADS) continue;
            int index = part * SLICES * STRIP + quad / QUADS * STRIP_LINE + quad % QUADS;
            vec4 total = uintBitsToFloat(staging[index]);
            [[unroll]] for (int other = 1; other < SLICES; other++) {
                total += uintBitsToFloat(staging[index + other * STRIP]);
            }
            finish(corner.x + quad / QUADS, corner.y + quad % QUADS * 4, total, extras[turn]);
        }
        if (SLICES == 1) subgroupBarrier(); else barrier();
    }
}

// y = epilogue(a b) in float16 on matrix units, summed in float32. See matmul.glsl for the layout
// of a, and packed_weights.glsl or block_strips.glsl for that of b.
//
// A workgroup owns a tile of y, and steps along the sum. Each step's operands are loaded into
// registers during the step before; a then passes through shared memory, and b stays where it is.
// Subgroups divide the tile into parts; with SLICES above 1, several share a part and split each
// step, which keeps small products busy.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "packed_weights.glsl"
#define CHUNK 8
#include "matmul.glsl"

INPUT(row_numbers, 9)  // If present: for each row of y, the row of a that it comes from.

layout(local_size_x_id = 20) in;
layout(constant_id = 20) const int THREADS = 128;
layout(constant_id = 21) const int TILE_ROWS = 128;
layout(constant_id = 22) const int TILE_COLUMNS = 128;
layout(constant_id = 23) const int TILE_DEPTH = 32;
layout(constant_id = 24) const int PART_ROWS = 64;
layout(constant_id = 25) const int PART_COLUMNS = 64;
layout(constant_id = 26) const int SLICES = 1;
layout(constant_id = 27) const int STAGES = 1;  // A second copy of a's tile saves a barrier.
layout(constant_id = 28) const int SHARED_CHUNKS = 1;

const int CHUNKS = TILE_DEPTH / CHUNK;
const int LINE = CHUNKS + 1;  // The spare chunk spreads consecutive lines over all banks.
const int LINES_AT_ONCE = THREADS / CHUNKS;
const int A_LOADS = (TILE_ROWS + LINES_AT_ONCE - 1) / LINES_AT_ONCE;
// A subgroup's share of one step, in fragments. DEEP divides four, so a strip has all or none.
const int DOWN = PART_ROWS / FRAGMENT_ROWS, ACROSS = PART_COLUMNS / FRAGMENT_COLUMNS;
const int DEEP = TILE_DEPTH / FRAGMENT_DEPTH / SLICES, B_LOADS = DEEP * ACROSS;
const int RUN_LENGTH = DEEP, RUNS = 2 * ACROSS;
#include "block_strips.glsl"

#define SLICE (SUBGROUP % SLICES)
#define PART (SUBGROUP / SLICES)
#define PART_ROW (PART / (TILE_COLUMNS / PART_COLUMNS) * PART_ROWS)
#define PART_COLUMN (PART % (TILE_COLUMNS / PART_COLUMNS) * PART_COLUMNS)

shared uvec4 staging[SHARED_CHUNKS];

Row my_rows[A_LOADS];  // These starts count chunks from the binding's.
int my_columns[ACROSS], my_strips[ACROSS];
uvec4 next_a[A_LOADS], b_chunks[2 * B_LOADS];  // Even and odd steps take turns.
int next_elements;
SUMS sums[DOWN * ACROSS];

int my_line(int i) { return THREAD / CHUNKS + i * LINES_AT_ONCE; }
bool is_in_tile(int i) { return (i + 1) * LINES_AT_ONCE <= TILE_ROWS || my_line(i) < TILE_ROWS; }
int line_start(int side, int line) { return (side % STAGES * TILE_ROWS + line) * LINE; }
int my_depth(int step, int k) { return ((step * SLICES + SLICE) * DEEP + k) * FRAGMENT_DEPTH; }
bool is_summed(int step) { return my_depth(step, 0) < total_chunks() * CHUNK; }

int b_start(int step, int k, int j) {
    return my_strips[j] + my_depth(step, k) * (FRAGMENT_COLUMNS / CHUNK);
}

// The loads stay conditional even where they cannot fail: compilers move unconditional ones down
// to their first use, and then nothing hides their latency.
void fetch(int side, int step) {
    Chunk chunk = locate_chunk(step * CHUNKS + THREAD % CHUNKS);
    next_elements = chunk.elements;
    [[unroll]] for (int i = 0; i < A_LOADS; i++) {
        next_a[i] = uvec4(0);
        if (is_in_tile(i) && has_data(my_rows[i], chunk)) {
            next_a[i] = a_quads[my_rows[i].start + (chunk.a_offset >> 3)];
        }
    }
    if (BITS != 0) [[unroll]] for (int j = 0; j < ACROSS; j++) {
        clear_run(side * ACROSS + j);
        if (my_depth(step, 0) < channels) fetch_run(side * ACROSS + j, my_columns[j], my_depth(step, 0));
    }
    if (BITS != 0 || !in_invocation_order()) return;
    [[unroll]] for (int i = 0; i < B_LOADS; i++) b_chunks[side * B_LOADS + i] = uvec4(0);
    if (is_summed(step)) [[unroll]] for (int i = 0; i < B_LOADS; i++) {
        b_chunks[side * B_LOADS + i] = b_quads[b_start(step, i / ACROSS, i % ACROSS) + LANE];
    }
}

void place(int side) {
    uvec4 mask = RAGGED ? first_halves(next_elements) : uvec4(~0u);
    [[unroll]] for (int i = 0; i < A_LOADS; i++) {
        int index = line_start(side, my_line(i)) + THREAD % CHUNKS;
        if (is_in_tile(i)) staging[index] = next_a[i] & mask;
    }
}

// Where b does not lie in the invocations' order, whole fragments are loaded, which may take four
// times the registers. So each is replaced by the next step's as soon as it has been used.
RIGHT b_fragments[B_LOADS];

bool loads_fragments() { return BITS == 0 && !in_invocation_order(); }

void fetch_fragments(int step, int k) {
    [[unroll]] for (int j = 0; j < ACROSS; j++) {
        int start = is_summed(step) ? b_start(step, k, j) : my_strips[j];
        coopMatLoad(b_fragments[k * ACROSS + j], b_quads, start, FRAGMENT_DEPTH / CHUNK, BY_COLUMNS);
    }
}

RIGHT right_fragment(int side, int k, int j) {
    if (BITS != 0) return expand_fragment(side * ACROSS + j, k);
    if (in_invocation_order()) return from_my_chunk(b_chunks[side * B_LOADS + k * ACROSS + j]);
    return b_fragments[k * ACROSS + j];
}

void multiply(int side, int step) {
    // Only slices pass the end. The branch also keeps compilers from holding two steps' fragments.
    bool branches = SLICES > 1 || RIGHT(0.0).length() > 8;
    if (loads_fragments() && branches && !is_summed(step)) return;
    [[unroll]] for (int k = 0; k < DEEP; k++) {
        RIGHT right[ACROSS];
        [[unroll]] for (int j = 0; j < ACROSS; j++) right[j] = right_fragment(side, k, j);
        [[unroll]] for (int i = 0; i < DOWN; i++) {
            LEFT left;
            int start = line_start(side, PART_ROW + i * FRAGMENT_ROWS) + (my_depth(0, k) >> 3);
            coopMatLoad(left, staging, start, LINE, BY_ROWS);
            [[unroll]] for (int j = 0; j < ACROSS; j++) {
                sums[i * ACROSS + j] = coopMatMulAdd(left, right[j], sums[i * ACROSS + j]);
            }
        }
        if (loads_fragments()) fetch_fragments(step + 1, k);
    }
}

// NVIDIA's code can only wait for all of a loop's loads together. The subgroup barriers pin that
// wait, in `place`, after this step's products and before the next step's loads.
void advance(int side, int step) {
    fetch(1 - side, step + 1);
    barrier();
    multiply(side, step);
    if (STAGES == 1) barrier(); else subgroupBarrier();
    place(1 - side);
    subgroupBarrier();
}

// A row past the edge holds the same sums as the last one, so storing it there saves a branch.
#define IS_STORED(band, row, last_row) true
#include "store_fragments.glsl"

void main() {
    ivec2 tile = enter_tile(ivec2(TILE_ROWS, TILE_COLUMNS));
    [[unroll]] for (int i = 0; i < A_LOADS; i++) {
        int row = tile.x + my_line(i);
        my_rows[i] = locate_row(row);
        if (row_numbers_type != ABSENT) my_rows[i].start = row_start(A, row_numbers_load_int(min(row, rows - 1)));
        my_rows[i].start = my_rows[i].start + a_offset() >> 3;
    }
    [[unroll]] for (int j = 0; j < ACROSS; j++) {
        int column = min(tile.y + PART_COLUMN + j * FRAGMENT_COLUMNS, columns - 1);
        my_columns[j] = column & -FRAGMENT_COLUMNS;
        my_strips[j] = locate_column(my_columns[j]) + b_offset() >> 3;
    }
    [[unroll]] for (int i = 0; i < DOWN * ACROSS; i++) sums[i] = SUMS(0.0);

    int steps = ceil_div(total_chunks(), CHUNKS);
    fetch(0, 0);
    if (loads_fragments()) [[unroll]] for (int k = 0; k < DEEP; k++) fetch_fragments(0, k);
    place(0);
    subgroupBarrier();
    [[dont_unroll]] for (int step = 0; step < steps; step += 2) {
        advance(0, step);
        if (step + 1 == steps) break;
        advance(1, step + 1);
    }
    if (SLICES == 1) barrier();
    finish_part(tile + ivec2(PART_ROW, PART_COLUMN), FRAGMENT_ROWS, rows - 1, 0);
}

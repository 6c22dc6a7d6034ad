// The product of vectors.glsl on matrix units, with weights in strips of halves or of codes.
//
// A workgroup owns ACROSS strips, and its subgroups take turns along the sum. In a turn, a subgroup
// loads DEEP runs of four fragments from each strip, and passes its part of `a` through shared
// memory. Most rows of each product are idle, which costs nothing while memory is the limit.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "packed_weights.glsl"
const int SPAN = 8;
#include "vectors.glsl"
RANGE_FLAG(operand, 12)

layout(constant_id = 25) const int ACROSS = 1;
layout(constant_id = 26) const int DEEP = 1;
layout(constant_id = 28) const int SHARED_CHUNKS = 1;

const int RUN_LENGTH = 4, RUNS = DEEP * ACROSS;
#include "block_strips.glsl"

const int SLICES = THREADS / SUBGROUP_SIZE, RUN_DEPTH = RUN_LENGTH * FRAGMENT_DEPTH;
const int CHUNKS = DEEP * RUN_DEPTH / SPAN, LINE = ROWS == 1 ? 0 : CHUNKS + 1;
const int RESULT_STRIPS = GATED ? ACROSS / 2 : ACROSS, QUADS = FRAGMENT_COLUMNS / 4;
const int A_LOADS = (ROWS * CHUNKS + SUBGROUP_SIZE - 1) / SUBGROUP_SIZE;

// Each subgroup has a share: first for a left operand, whose idle rows hold anything, then for sums.
shared uvec4 staging[SHARED_CHUNKS];
const int SHARE = SHARED_CHUNKS / SLICES;

int my_columns[ACROSS];
uvec4 b_chunks[RUNS * RUN_LENGTH];
SUMS sums[ACROSS];

int b_start(int j, int depth) {
    return b_offset() + my_columns[j] * b_column_stride + depth * FRAGMENT_COLUMNS >> 3;
}

void fetch(int first_depth) {
    [[unroll]] for (int run = 0; run < RUNS; run++) {
        int j = run % ACROSS, depth = first_depth + run / ACROSS * RUN_DEPTH;
        // Beyond the sum's end `a` is zero, so the last run serves. Under a condition, each run's
        // loads would be awaited before the next one's begin.
        if (BITS != 0) fetch_run(run, my_columns[j], min(depth, channels - 1 & -RUN_DEPTH));
        else if (in_invocation_order()) [[unroll]] for (int k = 0; k < RUN_LENGTH; k++) {
            int index = b_start(j, depth) + k * FRAGMENT_CHUNKS + LANE;
            b_chunks[run * RUN_LENGTH + k] = depth < channels ? b_quads[index] : uvec4(0);
        }
    }
}

uvec4 load_chunk(int row, int depth) {
    int first = position_in_a(row, depth);
    if (NORM == NO_NORM) return a_quads[a_offset() + first >> 3];
    vec4 low = normalised(LOAD_QUAD(a, first, 0), row, depth, 0);
    vec4 high = normalised(LOAD_QUAD(a, first, 1), row, depth, 1);
#ifdef BFLOAT16
    return uvec4(join_shorts(encode(BF16, low)), join_shorts(encode(BF16, high)));
#else
    watch_operand(low, 4);
    watch_operand(high, 4);
    return uvec4(pack_halves(low), pack_halves(high));
#endif
}

void place(int first_depth) {
    uvec4 chunks[A_LOADS];
    [[unroll]] for (int i = 0; i < A_LOADS; i++) {
        int index = i * SUBGROUP_SIZE + LANE, depth = first_depth + index % CHUNKS * SPAN;
        chunks[i] = load_chunk(min(index / CHUNKS, ROWS - 1), min(depth, channels - SPAN));
        if (depth >= channels) chunks[i] = uvec4(0);
    }
    [[unroll]] for (int i = 0; i < A_LOADS; i++) {
        int index = i * SUBGROUP_SIZE + LANE;
        if (index < ROWS * CHUNKS) staging[SUBGROUP * SHARE + index / CHUNKS * LINE + index % CHUNKS] = chunks[i];
    }
}

RIGHT right_fragment(int run, int k, int depth) {
    if (BITS != 0) return expand_fragment(run, k);
    if (in_invocation_order()) return from_my_chunk(b_chunks[run * RUN_LENGTH + k]);
    RIGHT right = RIGHT(0.0);
    if (depth < channels) coopMatLoad(right, b_quads, b_start(run % ACROSS, depth), FRAGMENT_DEPTH / 8, BY_COLUMNS);
    return right;
}

void multiply(int first_depth) {
    [[unroll]] for (int k = 0; k < DEEP * RUN_LENGTH; k++) {
        LEFT left;
        coopMatLoad(left, staging, SUBGROUP * SHARE + k * FRAGMENT_DEPTH / SPAN, LINE, BY_ROWS);
        [[unroll]] for (int j = 0; j < ACROSS; j++) {
            int run = k / RUN_LENGTH * ACROSS + j, depth = first_depth + k * FRAGMENT_DEPTH;
            sums[j] = coopMatMulAdd(left, right_fragment(run, k % RUN_LENGTH, depth), sums[j]);
        }
    }
}

vec4 total(int strip, int row, int quad) {
    vec4 found = vec4(0.0);
    [[unroll]] for (int slice = 0; slice < SLICES; slice++) {
        found += uintBitsToFloat(staging[slice * SHARE + (strip * FRAGMENT_ROWS + row) * QUADS + quad]);
    }
    return found;
}

void main() {
    int first_column = enter_columns(RESULT_STRIPS * FRAGMENT_COLUMNS);
    [[unroll]] for (int j = 0; j < ACROSS; j++) {
        int column = min(first_column + j % RESULT_STRIPS * FRAGMENT_COLUMNS, columns - 1);
        my_columns[j] = (j < RESULT_STRIPS ? column : columns + column) & -FRAGMENT_COLUMNS;
        sums[j] = SUMS(0.0);
    }
    const int TURN = DEEP * RUN_DEPTH, ROW_THREADS = RESULT_STRIPS * QUADS;
    int my_row = THREAD / ROW_THREADS, my_quad = THREAD % ROW_THREADS, depth = SUBGROUP * TURN;
    fetch(depth);
    mat4 extras = mat4(0.0);
    if (my_row < ROWS) extras = fetch_extras(first_row + my_row, first_column + 4 * my_quad);
    find_statistics();
    // All subgroups take the same number of turns: lavapipe loses matrices in any other loop.
    [[dont_unroll]] for (int first = 0; first < channels; first += SLICES * TURN) {
        place(depth);
        subgroupBarrier();
        multiply(depth);
        subgroupBarrier();
        depth += SLICES * TURN;
        if (first + SLICES * TURN < channels) fetch(depth);
    }

    [[unroll]] for (int j = 0; j < ACROSS; j++) {
        coopMatStore(sums[j], staging, SUBGROUP * SHARE + j * FRAGMENT_ROWS * QUADS, QUADS, BY_ROWS);
    }
    barrier();
    report_operand();
    if (my_row >= ROWS) return;
    int strip = my_quad / QUADS, quad = my_quad % QUADS;
    vec4 partners = GATED ? total(RESULT_STRIPS + strip, my_row, quad) : vec4(0.0);
    finish_quad(my_row, first_column + 4 * my_quad, total(strip, my_row, quad), partners, extras);
}

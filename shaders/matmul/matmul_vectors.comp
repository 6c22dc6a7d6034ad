// The product of vectors.glsl in float32 registers, with weights that are floats or blocks of codes.
//
// A team of LANES invocations shares COLUMNS columns of `b`, and takes turns along the sum. Each
// load brings SPAN weights, and all the loads of DEEP turns are in flight together.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "launch.glsl"
layout(constant_id = 27) const int SPAN = 8;
#include "vectors.glsl"

layout(constant_id = 24) const int LANES = 32;
layout(constant_id = 25) const int COLUMNS = 4;
layout(constant_id = 26) const int DEEP = 1;

const int WEIGHT_BITS = BITS == 0 ? 8 * int(SIZE_OF(b_type)) : BITS, WORDS = SPAN * WEIGHT_BITS / 32;
const int QUADS = COLUMNS / 4, RESULT_QUADS = GATED ? QUADS / 2 : QUADS;
const int SUMS = ROWS * QUADS, PARTS = LANES > SUBGROUP_SIZE ? LANES / SUBGROUP_SIZE : 1;
// An RMS norm's factor can wait for the end, which saves a pass over the rows.
const bool SCALES_LAST = NORM == RMS_NORM && shift_type == ABSENT;

shared vec4 partial_sums[THREADS / LANES * PARTS][SUMS + 1];

int my_columns[COLUMNS];
uvec4 words[DEEP * COLUMNS];
float block_scales[DEEP * COLUMNS], block_zeros[DEEP * COLUMNS];
vec4 sums[SUMS + 1];  // The last has each row's squares.

void fetch(int turn, int depth) {
    UNROLLED for (int j = 0; j < COLUMNS; j++) {
        int start = my_columns[j] * b_column_stride, i = turn * COLUMNS + j;
        int first = quotient(b_offset() + start, WORDS * 4 / max(int(SIZE_OF(b_type)), 1));
        words[i] = load_words(first + quotient(depth, SPAN), WORDS);
        if (BITS == 0) continue;
        int block = quotient(start, BLOCK_BYTES) + quotient(depth, BLOCK);
        block_scales[i] = scales_load(block);
        block_zeros[i] = zero_of(block);
    }
}

vec4 weights_of(int i, int quad) {
    if (BITS != 0) return centred_codes(words[i][quad * BITS / 8], quad * 4 * BITS % 32, block_zeros[i]);
    return IS_HALF(b_type) ? half_of(b_type, words[i], quad) : uintBitsToFloat(words[i]);
}

void multiply(int turn, int depth) {
    float unscaled[ROWS * COLUMNS];
    UNROLLED for (int i = 0; i < ROWS * COLUMNS; i++) unscaled[i] = BITS == 0 ? sums[i / 4][i % 4] : 0.0;
    UNROLLED for (int quad = 0; quad < SPAN / 4; quad++) {
        vec4 inputs[ROWS];
        UNROLLED for (int row = 0; row < ROWS; row++) {
            vec4 values = LOAD_QUAD(a, position_in_a(row, depth), quad);
            if (SCALES_LAST) sums[SUMS][row] += dot(values, values);
            inputs[row] = normalised(values, row, depth, quad);
        }
        UNROLLED for (int j = 0; j < COLUMNS; j++) {
            vec4 weights = weights_of(turn * COLUMNS + j, quad);
            UNROLLED for (int i = 0; i < 4 * ROWS; i++) {
                int sum = i / 4 * COLUMNS + j;
                unscaled[sum] = fma(weights[i % 4], inputs[i / 4][i % 4], unscaled[sum]);
            }
        }
    }
    UNROLLED for (int i = 0; i < ROWS * COLUMNS; i++) {
        float scale = block_scales[turn * COLUMNS + i % COLUMNS];
        sums[i / 4][i % 4] = BITS == 0 ? unscaled[i] : fma(unscaled[i], scale, sums[i / 4][i % 4]);
    }
}

vec4 total(int team, int sum) {
    vec4 found = partial_sums[team * PARTS][sum];
    for (int part = 1; part < PARTS; part++) found += partial_sums[team * PARTS + part][sum];
    return found;
}

void main() {
    int team = THREAD / LANES, lane = THREAD % LANES;
    int first_column = enter_columns(THREADS / LANES * 4 * RESULT_QUADS) + team * 4 * RESULT_QUADS;
    UNROLLED for (int j = 0; j < COLUMNS; j++) {
        int column = min(first_column + j % (4 * RESULT_QUADS), columns - 1);
        my_columns[j] = j < 4 * RESULT_QUADS ? column : columns + column;
    }
    int my_row = min(lane / RESULT_QUADS, ROWS - 1), my_quad = lane % RESULT_QUADS;
    mat4 extras = fetch_extras(first_row + my_row, first_column + 4 * my_quad);
    if (!SCALES_LAST) find_statistics();
    UNROLLED for (int i = 0; i <= SUMS; i++) sums[i] = vec4(0.0);

    const int TURN = LANES * SPAN;
    [[dont_unroll]] for (int depth = lane * SPAN; depth < channels; depth += DEEP * TURN) {
        UNROLLED for (int turn = 0; turn < DEEP; turn++) {
            fetch(turn, min(depth + turn * TURN, channels - SPAN));
        }
        UNROLLED for (int turn = 0; turn < DEEP; turn++) {
            if (turn == 0 || depth + turn * TURN < channels) multiply(turn, depth + turn * TURN);
        }
    }

    UNROLLED for (int i = 0; i < (SCALES_LAST ? SUMS + 1 : SUMS); i++) {
        vec4 sum = shuffled_sum(sums[i], LANES);
        if (lane % SUBGROUP_SIZE == 0) partial_sums[team * PARTS + lane / SUBGROUP_SIZE][i] = sum;
    }
    barrier();
    if (lane >= ROWS * RESULT_QUADS) return;
    int mine = my_row * QUADS + my_quad;
    float factor = SCALES_LAST ? inversesqrt(total(team, SUMS)[my_row] / channels + epsilon) : 1.0;
    vec4 partners = GATED ? total(team, mine + RESULT_QUADS) * factor : vec4(0.0);
    finish_quad(my_row, first_column + 4 * my_quad, total(team, mine) * factor, partners, extras);
}

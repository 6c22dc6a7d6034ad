// A squeeze-and-excite block: y = epilogue(x, gate), where the gate of each column is two small
// layers' function of the means of x's columns. See slabs.glsl for the division of work.
//
// The first layer is linear in the sums, so each part of each slab multiplies its own by `weights`
// (column, hidden), and writes them as `found`. A second dispatch adds those up from `known`, and
// finishes the layers for the columns of its slab, with `weights` (hidden, column). Both are dense
// (matrix, part and slab, hidden), and all rows are aligned quads.
#version 450
#extension GL_GOOGLE_include_directive : require

#define SLAB_PARAMS int weights_stride, shares, first_share, pixels;
#include "slabs.glsl"

INPUT(known, 6)
OUTPUT(found, 7)
INPUT(weights, 8)
INPUT(hidden_bias, 9)
INPUT(gate_bias, 10)

layout(constant_id = 30) const int HIDDEN = 4;
// The formula has three parts: for the hidden layer, for the gate, and for y.
layout(constant_id = 31) const uint HIDDEN_END = 0;
layout(constant_id = 32) const uint GATE_END = 0;
layout(constant_id = 33) const int BATCH = 8;  // rows whose loads are in flight together

const int HIDDEN_QUADS = (HIDDEN + 3) / 4, GATE_INPUT = 4;
// How the invocations share a matrix with a column for each hidden unit.
const int SHARED_QUADS = HIDDEN_QUADS < 64 ? HIDDEN_QUADS : 64;
const int SHARING_LANES = SHARED_QUADS < 8 ? 32 : THREADS / SHARED_QUADS;

shared vec4 terms[THREADS];
shared vec4 vector[HIDDEN_QUADS > QUADS ? HIDDEN_QUADS : QUADS];  // the means, or the hidden layer

vec4 gate;

// The sum over the first `lanes` rows of `quads` invocations, in those of the first row.
vec4 sum_lanes(vec4 values, int quads, int lanes) {
    barrier();
    terms[LOCAL_INDEX] = values;
    barrier();
    if (LOCAL_INDEX >= quads) return values;
    UNROLLED for (int other = 1; other < lanes; other++) values += terms[other * quads + LOCAL_INDEX];
    return values;
}

// Adds up a quad of every `lanes`-th row, times that element of `vector` if they are weights.
vec4 sum_rows(bool of_weights, int start, int stride, int first, int lanes, int count) {
    vec4 sums = vec4(0.0);
    for (; first < count; first += BATCH * lanes) {
        vec4 loaded[BATCH];
        [[unroll]] for (int i = 0; i < BATCH; i++) {
            int index = start + min(first + i * lanes, count - 1) * stride;
            loaded[i] = of_weights ? weights_load4(index) : known_load4(index);
        }
        [[unroll]] for (int i = 0; i < BATCH; i++) {
            int row = first + i * lanes;
            if (row < count) sums += loaded[i] * (of_weights ? vector[row >> 2][row & 3] : 1.0);
        }
    }
    return sums;
}

#define ACTIVATED(values, bias, first, end) \
    (registers[0] = quad_of(values), registers[1] = quad_of(bias), floats(EVALUATE_PART(first, end)))

vec4 finished(vec4 values, mat4 extras) {
    registers[0] = quad_of(values);
    [[unroll]] for (int i = 1; i < GATE_INPUT; i++) registers[i] = quad_of(extras[i - 1]);
    registers[GATE_INPUT] = quad_of(gate);
    return floats(EVALUATE_PART(GATE_END, STEPS));
}

#define BIAS(T, index, length) \
    (T##_type == ABSENT ? vec4(0.0) : decode(T##_type, T##_fetch(STRIDED, index, 1, length - (index)).low))

void squeeze(int part) {
    vec4 sums = vec4(0.0);
    for (int step = part; step < steps; step += parts) {
        hold(step);
        [[unroll]] for (int turn = 0; turn < HELD; turn++) sums += if_inside(locate(step, turn), held[turn]);
    }
    sums = sum_lanes(sums, QUADS, LANES);
    if (LOCAL_INDEX < QUADS) vector[LOCAL_INDEX] = sums / pixels;
    barrier();

    int first_column = own_column - 4 * quad, across = ceil_div(columns, WIDTH);
    int share = matrix * shares + first_share + part * across + first_column / WIDTH;
    for (int first = 0; first < HIDDEN_QUADS; first += SHARED_QUADS) {
        int unit = 4 * min(first + LOCAL_INDEX % SHARED_QUADS, HIDDEN_QUADS - 1);
        sums = sum_rows(true, first_column * weights_stride + unit, weights_stride,
                        LOCAL_INDEX / SHARED_QUADS, SHARING_LANES, min(WIDTH, columns - first_column));
        sums = sum_lanes(sums, SHARED_QUADS, SHARING_LANES);
        if (LOCAL_INDEX < min(SHARED_QUADS, HIDDEN_QUADS - first)) found_store4(share * 4 * HIDDEN_QUADS + unit, sums);
    }
}

void excite(int part) {
    // The last steps come first, since the cache still has them.
    int step = steps - 1 - part, column = min(own_column, columns - 1 & ~3);
    hold(step);
    mat4 first_extras = fetch_extras(0, own_column);
    vec4 bias = BIAS(gate_bias, column, columns);
    for (int first = 0; first < HIDDEN_QUADS; first += SHARED_QUADS) {
        int unit = 4 * min(first + LOCAL_INDEX % SHARED_QUADS, HIDDEN_QUADS - 1);
        vec4 unit_bias = BIAS(hidden_bias, unit, HIDDEN);
        vec4 sums = sum_rows(false, matrix * shares * 4 * HIDDEN_QUADS + unit, 4 * HIDDEN_QUADS,
                             LOCAL_INDEX / SHARED_QUADS, SHARING_LANES, shares);
        sums = sum_lanes(sums, SHARED_QUADS, SHARING_LANES);
        if (LOCAL_INDEX < min(SHARED_QUADS, HIDDEN_QUADS - first)) {
            vector[unit >> 2] = ACTIVATED(sums, unit_bias, 0, HIDDEN_END);
        }
    }
    barrier();
    vec4 sums = sum_lanes(sum_rows(true, column, weights_stride, lane, LANES, HIDDEN), QUADS, LANES);
    if (LOCAL_INDEX < QUADS) vector[LOCAL_INDEX] = ACTIVATED(sums, bias, HIDDEN_END, GATE_END);
    barrier();
    gate = vector[quad];
    for (; ; hold(step)) {
        write_held(step, first_extras);
        if ((step -= parts) < 0) break;
    }
}

void main() {
    int part = enter_slab();
    if (found_type != ABSENT) squeeze(part);
    else excite(part);
}

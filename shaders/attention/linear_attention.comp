// Linear attention: each head's state, a (key depth, value depth) matrix, is carried through time.
//
//   S = exp(decay) S;   S += k (v or, with `rates`, rate (v - S'k))';   y = scale S'q
//
// Inputs are (batch, time, heads, depth), with any strides. A head of keys or queries may serve several
// states, and a state may serve `readers` queries. `state` and `past` are (key depth, batch, heads,
// value depth), and y is (time * readers, batch, heads, value depth). Any `history` takes the state of
// each step, one below the other.
//
// The columns of a state are independent. A team of LANES invocations keeps four in registers, each
// with ROWS of their rows.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "tensor.glsl"
#include "basic_ops.glsl"

const int THREADS = 128;
layout(local_size_x = THREADS) in;
layout(constant_id = 0) const int LANES = 16;
layout(constant_id = 1) const int ROWS = 8;
layout(constant_id = 2) const bool DECAYS_BY_ROW = false;
layout(constant_id = 3) const bool CONTINUES = false;  // from `state` rather than `past`

#include "teams.glsl"

OUTPUT(y, 0)
OUTPUT(state, 1)
INPUT(past, 2)
INPUT(q, 3)
INPUT(k, 4)
INPUT(v, 5)
INPUT(decays, 6)
INPUT(rates, 7)
OUTPUT(history, 8)

PARAMS {
    ivec4 y_strides, state_strides, history_strides, past_strides;
    ivec4 q_strides, k_strides, v_strides, decays_strides, rates_strides;
    int batch, steps, heads, key_depth, value_depth, readers, states_per_query, states_per_key;
    float scale;
};

#define AT(T, a, b, c, d) (a * T##_strides.x + b * T##_strides.y + c * T##_strides.z + d * T##_strides.w)
#define LOAD(T, a, b, c, d) T##_load(AT(T, (a), (b), (c), (d)))
#define LOAD_COLUMNS(T, a, b, c) \
    vec4(LOAD(T, a, b, c, columns.x), LOAD(T, a, b, c, columns.y), LOAD(T, a, b, c, columns.z), LOAD(T, a, b, c, columns.w))
#define EACH_ROW UNROLLED for (int i = 0, row = lane; i < ROWS; i++, row += LANES)
#define STORE_STATE(T, first)                                                                    \
    EACH_ROW UNROLLED for (int j = 0; j < 4; j++) {                                              \
        int place = AT(T, (first + row), sequence, head, (column + j));                          \
        if (row < key_depth && j < stored) T##_store(place, held[i][j]);                         \
    }

void main() {
    int lane = THREAD % LANES, rest = GROUP_INDEX * (THREADS / LANES) + THREAD / LANES;
    int column = 4 * take_coordinate(rest, ceil_div(value_depth, 4)), head = take_coordinate(rest, heads);
    // Spare teams, rows and columns repeat the last, since sums need the whole workgroup.
    int sequence = min(rest, batch - 1), last_row = key_depth - 1;
    int stored = rest < batch ? min(value_depth - column, 4) : 0;
    ivec4 columns = min(column + ivec4(0, 1, 2, 3), value_depth - 1);

    vec4 held[ROWS];
    EACH_ROW {
        if (CONTINUES) held[i] = LOAD_COLUMNS(state, min(row, last_row), sequence, head);
        else held[i] = past_type == ABSENT ? vec4(0.0) : LOAD_COLUMNS(past, min(row, last_row), sequence, head);
    }
    [[dont_unroll]] for (int step = 0; step < steps; step++) {
        float keys[ROWS], kept = 1.0;
        vec4 update = LOAD_COLUMNS(v, sequence, step, head), recalled = vec4(0.0);
        EACH_ROW {
            keys[i] = LOAD(k, sequence, step, quotient(head, states_per_key), min(row, last_row));
            if (decays_type != ABSENT && (DECAYS_BY_ROW || i == 0)) {
                kept = exponential(vec4(LOAD(decays, sequence, step, head, min(row, last_row)))).x;
            }
            held[i] *= kept;
            if (row < key_depth) recalled += keys[i] * held[i];
        }
        if (rates_type != ABSENT) update = LOAD(rates, sequence, step, head, 0) * (update - team_sum(recalled, LANES));
        EACH_ROW held[i] += keys[i] * update;
        if (history_type != ABSENT) STORE_STATE(history, step * key_depth)

        [[dont_unroll]] for (int reader = 0; reader < readers; reader++) {
            int query = quotient(head, states_per_query) * readers + reader;
            vec4 sums = vec4(0.0);
            EACH_ROW {
                float factor = LOAD(q, sequence, step, query, min(row, last_row));
                if (row < key_depth) sums += factor * held[i];
            }
            sums = scale * team_sum(sums, LANES);
            if (lane < stored) y_store(AT(y, (step * readers + reader), sequence, head, (column + lane)), sums[lane]);
        }
    }
    STORE_STATE(state, 0)
}

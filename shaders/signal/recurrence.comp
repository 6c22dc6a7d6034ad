// One time step of a recurrent layer, in one or two directions, with ONNX's order of gates.
//
// `previous` and `next` are dense (direction, batch, 1 or 2, hidden): h, then an LSTM's cell. x0 and
// x1 hold each direction's projected input and biases, as (batch, gates * hidden). A team of
// invocations takes one hidden unit, and shares the products of its rows of `weights` with h.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "tensor.glsl"
#include "basic_ops.glsl"

const int THREADS = 128, TEAM = 16;
// GRU_RESET only gates h, for a GRU that multiplies by its weights after that.
const uint RNN = 0, GRU = 1, LSTM = 2, GRU_RESET = 3;

layout(local_size_x = THREADS) in;
layout(constant_id = 0) const uint CELL = RNN;
layout(constant_id = 1) const uint ACCESS = STRIDED;  // along the hidden axis
layout(constant_id = 2) const bool COUPLED = false;   // an LSTM forgets as much as it takes in

#define FUNCTION(n) layout(constant_id = 10 + n) const uint FUNCTION##n = 0;
FUNCTION(0) FUNCTION(1) FUNCTION(2) FUNCTION(3) FUNCTION(4) FUNCTION(5)  // three for each direction

OUTPUT(next, 0)
INPUT(previous, 1)
INPUT(x0, 2)
INPUT(x1, 3)
INPUT(weights, 4)  // dense (direction, gates * hidden, hidden)
INPUT(extra, 5)    // dense; an LSTM's peepholes, or the bias that a GRU adds before its reset
INPUT(lengths, 6)
INPUT(gated, 7)    // what GRU_RESET wrote

PARAMS {
    int hidden, batch, units;
    int times[2];
    int x_batch_stride, x_stride;
    float limit, alphas[6], betas[6];
};

const int GATES = CELL == RNN ? 1 : CELL == LSTM ? 4 : 3;
const int STATES = CELL == LSTM ? 2 : 1;

shared vec4 partial_sums[THREADS];

int direction, sequence, unit, row;

float evaluate(uint function, float alpha, float beta, float value) {
    switch (function) {
    case 0: return sigmoid(vec4(value)).x;
    case 1: return safe_tanh(vec4(value)).x;
    case 2: return max(value, 0.0);
    case 3: return alpha * value + beta;
    case 4: return value >= 0.0 ? value : alpha * value;
    case 5: return value > alpha ? value : 0.0;
    case 6: return alpha * safe_tanh(vec4(beta * value)).x;
    case 7: return clamp(alpha * value + beta, 0.0, 1.0);
    case 8: return value >= 0.0 ? value : alpha * (exp(value) - 1.0);
    case 9: return value / (1.0 + abs(value));
    default: return max(value, 0.0) + log(1.0 + exp(-abs(value)));
    }
}

// Each call of `evaluate` has a constant function, so that drivers compile only that one.
float activate(int number, float value) {
    uint first = number == 0 ? FUNCTION0 : number == 1 ? FUNCTION1 : FUNCTION2;
    uint second = number == 0 ? FUNCTION3 : number == 1 ? FUNCTION4 : FUNCTION5;
    float alpha = alphas[3 * direction + number], beta = betas[3 * direction + number];
    if (first != second && direction == 1) return evaluate(second, alpha, beta, value);
    return evaluate(first, alpha, beta, value);
}

// Activates one gate, given what the state contributes to it.
float gate(int number, int function, float recurrent) {
    int index = sequence * x_batch_stride + (number * hidden + unit) * x_stride;
    float sum = recurrent + (direction == 0 ? x0_load(index) : x1_load(index));
    return activate(function, limit > 0.0 ? clamp(sum, -limit, limit) : sum);
}

float extra_term(int number, int count) {
    return extra_type == ABSENT ? 0.0 : extra_load((direction * count + number) * hidden + unit);
}

#define FOUR(T, index, count) \
    (ACCESS == VECTOR ? T##_load4(index) : decode(T##_type, T##_fetch(STRIDED, index, 1, count).low))

vec4 products(int member) {
    vec4 sums = vec4(0.0);
    for (int k = 4 * member; k < hidden; k += 4 * TEAM) {
        int count = min(4, hidden - k);
        bvec4 exists = lessThan(ivec4(0, 1, 2, 3), ivec4(count));
        vec4 h = FOUR(previous, row * STATES * hidden + k, count);
        [[unroll]] for (int g = 0; g < GATES; g++) {
            if (CELL == GRU_RESET && g != 1) continue;
            if (gated_type != ABSENT && g == 2) h = FOUR(gated, row * hidden + k, count);
            vec4 w = FOUR(weights, ((direction * GATES + g) * hidden + unit) * hidden + k, count);
            sums[g] += dot(mix(vec4(0.0), w, exists), h);
        }
    }
    return sums;
}

// The new h and cell from the old.
vec2 advance(vec2 state, vec4 sums) {
    if (CELL == RNN) return vec2(gate(0, 0, sums[0]));
    if (CELL == LSTM) {
        float taken = gate(0, 0, sums[0] + extra_term(0, 3) * state.y);
        float kept = COUPLED ? 1.0 - taken : gate(2, 0, sums[2] + extra_term(2, 3) * state.y);
        float cell = kept * state.y + taken * gate(3, 1, sums[3]);
        return vec2(gate(1, 0, sums[1] + extra_term(1, 3) * cell) * activate(2, cell), cell);
    }
    float reset = gate(1, 0, sums[1]);
    if (CELL == GRU_RESET) return reset * state;
    float recurrent = (sums[2] + extra_term(0, 1)) * (gated_type == ABSENT ? reset : 1.0);
    return vec2(mix(gate(2, 1, recurrent), state.x, gate(0, 0, sums[0])));
}

void main() {
    int item = GLOBAL_INDEX / TEAM, member = LOCAL_INDEX % TEAM;
    row = min(item, units - 1);
    unit = take_coordinate(row, hidden);
    direction = row;
    sequence = take_coordinate(direction, batch);
    partial_sums[LOCAL_INDEX] = products(member);
    barrier();
    if (member != 0 || item >= units) return;

    vec4 sums = vec4(0.0);
    [[unroll]] for (int other = 0; other < TEAM; other++) sums += partial_sums[LOCAL_INDEX + other];
    int index = row * STATES * hidden + unit;
    vec2 state = vec2(previous_load(index), previous_load(index + (STATES - 1) * hidden));
    if (lengths_type == ABSENT || times[direction] < lengths_load_int(sequence)) state = advance(state, sums);
    [[unroll]] for (int part = 0; part < STATES; part++) next_store(index + part * hidden, state[part]);
}

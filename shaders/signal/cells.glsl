// The cells of recurrent layers, in one or two directions, with ONNX's order of gates.
//
// A state is (direction, batch, 1 or 2, hidden): h, then an LSTM's cell. x0 and x1 hold each
// direction's projected input and biases, as (step, batch, gates * hidden). Slots 0 and 1 are left
// for states. Define EXTRA_PARAMS for any parameters of your own.
#include "tensor.glsl"
#include "basic_ops.glsl"

// GRU_RESET only gates h, for a GRU that multiplies by its weights after that.
const uint RNN = 0, GRU = 1, LSTM = 2, GRU_RESET = 3;

layout(constant_id = 0) const uint CELL = RNN;
layout(constant_id = 1) const uint ACCESS = STRIDED;  // along the hidden axis
layout(constant_id = 2) const bool COUPLED = false;   // an LSTM forgets as much as it takes in

#define FUNCTION(n) layout(constant_id = 10 + n) const uint FUNCTION##n = 0;
FUNCTION(0) FUNCTION(1) FUNCTION(2) FUNCTION(3) FUNCTION(4) FUNCTION(5)  // three for each direction

INPUT(x0, 2)
INPUT(x1, 3)
INPUT(weights, 4)  // dense (direction, gates * hidden, hidden)
INPUT(extra, 5)    // dense; an LSTM's peepholes, or the bias that a GRU adds before its reset
INPUT(lengths, 6)

PARAMS {
    int hidden, batch;
    int first_times[2], time_steps[2];  // where the steps lie in the sequence, for each direction
    int x_step_stride, x_batch_stride, x_stride;
    float limit, alphas[6], betas[6];
    EXTRA_PARAMS
};

const int GATES = CELL == RNN ? 1 : CELL == LSTM ? 4 : 3;
const int STATES = CELL == LSTM ? 2 : 1;

int direction;

#define FOUR(T, index, count) \
    (ACCESS == VECTOR ? T##_load4(index) : decode(T##_type, T##_fetch(STRIDED, index, 1, count).low))

// What one hidden unit of one sequence needs in a step, besides the state.
struct Terms {
    vec4 inputs;  // for each gate
    vec3 extras;
    bool has_ended;
};

Terms load_terms(int step, int sequence, int unit) {
    Terms terms = Terms(vec4(0.0), vec3(0.0), false);
    int start = step * time_steps[direction] * x_step_stride + sequence * x_batch_stride;
    [[unroll]] for (int g = 0; g < GATES; g++) {
        int index = start + (g * hidden + unit) * x_stride;
        terms.inputs[g] = direction == 0 ? x0_load(index) : x1_load(index);
    }
    const int EXTRAS = CELL == LSTM ? 3 : 1;
    if (extra_type != ABSENT) [[unroll]] for (int i = 0; i < EXTRAS; i++) {
        terms.extras[i] = extra_load((direction * EXTRAS + i) * hidden + unit);
    }
    int time = first_times[direction] + step * time_steps[direction];
    if (lengths_type != ABSENT) terms.has_ended = time >= lengths_load_int(sequence);
    return terms;
}

// Four of the weights by which a unit's gate multiplies h, from element k on. Zeros past the end.
vec4 load_weights(int gate, int unit, int k) {
    int first = min(k, hidden - 1 & ~3), row = (direction * GATES + gate) * hidden + unit;
    vec4 values = FOUR(weights, row * hidden + first, hidden - first);
    return mix(vec4(0.0), values, lessThan(k + ivec4(0, 1, 2, 3), ivec4(hidden)));
}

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

float gate(int function, float sum) {
    return activate(function, limit > 0.0 ? clamp(sum, -limit, limit) : sum);
}

// The new h and cell from the old. `products` are those of h with each gate's weights.
vec2 advance(vec2 state, vec4 products, Terms terms, bool was_reset) {
    if (terms.has_ended) return state;
    vec4 sums = products + terms.inputs;
    if (CELL == RNN) return vec2(gate(0, sums[0]));
    if (CELL == LSTM) {
        float taken = gate(0, sums[0] + terms.extras[0] * state.y);
        float kept = COUPLED ? 1.0 - taken : gate(0, sums[2] + terms.extras[2] * state.y);
        float cell = kept * state.y + taken * gate(1, sums[3]);
        return vec2(gate(0, sums[1] + terms.extras[1] * cell) * activate(2, cell), cell);
    }
    float reset = gate(0, sums[1]);
    if (CELL == GRU_RESET) return reset * state;
    float recurrent = (products[2] + terms.extras[0]) * (was_reset ? 1.0 : reset);
    return vec2(mix(gate(1, recurrent + terms.inputs[2]), state.x, gate(0, sums[0])));
}

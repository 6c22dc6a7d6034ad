// A product in which each row chooses its matrix: y[row] = x[row / repeats] @ b[expert].T + bias[expert].
//
// `b` is dense (experts, expert_columns, depth), of floats or of block_weights.glsl's codes, and the
// depth is a multiple of 16. A dispatch holds `experts` of them from `first_expert` on, and `columns`
// columns of each. It leaves alone the rows that choose another.
#include "tensor.glsl"

OUTPUT(y, 0)
INPUT(x, 1)
INPUT(b, 2)
INPUT(bias, 3)

#include "block_weights.glsl"

layout(constant_id = 1) const int SPAN = 16;

PARAMS {
    int depth, columns, expert_columns, first_expert, experts, repeats, x_stride;
};

// SPAN consecutive weights of a column, as they were loaded.
struct Span {
    uvec4 words;
    float scale, zero;
    int first;  // counted in weights
};

// `column` runs through all experts, and `start` is a multiple of SPAN.
Span load_span(int column, int start) {
    if (BITS == 0) return Span(uvec4(0), 1.0, 0.0, column * depth + start);
    int byte = column * (depth * BITS / 8) + quotient(start * BITS, 8);
    int block = quotient(byte, BLOCK_BYTES), words = max(SPAN * BITS / 32, 1);
    uvec4 codes = load_words(quotient(byte + b_offset(), 4 * words), words);
    return Span(codes, scales_load(block), zero_of(block), 0);
}

// Four of its weights, before their scale.
vec4 unscaled(Span span, int quad) {
    if (BITS == 0) return b_load4(span.first + 4 * quad);
    return centred_codes(span.words[quad * BITS / 8], quad * 4 * BITS % 32, span.zero);
}

void finish(int row, int expert, int column, float sum) {
    if (column >= columns) return;
    if (bias_type != ABSENT) sum += bias_load(expert * expert_columns + column);
    y_store(row * expert_columns + column, sum);
}

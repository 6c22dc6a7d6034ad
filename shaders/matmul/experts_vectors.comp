// The product of experts.glsl for a few rows, each of which reads its own expert and no other.
//
// A workgroup serves one row. A team of LANES invocations shares four columns, and takes turns along
// the sum. Each load brings SPAN weights.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "experts.glsl"

const int THREADS = 128;
layout(local_size_x = THREADS) in;
layout(constant_id = 0) const int LANES = 32;

#include "teams.glsl"

INPUT(choices, 4)

void main() {
    const int WIDTH = THREADS / LANES * 4;
    int row = GROUP_INDEX, lane = THREAD % LANES;
    int column = take_coordinate(row, ceil_div(columns, WIDTH)) * WIDTH + THREAD / LANES * 4;
    int expert = choices_load_int(row) - first_expert;
    if (expert < 0 || expert >= experts) return;

    int x_start = quotient(row, repeats) * x_stride;
    vec4 sums = vec4(0.0);
    [[dont_unroll]] for (int start = lane * SPAN; start < depth; start += LANES * SPAN) {
        Span spans[4];
        UNROLLED for (int j = 0; j < 4; j++) {
            spans[j] = load_span(expert * expert_columns + min(column + j, columns - 1), start);
        }
        vec4 parts = vec4(0.0);
        UNROLLED for (int quad = 0; quad < SPAN / 4; quad++) {
            vec4 inputs = x_load4(x_start + start + 4 * quad);
            UNROLLED for (int j = 0; j < 4; j++) parts[j] += dot(inputs, unscaled(spans[j], quad));
        }
        sums += parts * vec4(spans[0].scale, spans[1].scale, spans[2].scale, spans[3].scale);
    }
    sums = team_sum(sums, LANES);
    if (lane < 4) finish(row, expert, column + lane, sums[lane]);
}

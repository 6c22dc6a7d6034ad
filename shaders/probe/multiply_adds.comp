// Does 256 multiply-adds in each of `turns` turns, in 16 independent chains, and stores one number.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "launch.glsl"

layout(local_size_x = 256) in;
layout(constant_id = 200) const uint y_type = 0;
layout(binding = 0) writeonly buffer Y { float y[]; };
PARAMS { int turns; float factor, term; };

#define FOUR_TIMES(statement) statement statement statement statement

void main() {
    vec4 a = vec4(0, 1, 2, 3) + LOCAL_INDEX, b = a + 4.0, c = a + 8.0, d = a + 12.0;
    vec4 times = vec4(factor), plus = vec4(term);
    for (int turn = 0; turn < turns; turn++) {
        FOUR_TIMES(FOUR_TIMES(
            a = fma(a, times, plus); b = fma(b, times, plus);
            c = fma(c, times, plus); d = fma(d, times, plus);))
    }
    y[offsets[0] + GLOBAL_INDEX] = dot(a * b, c * d);
}

// y = epilogue((x - mean) / sqrt(variance + epsilon)) along rows; the epilogue scales and shifts.
// See rows.glsl for the division of work.
#version 450
#extension GL_GOOGLE_include_directive : require

#define KERNEL_PARAMS float epsilon;
#include "rows.glsl"

layout(constant_id = 30) const bool CENTRED = true;  // Without the mean, this is the RMS norm.
layout(constant_id = 31) const bool PREFETCHES = true;  // the extras, if registers allow

void main() {
    enter_row(0.0);
    mat4 extras[HELD];
    if (PREFETCHES) [[unroll]] for (int turn = 0; turn < HELD; turn++) {
        extras[turn] = fetch_extras(row, column_of(turn));
    }
    float mean = 0.0;
    if (CENTRED) {
        vec4 sums = vec4(0.0);
        FOR_EACH_QUAD(0.0, sums += values)
        mean = across_row(false, sums) / columns;
    }
    // Squares of deviations, since the difference of two large means would cancel.
    vec4 squares = vec4(0.0);
    FOR_EACH_QUAD(0.0,
        bvec4 exists = lessThan(column + ivec4(0, 1, 2, 3), ivec4(columns));
        vec4 deviations = mix(vec4(0.0), values - mean, exists);
        squares += deviations * deviations)
    float scale = inversesqrt(across_row(false, squares) / columns + epsilon);
    [[unroll]] for (int turn = 0; turn < HELD; turn++) {
        if (!PREFETCHES) extras[turn] = fetch_extras(row, column_of(turn));
        finish(row, column_of(turn), (held[turn] - mean) * scale, extras[turn]);
    }
    if (LONG_ROWS) for (int column = column_of(HELD); column < columns; column += 4 * LANES) {
        finish(row, column, (read_quad(column, 0.0) - mean) * scale, fetch_extras(row, column));
    }
}

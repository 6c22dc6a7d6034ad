// A filter of any size and shape: the weighted sum, the minimum or the maximum of a list of taps.
//
// Each tap is four words: its row and column within the kernel, its float32 weight, and padding. An
// invocation computes four neighbours of a line (see scanlines.glsl).
#version 450
#extension GL_GOOGLE_include_directive : require

#define FILTER_PARAMS int tap_count, kernel_rows, kernel_columns;
#include "neighbours.glsl"

const uint SUM = 0, MINIMUM = 1, MAXIMUM = 2;

layout(constant_id = 2) const uint COMBINE = SUM;

INPUT(taps, 2)

vec4 combine(vec4 result, vec4 values, int weight) {
    if (COMBINE == SUM) return result + intBitsToFloat(weight) * values;
    return COMBINE == MINIMUM ? min(result, values) : max(result, values);
}

void main() {
    if (!locate(1)) return;
    ivec4 columns, channels;
    split_lanes(columns, channels);
    columns -= left;
    int row = first_row - top;
    bool is_interior = row >= 0 && row + kernel_rows <= x_shape[ROW]
        && columns.x >= 0 && columns.w + kernel_columns <= x_shape[COLUMN];
    ivec4 corners = row_offset(row) + columns * x_strides[COLUMN] + channels * x_strides[CHANNEL];

    vec4 result = vec4(COMBINE == SUM ? delta : COMBINE == MINIMUM ? INFINITY : -INFINITY);
    if (is_interior) for (int i = 0; i < tap_count; i++) {
        ivec4 tap = ivec4(taps_raw4(4 * i).low);
        int offset = tap.x * x_strides[ROW] + tap.y * x_strides[COLUMN];
        result = combine(result, gather(X_ACCESS, corners + offset), tap.z);
    }
    else for (int i = 0; i < tap_count; i++) {
        ivec4 tap = ivec4(taps_raw4(4 * i).low);
        result = combine(result, gather_with_border(row + tap.x, columns + tap.y, channels), tap.z);
    }
    write(first_row, result);
}

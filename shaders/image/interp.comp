// Resizes images: each element of y is a weighted sum of a few neighbouring rows and columns of x.
//
// Which ones, and their weights, come from a table for each axis, so every library's coordinate
// rule is followed exactly and none is known here. A table's first row holds the first source index
// for each position, and each further row the float32 weights of one tap. An axis with one tap has
// no weights, and an axis without a table is left as it is. Indices beyond an edge read the edge.
//
// An invocation computes four neighbours of a line (see scanlines.glsl) in `band` consecutive rows. It
// keeps the source rows that it has blended horizontally, since the next row needs most of them.
#version 450
#extension GL_GOOGLE_include_directive : require

#define EXTRA_PARAMS int band, row_taps, column_taps;
#include "scanlines.glsl"

const int MANY = 0;  // in place of a number of taps: the parameter has it
const int MOST_UNROLLED = 4, NEAREST_BAND = 4;

layout(constant_id = 2) const int ROW_TAPS = 1;
layout(constant_id = 3) const int COLUMN_TAPS = 1;

INPUT(row_table, 2)
INPUT(column_table, 3)

ivec4 columns, channels, column_starts;
ivec4 tap_offsets[MOST_UNROLLED];
vec4 tap_weights[MOST_UNROLLED];

uint row_entry(int table_row, int row) {
    return row_table[row_table_offset() + table_row * y_shape[ROW] + row];
}

int row_start(int row) { return row_table_type == ABSENT ? row : int(row_entry(0, row)); }
int source_row_offset(int row) { return row_offset(clamp(row, 0, x_shape[ROW] - 1)); }

float row_weight(int row, int tap) {
    return ROW_TAPS == 1 ? 1.0 : uintBitsToFloat(row_entry(tap + 1, row));
}

uvec4 column_entries(int table_row) {
    ivec4 at = column_table_offset() + table_row * y_shape[COLUMN] + columns;
    if (X_ACCESS == VECTOR) at = at.xxxx;  // four channels of one pixel
    return uvec4(column_table[at.x], column_table[at.y], column_table[at.z], column_table[at.w]);
}

vec4 column_weights(int tap) {
    return COLUMN_TAPS == 1 ? vec4(1.0) : uintBitsToFloat(column_entries(tap + 1));
}

ivec4 column_offsets(int tap) {
    return clamp(column_starts + tap, 0, x_shape[COLUMN] - 1) * x_strides[COLUMN]
        + channels * x_strides[CHANNEL];
}

vec4 blend_columns(int source_row) {
    int offset = source_row_offset(source_row);
    vec4 sum = vec4(0.0);
    [[unroll]] for (int tap = 0; tap < (COLUMN_TAPS == MANY ? column_taps : COLUMN_TAPS); tap++) {
        vec4 weights = COLUMN_TAPS == MANY ? column_weights(tap) : tap_weights[tap];
        ivec4 along = COLUMN_TAPS == MANY ? column_offsets(tap) : tap_offsets[tap];
        sum += weights * gather(X_ACCESS, offset + along);
    }
    return sum;
}

// Moves bits, so every dtype works. All loads are in flight before the first store.
void copy_nearest() {
    Quad quads[NEAREST_BAND];
    [[unroll]] for (int i = 0; i < NEAREST_BAND; i++) {
        int start = row_start(min(first_row + i, y_shape[ROW] - 1));
        quads[i] = gather_raw(X_ACCESS, source_row_offset(start) + tap_offsets[0]);
        if (x_type != y_type) quads[i] = narrow(y_type, widen(x_type, quads[i]));
    }
    [[unroll]] for (int i = 0; i < NEAREST_BAND; i++) write_raw(first_row + i, quads[i]);
}

// MANY rows are summed as they come, and their band is one row.
void blend_band() {
    vec4 window[MOST_UNROLLED] = vec4[](vec4(0.0), vec4(0.0), vec4(0.0), vec4(0.0));
    int next = row_start(first_row);  // the source row that follows those in the window
    for (int row = first_row; row < min(first_row + band, y_shape[ROW]); row++) {
        int start = row_start(row), end = start + row_taps;
        vec4 sum = vec4(0.0);
        if (next < start || next > end) next = start;
        for (; next < end; next++) {
            vec4 blended = blend_columns(next);
            if (ROW_TAPS == MANY) sum += row_weight(row, next - start) * blended;
            [[unroll]] for (int tap = 1; tap < ROW_TAPS; tap++) window[tap - 1] = window[tap];
            window[max(ROW_TAPS - 1, 0)] = blended;
        }
        [[unroll]] for (int tap = 0; tap < ROW_TAPS; tap++) {
            sum += row_weight(row, tap) * window[tap];
        }
        write(row, sum);
    }
}

void main() {
    if (!locate(band)) return;
    split_lanes(columns, channels);
    column_starts = column_table_type == ABSENT ? columns : ivec4(column_entries(0));
    [[unroll]] for (int tap = 0; tap < COLUMN_TAPS; tap++) {
        tap_offsets[tap] = column_offsets(tap);
        tap_weights[tap] = column_weights(tap);
    }
    bool same_kind = x_type == y_type || (IS_FLOAT(x_type) && IS_FLOAT(y_type));
    if (ROW_TAPS == 1 && COLUMN_TAPS == 1 && same_kind) copy_nearest();
    else blend_band();
}

// The product of experts.glsl for many rows. Up to ROWS rows that chose one expert share its weights.
//
// `order` lists the rows by expert, and an expert's stretch of it runs from its entry in `starts` to
// the next. Its tiles are numbered from start / ROWS + expert on, which leaves room for a last one that
// is not full, whatever the rows chose. A number that no expert needs does nothing.
//
// For each step of the sum, an invocation expands one column's weights into shared memory. It then
// multiplies 4 rows by 8 columns.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "experts.glsl"

const int THREADS = 128, ROWS = 32, COLUMNS = THREADS, STEP = 16;
layout(local_size_x = THREADS) in;

INPUT(order, 4)
INPUT(starts, 5)  // from `first_expert` on

shared vec4 inputs[ROWS][STEP / 4 + 1], weights[STEP / 4][COLUMNS];

int first_tile(int expert) { return quotient(starts_load_int(expert), ROWS) + first_expert + expert; }

int expert_of(int tile) {
    int low = 0, high = experts;
    while (high - low > 1) {
        int middle = (low + high) / 2;
        if (first_tile(middle) <= tile) low = middle;
        else high = middle;
    }
    return low;
}

void main() {
    int tile = GROUP_INDEX, first_column = take_coordinate(tile, ceil_div(columns, COLUMNS)) * COLUMNS;
    int expert = expert_of(tile), number = tile - first_tile(expert);
    int first = starts_load_int(expert) + number * ROWS, end = starts_load_int(expert + 1);
    if (number < 0 || first >= end) return;

    int loaded_row = LOCAL_INDEX / 4, loaded_quad = LOCAL_INDEX % 4;
    int x_start = quotient(order_load_int(min(first + loaded_row, end - 1)), repeats) * x_stride;
    int loaded_column = expert * expert_columns + min(first_column + LOCAL_INDEX, columns - 1);
    int my_row = LOCAL_INDEX / 16 * 4, my_column = LOCAL_INDEX % 16;
    vec4 sums[8];
    UNROLLED for (int j = 0; j < 8; j++) sums[j] = vec4(0.0);

    [[dont_unroll]] for (int start = 0; start < depth; start += STEP) {
        Span span = load_span(loaded_column, start, STEP);
        inputs[loaded_row][loaded_quad] = x_load4(x_start + start + 4 * loaded_quad);
        UNROLLED for (int quad = 0; quad < STEP / 4; quad++) {
            weights[quad][LOCAL_INDEX] = unscaled(span, quad) * span.scale;
        }
        barrier();
        if (first + my_row < end) UNROLLED for (int quad = 0; quad < STEP / 4; quad++) {
            mat4 rows = transpose(mat4(
                inputs[my_row][quad], inputs[my_row + 1][quad], inputs[my_row + 2][quad], inputs[my_row + 3][quad]
            ));
            UNROLLED for (int j = 0; j < 8; j++) {
                vec4 column = weights[quad][my_column + 16 * j];
                UNROLLED for (int k = 0; k < 4; k++) sums[j] = fma(rows[k], vec4(column[k]), sums[j]);
            }
        }
        barrier();
    }

    UNROLLED for (int i = 0; i < 4; i++) {
        if (first + my_row + i >= end) continue;
        int row = order_load_int(first + my_row + i);
        UNROLLED for (int j = 0; j < 8; j++) finish(row, expert, first_column + my_column + 16 * j, sums[j][i]);
    }
}

// y[i, j] is the squared distance between row i of `a` and row j of `b`. An invocation takes 4 by 4.
//
// Differences are squared one by one. A matrix product would lose small distances between large rows.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "tensor.glsl"

OUTPUT(y, 0)
INPUT(a, 1)
INPUT(b, 2)

layout(local_size_x = 64) in;

PARAMS {
    ivec2 y_strides, a_strides, b_strides;
    int rows, columns, depth;
};

#define FOUR(T, starts, k) vec4(T##_load(starts.x + k), T##_load(starts.y + k), T##_load(starts.z + k), T##_load(starts.w + k))

void main() {
    int rest = GLOBAL_INDEX, quads = ceil_div(columns, 4);
    ivec4 my_columns = take_coordinate(rest, quads) + quads * ivec4(0, 1, 2, 3);
    ivec4 my_rows = 4 * rest + ivec4(0, 1, 2, 3);
    if (my_rows.x >= rows) return;
    ivec4 a_starts = min(my_rows, rows - 1) * a_strides.x, b_starts = min(my_columns, columns - 1) * b_strides.x;
    mat4 sums = mat4(0.0);
    for (int k = 0; k < depth; k++) {
        vec4 of_rows = FOUR(a, a_starts, k * a_strides.y), of_columns = FOUR(b, b_starts, k * b_strides.y);
        [[unroll]] for (int i = 0; i < 4; i++) sums[i] += (of_columns - of_rows[i]) * (of_columns - of_rows[i]);
    }
    UNROLLED for (int i = 0; i < 4; i++) UNROLLED for (int j = 0; j < 4; j++) {
        if (my_rows[i] < rows && my_columns[j] < columns) {
            y_store(my_rows[i] * y_strides.x + my_columns[j] * y_strides.y, sums[i][j]);
        }
    }
}

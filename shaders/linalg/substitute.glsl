// Solves t x = b in place of b, for a lower triangular t of up to WIDTH rows. An invocation holds
// one column of b in registers, and shifts it up as each element is finished.
#include "matrices.glsl"

layout(constant_id = 2) const int WIDTH = 32;

PARAMS {
    ivec4 t_strides, b_strides;
    int size, columns;
    float diagonal_factor;  // for the diagonal of t, which counts as ones if this is 0
};

MATRIX_OUTPUT(b, 0)
MATRIX_INPUT(t, 1)
SHARED_NUMBERS(triangle, WIDTH * WIDTH)

void main() {
    matrix = GROUP_INDEX;
    int column = take_coordinate(matrix, ceil_div(columns, THREADS)) * THREADS + LOCAL_INDEX;
    number x[WIDTH];
    UNROLLED for (int i = 0; i < WIDTH; i++) x[i] = column < columns && i < size ? b_at(i, column) : ZERO;
    // Column j from its diagonal down
    const int LOADS = (WIDTH * WIDTH + THREADS - 1) / THREADS;
    UNROLLED for (int load = 0; load < LOADS; load++) {
        int index = load * THREADS + LOCAL_INDEX, j = quotient(index, WIDTH), i = j + (index & WIDTH - 1);
        number value = t_at(min(i, size - 1), min(j, size - 1));
        if (j < WIDTH) triangle_put(index, value);
    }
    barrier();
    if (column >= columns) return;
    [[dont_unroll]] for (int j = 0; j < size; j++) {
        number own = x[0];
        if (diagonal_factor != 0) own = divided_by_pivot(own, triangle_get(j * WIDTH) * diagonal_factor);
        b_set(j, column, own);
        UNROLLED for (int i = 1; i < WIDTH; i++) x[i - 1] = x[i] - times(triangle_get(j * WIDTH + i), own);
    }
}

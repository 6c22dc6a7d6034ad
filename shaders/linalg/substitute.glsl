// Solves t x = b in place of b, for a lower triangular t of up to WIDTH rows. An invocation holds
// one column of b in registers.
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
    UNROLLED for (int first = 0; first < WIDTH * WIDTH; first += THREADS) {
        int index = first + LOCAL_INDEX, i = index & WIDTH - 1, j = quotient(index, WIDTH);
        number value = t_at(min(i, size - 1), min(j, size - 1));
        if (j < WIDTH) triangle_put(index, value);
    }
    barrier();
    if (column >= columns) return;
    UNROLLED for (int j = 0; j < WIDTH; j++) {
        if (diagonal_factor != 0) {
            x[j] = divided_by_pivot(x[j], triangle_get(j * WIDTH + j) * diagonal_factor);
        }
        UNROLLED for (int i = j + 1; i < WIDTH; i++) x[i] -= times(triangle_get(j * WIDTH + i), x[j]);
    }
    UNROLLED for (int i = 0; i < WIDTH; i++) if (i < size) b_set(i, column, x[i]);
}

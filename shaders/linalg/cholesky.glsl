// Up to WIDTH columns of the Cholesky factor l, from a panel `a` that starts on the diagonal.
//
// An invocation holds one row in registers, and shifts it left as each element is finished. The
// first WIDTH of every workgroup factor the panel's top square, which is quicker than waiting for one
// workgroup to do it, and the others follow with rows further down. A pivot that is not positive
// makes all later ones NaN.
#include "matrices.glsl"

layout(constant_id = 2) const int WIDTH = 32;

PARAMS {
    ivec4 a_strides, l_strides;
    int rows, columns, chunks;
};

MATRIX_OUTPUT(l, 0)
MATRIX_INPUT(a, 1)
SHARED_NUMBERS(square, WIDTH * WIDTH)

void main() {
    matrix = GROUP_INDEX;
    int chunk = take_coordinate(matrix, chunks);
    bool is_top = LOCAL_INDEX < WIDTH;
    int row = LOCAL_INDEX + (is_top ? 0 : chunk * (THREADS - WIDTH));
    number x[WIDTH];
    UNROLLED for (int j = 0; j < WIDTH; j++) x[j] = a_at(min(row, rows - 1), min(j, columns - 1));
    [[dont_unroll]] for (int j = 0; j < columns; j++) {
        // The square's column from its diagonal down, and then round to the top
        if (is_top) square_put(j * WIDTH + (LOCAL_INDEX - j & WIDTH - 1), conjugate(x[0]));
        barrier();
        real pivot = square_get(j * WIDTH).x;
        bool is_valid = pivot > 0 && !isinf(pivot);
        real root = is_valid ? refined_root(pivot) : NAN;
        number own = row == j ? number(root, 0) : divided_by_real(x[0], root);
        if (row < rows && (!is_top || chunk == 0)) l_set(row, j, j <= row ? own : ZERO);
        number multiplier = is_valid ? divided_by_real(x[0], pivot) : number(NAN);
        UNROLLED for (int k = 1; k < WIDTH; k++) x[k - 1] = x[k] - times(multiplier, square_get(j * WIDTH + k));
    }
}

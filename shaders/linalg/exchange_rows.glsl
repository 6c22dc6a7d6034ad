// Brings the rows that choose_pivots.glsl chose to the top of `a`, and fills their places.
//
// An invocation moves one winner's element, and all that share a column are in one workgroup.
#include "matrices.glsl"

layout(constant_id = 2) const int WIDTH = 32;

PARAMS {
    ivec4 a_strides;
    int size, columns;
};

MATRIX_OUTPUT(a, 0)
INPUT(winners, 1)  // (matrices, 2, size): the rows, and those that replace them

void main() {
    const int AT_ONCE = THREADS / WIDTH;
    matrix = GROUP_INDEX;
    int column = take_coordinate(matrix, ceil_div(columns, AT_ONCE)) * AT_ONCE;
    column += quotient(LOCAL_INDEX, WIDTH);
    int rank = LOCAL_INDEX & WIDTH - 1, row = 0;
    bool has_work = rank < size && column < columns;
    number rising = ZERO, sinking = ZERO;
    if (has_work) {
        row = winners_load_int(2 * matrix * size + rank);
        rising = a_at(row, column);
        sinking = a_at(winners_load_int((2 * matrix + 1) * size + rank), column);
    }
    groupMemoryBarrier();
    barrier();
    if (has_work) a_set(rank, column, rising);
    if (has_work && row >= size) a_set(row, column, sinking);
}

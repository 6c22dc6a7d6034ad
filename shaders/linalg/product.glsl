// c = a b, or c -= a b, for the blocks of a factorization.
//
// A workgroup owns a tile of c, and steps along the sum with the operands in shared memory. There a
// quad holds four lines that lie a quarter of a tile apart, so that neighbouring invocations reach
// neighbouring elements whichever way a matrix is laid out.
#include "matrices.glsl"

layout(constant_id = 2) const int SIDE = 16;  // of the square of invocations, each with 4 x 4 results
layout(constant_id = 3) const int STEP = 16;  // a multiple of SIDE

PARAMS {
    ivec4 a_strides, b_strides, c_strides;
    int rows, columns, depth;
    int splits, split_depth;  // Each part of the sum has `rows` rows of c to itself.
    int block;  // If not 0, a and b are zero outside diagonal blocks of this size.
    int triangle;  // Only the lower one of c matters if this is 1, and the upper one if -1.
    bool subtracts;
};

MATRIX_OUTPUT(c, 0)
MATRIX_INPUT(a, 1)
MATRIX_INPUT(b, 2)

const int TILE = 4 * SIDE, LOADS = STEP / SIDE;
const int PITCH = SIDE + 1, PLANE = STEP * PITCH;

shared real4 left[PARTS * PLANE], right[PARTS * PLANE];
real4 next_left[2 * LOADS], next_right[2 * LOADS];

// The quad and the term that this invocation loads.
ivec2 assigned(int load, bool is_along_sum) {
    int index = LOCAL_INDEX + load * THREADS;
    return is_along_sum ? ivec2(quotient(index, STEP), index & STEP - 1)
                        : ivec2(index & SIDE - 1, quotient(index, SIDE));
}

void fetch(ivec2 corner, int first, int end) {
    UNROLLED for (int load = 0; load < LOADS; load++) {
        ivec2 in_a = assigned(load, abs(a_strides.z) == PARTS) + ivec2(corner.x, first);
        ivec2 in_b = assigned(load, abs(b_strides.y) == PARTS) + ivec2(corner.y, first);
        UNROLLED for (int i = 0; i < 4; i++) {
            number x = a_at(min(in_a.x + i * SIDE, rows - 1), min(in_a.y, end - 1));
            number y = b_at(min(in_b.y, end - 1), min(in_b.x + i * SIDE, columns - 1));
            UNROLLED for (int part = 0; part < PARTS; part++) {
                next_left[2 * load + part][i] = in_a.y < end ? x[part] : 0;
                next_right[2 * load + part][i] = in_b.y < end ? y[part] : 0;
            }
        }
    }
}

void share() {
    UNROLLED for (int load = 0; load < LOADS; load++) {
        ivec2 in_a = assigned(load, abs(a_strides.z) == PARTS);
        ivec2 in_b = assigned(load, abs(b_strides.y) == PARTS);
        UNROLLED for (int part = 0; part < PARTS; part++) {
            left[part * PLANE + in_a.y * PITCH + in_a.x] = next_left[2 * load + part];
            right[part * PLANE + in_b.y * PITCH + in_b.x] = next_right[2 * load + part];
        }
    }
}

void main() {
    matrix = GROUP_INDEX;
    ivec2 corner;
    corner.y = take_coordinate(matrix, ceil_div(columns, TILE)) * TILE;
    corner.x = take_coordinate(matrix, ceil_div(rows, TILE)) * TILE;
    int split = take_coordinate(matrix, splits);
    if (triangle * (corner.y - corner.x) > 0) return;
    int first = split * split_depth, end = min(first + split_depth, depth);
    if (block > 0) {
        first = quotient(max(corner.x, corner.y), block) * block;
        end = min(end, ceil_div(min(corner.x, corner.y) + TILE, block) * block);
    }

#define EACH_RESULT UNROLLED for (int i = 0; i < 4; i++) UNROLLED for (int j = 0; j < 4; j++)
    ivec2 own = ivec2(quotient(LOCAL_INDEX, SIDE), LOCAL_INDEX & SIDE - 1);
    number sums[4][4];
    EACH_RESULT sums[i][j] = ZERO;
    // The first turn only loads.
    [[dont_unroll]] for (int next = first; first < end; next += STEP) {
        if (next < end) fetch(corner, next, end);
        if (next > first) {
            number terms[4][4];  // Summing each step apart keeps long sums accurate.
            EACH_RESULT terms[i][j] = ZERO;
            UNROLLED for (int k = 0; k < STEP; k++) {
                ivec2 quad = k * PITCH + own, imaginary = quad + (PARTS - 1) * PLANE;
                real4 x = left[quad.x], x_imag = left[imaginary.x];
                real4 y = right[quad.y], y_imag = right[imaginary.y];
                EACH_RESULT terms[i][j] += times(number(x[i], x_imag[i]), number(y[j], y_imag[j]));
            }
            EACH_RESULT sums[i][j] += terms[i][j];
        }
        if (next >= end) break;
        barrier();
        share();
        barrier();
    }

    // All loads come before any store, which they would otherwise have to wait for.
    own += corner;
    if (subtracts) EACH_RESULT {
        sums[i][j] = c_at(min(own.x + i * SIDE, rows - 1), min(own.y + j * SIDE, columns - 1)) - sums[i][j];
    }
    EACH_RESULT if (own.x + i * SIDE < rows && own.y + j * SIDE < columns) {
        c_set(split * rows + own.x + i * SIDE, own.y + j * SIDE, sums[i][j]);
    }
}

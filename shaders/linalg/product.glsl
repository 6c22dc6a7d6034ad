// c = a b, or c -= a b, for the blocks of a factorization.
//
// A workgroup owns a tile of c, and steps along the sum with the operands in shared memory. There a
// quad holds four lines that lie a quarter of a tile apart, so that neighbouring invocations reach
// neighbouring elements whichever way a matrix is laid out.
#include "matrices.glsl"

layout(constant_id = 2) const int SIDE = 16;  // of the square of invocations
layout(constant_id = 3) const int OWN = 1;  // An invocation has this many quads of rows, and of columns.
layout(constant_id = 4) const int STEP = 16;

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

const int QUADS = SIDE * OWN, TILE = 4 * QUADS, LOADS = QUADS * STEP / THREADS;
const int PITCH = QUADS + 1, PLANE = STEP * PITCH;

shared real4 left[PARTS * PLANE], right[PARTS * PLANE];
real4 next_left[2 * LOADS], next_right[2 * LOADS];

// The quad and the term that this invocation loads.
ivec2 assigned(int load, bool is_along_sum) {
    int index = LOCAL_INDEX + load * THREADS;
    return is_along_sum ? ivec2(quotient(index, STEP), index & STEP - 1)
                        : ivec2(index & QUADS - 1, quotient(index, QUADS));
}

void fetch(ivec2 corner, int first, int end) {
    UNROLLED for (int load = 0; load < LOADS; load++) {
        ivec2 in_a = assigned(load, abs(a_strides.z) == PARTS) + ivec2(corner.x, first);
        ivec2 in_b = assigned(load, abs(b_strides.y) == PARTS) + ivec2(corner.y, first);
        UNROLLED for (int i = 0; i < 4; i++) {
            number x = a_at(min(in_a.x + i * QUADS, rows - 1), min(in_a.y, end - 1));
            number y = b_at(min(in_b.y, end - 1), min(in_b.x + i * QUADS, columns - 1));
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

    const int COUNT = 4 * OWN;
    ivec2 own = ivec2(quotient(LOCAL_INDEX, SIDE), LOCAL_INDEX & SIDE - 1);
    number sums[COUNT][COUNT];
    UNROLLED for (int i = 0; i < COUNT; i++) UNROLLED for (int j = 0; j < COUNT; j++) sums[i][j] = ZERO;
    if (first < end) fetch(corner, first, end);
    [[dont_unroll]] for (; first < end; first += STEP) {
        barrier();
        share();
        barrier();
        if (first + STEP < end) fetch(corner, first + STEP, end);
        number terms[COUNT][COUNT];  // Summing each step apart keeps long sums accurate.
        UNROLLED for (int k = 0; k < STEP; k++) {
            real4 x[2 * OWN], y[2 * OWN];
            UNROLLED for (int i = 0; i < 2 * OWN; i++) {
                int line = min(i % 2, PARTS - 1) * PLANE + k * PITCH + i / 2 * SIDE;
                x[i] = left[line + own.x];
                y[i] = right[line + own.y];
            }
            UNROLLED for (int i = 0; i < COUNT; i++) UNROLLED for (int j = 0; j < COUNT; j++) {
                number term = times(number(x[i / 4 * 2][i % 4], x[i / 4 * 2 + 1][i % 4]),
                                    number(y[j / 4 * 2][j % 4], y[j / 4 * 2 + 1][j % 4]));
                terms[i][j] = k == 0 ? term : terms[i][j] + term;
            }
        }
        UNROLLED for (int i = 0; i < COUNT; i++) UNROLLED for (int j = 0; j < COUNT; j++) sums[i][j] += terms[i][j];
    }

    // All loads come before any store, which they would otherwise have to wait for.
    own += corner;
#define LINE(i) ((i) / 4 * SIDE + (i) % 4 * QUADS)
    if (subtracts) UNROLLED for (int i = 0; i < COUNT; i++) UNROLLED for (int j = 0; j < COUNT; j++) {
        if (own.x + LINE(i) < rows && own.y + LINE(j) < columns) {
            sums[i][j] = c_at(own.x + LINE(i), own.y + LINE(j)) - sums[i][j];
        }
    }
    UNROLLED for (int i = 0; i < COUNT; i++) UNROLLED for (int j = 0; j < COUNT; j++) {
        if (own.x + LINE(i) < rows && own.y + LINE(j) < columns) {
            c_set(split * rows + own.x + LINE(i), own.y + LINE(j), sums[i][j]);
        }
    }
}

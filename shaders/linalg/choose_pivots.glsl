// One round of tournament pivoting, in a panel `a` of up to WIDTH columns.
//
// A workgroup takes THREADS candidate rows, one in each invocation's registers, and eliminates
// with partial pivoting. Its pivots' rows are the next round's candidates. The final round has one
// workgroup, and `factors`: there it writes L and U of the winners. It also writes the pivots, with
// the sign of the exchange, and for each winner the row that is to fill its place.
#ifdef SUBGROUPS
#extension GL_KHR_shader_subgroup_arithmetic : require
#endif
#include "matrices.glsl"

layout(constant_id = 2) const int WIDTH = 32;

PARAMS {
    ivec4 a_strides, factors_strides, pivots_strides;
    int columns, count;  // of candidates
};

MATRIX_INPUT(a, 0)
INPUT(candidates, 1)  // (matrices, count); optional, for all rows
OUTPUT(winners, 2)  // (matrices, the next count), or in the end (matrices, 2, columns)
MATRIX_OUTPUT(factors, 3)
MATRIX_OUTPUT(pivots, 4)

SHARED_NUMBERS(pivot_row, WIDTH)
shared uint best[WIDTH], is_odd;
shared int rank_of_top_row[WIDTH], order[WIDTH];

// Orders by magnitude, NaN first. The low byte is left to name the invocation.
uint bid(number value) {
#ifdef DOUBLE
    uint bits = unpackDouble2x32(largest_part(value)).y;
#else
    uint bits = floatBitsToUint(largest_part(value));
#endif
    return (bits & 0x7fffff00u) + (is_zero(value) ? 0 : 0x100) | uint(255 - LOCAL_INDEX);
}

// The top row that is left over when the winner of this rank has come up from below.
int displaced(int rank) {
    for (int i = 0; i < WIDTH && rank_of_top_row[rank] >= 0; i++) rank = rank_of_top_row[rank];
    return rank;
}

void main() {
    matrix = GROUP_INDEX;
    int groups = ceil_div(count, THREADS), group = take_coordinate(matrix, groups);
    int seat = group * THREADS + LOCAL_INDEX, row = min(seat, count - 1), rank = -1;
    if (candidates_type != ABSENT) row = candidates_load_int(matrix * count + row);
    number x[WIDTH];
    UNROLLED for (int j = 0; j < WIDTH; j++) x[j] = a_at(row, min(j, columns - 1));
    if (LOCAL_INDEX < WIDTH) {
        best[LOCAL_INDEX] = 0;
        rank_of_top_row[LOCAL_INDEX] = -1;
    }
    if (LOCAL_INDEX == 0) is_odd = 0;
    barrier();

    // Each step rotates the row, so that its column is the first and the finished ones are last.
    number pivot = ZERO;
    [[dont_unroll]] for (int j = 0; j < columns; j++) {
        bool competes = seat < count && rank < 0;
        uint own_bid = competes ? bid(x[0]) : 0;
#ifdef SUBGROUPS
        if (own_bid == subgroupMax(own_bid))
#endif
        atomicMax(best[j], own_bid);
        barrier();
        if (competes && best[j] == own_bid) {
            rank = j;
            pivot = x[0];
            UNROLLED for (int k = 0; k < WIDTH; k++) pivot_row_put(k, k + j < WIDTH ? x[k] : ZERO);
        }
        barrier();
        number finished = rank < 0 ? divided_by_pivot(x[0], pivot_row_get(0)) : x[0];
        UNROLLED for (int k = 1; k < WIDTH; k++) {
            number reduced = x[k] - times(finished, pivot_row_get(k));
            x[k - 1] = rank < 0 ? reduced : x[k];
        }
        x[WIDTH - 1] = finished;
    }

    if (factors_type == ABSENT) {
        int next_count = (groups - 1) * columns + min(count - (groups - 1) * THREADS, columns);
        if (rank >= 0) winners_store_raw(matrix * next_count + group * columns + rank, uvec2(row));
        return;
    }
    if (rank >= 0 && row < columns) rank_of_top_row[row] = rank;
    barrier();
    // The exchange is a permutation of the top rows, and then a swap for each row from below.
    int top_row = rank < 0 || row < columns ? row : displaced(rank);
    if (rank >= 0) order[rank] = top_row;
    barrier();
    bool flips = top_row != row;
    for (int earlier = 0; earlier < rank; earlier++) flips = flips != order[earlier] > top_row;
    if (flips) atomicXor(is_odd, 1);
    barrier();
    if (rank < 0) return;
    winners_store_raw(2 * matrix * columns + rank, uvec2(row));
    winners_store_raw((2 * matrix + 1) * columns + rank, uvec2(top_row));
    UNROLLED for (int k = 0; k < WIDTH; k++) {
        if (k + columns >= WIDTH) factors_set(rank, k + columns - WIDTH, x[k]);
    }
    pivots_set(rank, 0, rank == 0 && is_odd != 0 ? -pivot : pivot);
}

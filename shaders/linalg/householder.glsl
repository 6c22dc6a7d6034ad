// One column of the QR factorization of a panel `a`, of up to WIDTH columns.
//
// The reflection that clears column `pivot` goes to that column of `u`, and is applied to the
// others. It needs the pivot's row, and its column's products with the others below that row. The
// dispatch before has left those in `sums`: a row for each workgroup's chunk of the panel, and then
// the pivot's. This one leaves the same in `next_sums`. The first has a pivot of -1.
#include "matrices.glsl"
#include "reflector.glsl"

layout(constant_id = 2) const int WIDTH = 32;

PARAMS {
    ivec4 a_strides, u_strides, sums_strides, next_sums_strides;
    int rows, columns, pivot, chunks, chunk_rows;
};

MATRIX_OUTPUT(a, 0)
MATRIX_OUTPUT(u, 1)
MATRIX_INPUT(sums, 2)
MATRIX_OUTPUT(next_sums, 3)
SHARED_NUMBERS(offers, THREADS)

const int TEAMS = THREADS / WIDTH;  // A team has an invocation for each column.
const int AT_ONCE = 8;  // rows, for each team

number total(int column) {
    number sum = ZERO;
    UNROLLED for (int team = 0; team < TEAMS; team++) sum += offers_get(team * WIDTH + column);
    return sum;
}

void main() {
    matrix = GROUP_INDEX;
    int chunk = take_coordinate(matrix, chunks), team = quotient(LOCAL_INDEX, WIDTH);
    int lane = LOCAL_INDEX & WIDTH - 1, column = min(lane, columns - 1);
    int current = max(pivot, 0), next = min(pivot + 1, columns - 1);

    Reflector h = Reflector(ZERO, 0, ZERO);
    number amount = ZERO, next_amount = ZERO;
    if (pivot >= 0) {
        number head = sums_at(chunks, pivot), own_head = sums_at(chunks, column);
        number next_head = sums_at(chunks, next), sum = ZERO;
        for (int first = team; first < chunks; first += AT_ONCE * TEAMS) {
            UNROLLED for (int i = 0; i < AT_ONCE; i++) {
                number part = sums_at(min(first + i * TEAMS, chunks), column);
                sum += first + i * TEAMS < chunks ? part : ZERO;
            }
        }
        offers_put(LOCAL_INDEX, sum);
        barrier();
        h = reflector(head, total(pivot).x);
        amount = times(conjugate(h.first), own_head) + h.scale * total(column);
        next_amount = times(conjugate(h.first), next_head) + h.scale * total(next);
    }

    number sum = ZERO;
    int end = min((chunk + 1) * chunk_rows, rows);
    for (int first = chunk * chunk_rows; first < end; first += AT_ONCE * TEAMS) {
        number own[AT_ONCE], cleared[AT_ONCE], following[AT_ONCE];
        UNROLLED for (int i = 0; i < AT_ONCE; i++) {
            int row = min(first + i * TEAMS + team, end - 1);
            own[i] = a_at(row, max(column, current));
            cleared[i] = a_at(row, current);
            following[i] = a_at(row, next);
        }
        groupMemoryBarrier();  // Now the team may overwrite what its members have read.
        barrier();
        UNROLLED for (int i = 0; i < AT_ONCE; i++) {
            int row = first + i * TEAMS + team;
            if (row >= end || lane >= columns) continue;
            number along = row > pivot ? cleared[i] * h.scale : row == pivot ? h.first : ZERO;
            precise number value = own[i] - times(along, amount);
            precise number beside = following[i] - times(along, next_amount);
            if (column == pivot) u_set(row, column, along);
            if (column == pivot && row == pivot) a_set(row, column, h.image);
            if (column > pivot && pivot >= 0) a_set(row, column, value);
            if (row == pivot + 1) next_sums_set(chunks, column, value);
            if (row > pivot + 1) sum += times(conjugate(beside), value);
        }
    }
    offers_put(LOCAL_INDEX, sum);
    barrier();
    if (LOCAL_INDEX < columns) next_sums_set(chunk, column, total(column));
}

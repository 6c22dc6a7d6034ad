// One step of Householder's reduction of a Hermitian matrix `a` to a tridiagonal one.
//
// The step before has left its reflector v in row pivot - 1 of `u`, and a v in `p`. This one
// applies that reflection from both sides, as a -= v w' + w v'. In the same pass it multiplies the
// new rows by the reflector that clears row `pivot`, into `next_p`. A workgroup has ROWS rows below
// the pivot's, and works out w and the new reflector for itself. The last two rows of `u` get the
// diagonal and the elements below it.
#include "matrices.glsl"
#include "reflector.glsl"

layout(constant_id = 2) const int ROWS = 8;

PARAMS {
    ivec4 a_strides, u_strides, p_strides, next_p_strides;
    int size, pivot, chunks;
};

MATRIX_OUTPUT(a, 0)
MATRIX_OUTPUT(u, 1)
MATRIX_INPUT(p, 2)
MATRIX_OUTPUT(next_p, 3)

const int SUMS = ROWS + 1, LANES = THREADS < 256 ? 2 : 16, PITCH = THREADS + LANES;
SHARED_NUMBERS(offers, SUMS * PITCH)
SHARED_NUMBERS(subtotals, SUMS * LANES)

// Adds up the first `count` rows of `offers`, for `total`.
void gather(int count) {
    barrier();
    if (LOCAL_INDEX < count * LANES) {
        int first = quotient(LOCAL_INDEX, LANES) * PITCH + (LOCAL_INDEX & LANES - 1);
        number sum = ZERO;
        UNROLLED for (int i = 0; i < THREADS; i += LANES) sum += offers_get(first + i);
        subtotals_put(LOCAL_INDEX, sum);
    }
    barrier();
}

number total(int which) {
    number sum = ZERO;
    UNROLLED for (int i = 0; i < LANES; i++) sum += subtotals_get(which * LANES + i);
    return sum;
}

struct Update {
    number v, w;
};

// Until `finished`, w is that of p.
Update update_at(int i) {
    Update update = Update(u_at(max(pivot - 1, 0), i), p_at(0, i));
    return pivot > 0 ? update : Update(ZERO, ZERO);
}

Update finished(Update update, real shift) { return Update(update.v, update.w - shift * update.v); }

number updated(number value, Update row, Update column) {
    return value - (times(row.v, conjugate(column.w)) + times(row.w, conjugate(column.v)));
}

void main() {
    matrix = GROUP_INDEX;
    int chunk = take_coordinate(matrix, chunks), first = pivot + 1 + chunk * ROWS, last = size - 1;
    // Loads come as early as they can, since a step mostly waits for them.
    int own_row = min(first + min(LOCAL_INDEX, ROWS - 1), last), next = min(pivot + 1, last);
    Update of_pivot = update_at(pivot), of_next = update_at(next), of_own = update_at(own_row);
    number diagonal = a_at(pivot, pivot), head = a_at(pivot, next), own = a_at(pivot, own_row);
    number beside = a_at(own_row, next);
    Update of_rows[ROWS];
    UNROLLED for (int i = 0; i < ROWS; i++) of_rows[i] = update_at(min(first + i, last));

    const int AT_ONCE = 4;
    real shift = 0;
    for (int start = pivot + LOCAL_INDEX; start < size; start += AT_ONCE * THREADS) {
        UNROLLED for (int k = 0; k < AT_ONCE; k++) {
            Update update = update_at(min(start + k * THREADS, last));
            if (start + k * THREADS < size) shift += times(conjugate(update.v), update.w).x;
        }
    }
    offers_put(LOCAL_INDEX, number(shift, 0));
    gather(1);
    shift = total(0).x / 2;
    of_pivot = finished(of_pivot, shift);
    of_next = finished(of_next, shift);
    of_own = finished(of_own, shift);

    number sums[SUMS];
    UNROLLED for (int i = 0; i < SUMS; i++) sums[i] = ZERO;
    UNROLLED for (int i = 0; i < ROWS; i++) of_rows[i] = finished(of_rows[i], shift);
    for (int start = pivot + 2 + LOCAL_INDEX; start < size; start += AT_ONCE * THREADS) {
        Update of_columns[AT_ONCE];
        number values[AT_ONCE][SUMS];
        UNROLLED for (int k = 0; k < AT_ONCE; k++) {
            int column = start + k * THREADS;
            if (column >= size) continue;
            of_columns[k] = update_at(column);
            values[k][ROWS] = a_at(pivot, column);
            UNROLLED for (int i = 0; i < ROWS; i++) values[k][i] = a_at(min(first + i, last), column);
        }
        UNROLLED for (int k = 0; k < AT_ONCE; k++) {
            int column = start + k * THREADS;
            if (column >= size) continue;
            Update of_column = finished(of_columns[k], shift);
            number x = conjugate(updated(values[k][ROWS], of_pivot, of_column));
            sums[ROWS] += times(conjugate(x), x);
            UNROLLED for (int i = 0; i < ROWS; i++) {
                number value = updated(values[k][i], of_rows[i], of_column);
                if (first + i < size) a_set(first + i, column, value);
                sums[i] += times(value, x);
            }
        }
    }
    UNROLLED for (int i = 0; i < SUMS; i++) offers_put(i * PITCH + LOCAL_INDEX, sums[i]);
    gather(SUMS);
    if (LOCAL_INDEX >= ROWS) return;

    Reflector h = reflector(conjugate(updated(head, of_pivot, of_next)), total(ROWS).x);
    if (chunk == 0 && LOCAL_INDEX == 0) {
        u_set(size, pivot, number(updated(diagonal, of_pivot, of_pivot).x, 0));
        u_set(size + 1, pivot, pivot < last ? h.image : ZERO);
    }
    if (first + LOCAL_INDEX >= size) return;
    beside = updated(beside, of_own, of_next);
    a_set(own_row, next, beside);
    next_p_set(0, own_row, times(beside, h.first) + h.scale * total(LOCAL_INDEX));
    own = conjugate(updated(own, of_pivot, of_own));
    u_set(pivot, own_row, own_row == next ? h.first : h.scale * own);
}

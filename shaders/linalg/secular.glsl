// One level of Cuppen's divide and conquer, for a symmetric tridiagonal matrix of norm about 1.
//
// The halves of each diagonal block have `values`, and `vectors` as columns. In their basis, the
// block is diag(poles) + weights weights'. Its eigenvalues are the roots of the secular function
// 1 + sum(weights^2 / (poles - x)), one after each pole, and its eigenvectors go to the rows of
// `rotation`. They come from weights that are fitted to the computed roots (Gu and Eisenstat), which
// makes them orthogonal however close the roots are.
//
// Nothing is deflated. Instead, weights have a least size, and each pole lies `spacing` further from
// the one before than its value says. Both change the matrix by less than rounding has.
//
// A team, which is a power of two of neighbouring invocations, takes one pole or root.
#include "matrices.glsl"

const int SORT = 0, FIND_ROOTS = 1, FIT_WEIGHTS = 2, FORM_VECTORS = 3;
layout(constant_id = 2) const int PHASE = SORT;

PARAMS {
    ivec4 values_strides, couplings_strides, vectors_strides, rotation_strides, notes_strides;
    int matrices, size, block, team_size;
};

MATRIX_OUTPUT(values, 0)
MATRIX_INPUT(couplings, 1)  // the elements below the diagonal, none negative
MATRIX_INPUT(vectors, 2)
MATRIX_OUTPUT(rotation, 3)
MATRIX_OUTPUT(notes, 4)

// The rows of `notes`, by ascending pole. A root is held as its offset from the nearer pole.
const int POLE = 0, WEIGHT = 1, COLUMN = 2, OFFSET = 3, FITTED = 4;

#ifdef DOUBLE
const int BISECTIONS = 64;
#else
const int BISECTIONS = 33;
#endif

int member, item, first, end;  // The block reaches from `first` to `end`.
bool writes;
real spacing, least_weight;

real note(int row, int i) { return notes_at(row, i).x; }
void set_note(int row, int i, real value) { if (writes) notes_set(row, i, number(value, 0)); }

shared real offers[THREADS];

// The sum or the product of the members' values. Every member gets the same bits.
real team_result(real own, bool multiplies) {
    if (team_size == 1) return own;
    offers[LOCAL_INDEX] = own;
    barrier();
    own = multiplies ? 1 : 0;
    for (int i = 0; i < team_size; i++) {
        real other = offers[LOCAL_INDEX - member + i];
        own = multiplies ? own * other : own + other;
    }
    barrier();
    return own;
}

// From pole j, which has this value, up to pole i. Both terms have one sign, so nothing cancels.
real gap(int i, int j, real pole_j) {
    precise real result = (note(POLE, i) - pole_j) + (i - j) * spacing;
    return result;
}

// From the point at `offset` from pole j, up to pole i.
real distance_to(int i, int j, real pole_j, real offset) {
    precise real result = gap(i, j, pole_j) - offset;
    return result;
}

int nearer_pole(int root, real offset) { return offset < 0 ? root + 1 : root; }

void sort() {
    real value = values_at(0, item).x, rank = 0;
    for (int i = first + member; i < end; i += team_size) {
        real other = values_at(0, i).x;
        if (other < value || (other == value && i < item)) rank++;
    }
    int place = first + int(team_result(rank, false)), middle = first + block / 2;
    real weight = 0, coupling = middle < end ? couplings_at(0, middle - 1).x : 0;
    if (coupling > 0) weight = refined_root(coupling) * vectors_at(item < middle ? middle - 1 : middle, item).x;
    set_note(POLE, place, value);
    set_note(WEIGHT, place, abs(weight) > least_weight ? weight : least_weight);
    set_note(COLUMN, place, item);
}

real secular_function(int origin, real offset) {
    real pole = note(POLE, origin), sum = 0;
    for (int i = first + member; i < end; i += team_size) {
        real weight = note(WEIGHT, i);
        sum += weight * weight / distance_to(i, origin, pole, offset);
    }
    return 1 + team_result(sum, false);
}

void find_root() {
    const real BEYOND_ALL = 4;  // The squares of the weights add up to about 2 at most.
    bool is_last = item == end - 1;
    real pole = note(POLE, item), high = is_last ? BEYOND_ALL : gap(item + 1, item, pole) / 2;
    int origin = secular_function(item, high) < 0 && !is_last ? item + 1 : item;
    real direction = origin == item ? 1 : -1, low = least_weight * least_weight * spacing / 16;
    // Geometric means find the offset's exponent, and then plain ones its digits.
    for (int turn = 0; turn < BISECTIONS; turn++) {
        real middle = high > 2 * low ? sqrt(low) * sqrt(high) : (low + high) / 2;
        if (direction * secular_function(origin, direction * middle) < 0) low = middle;
        else high = middle;
    }
    set_note(OFFSET, item, direction * high);
    real shift = high > spacing ? direction * high : 0;
    if (writes) values_set(0, item, number(note(POLE, origin) + shift, 0));
}

void fit_weight() {
    real pole = note(POLE, item), product = 1;
    for (int root = first + member; root < end; root += team_size) {
        real offset = note(OFFSET, root);
        real reach = distance_to(nearer_pole(root, offset), item, pole, -offset);
        product *= root == item ? reach : refined_quotient(reach, gap(root, item, pole));
    }
    real weight = refined_root(team_result(product, true));
    set_note(FITTED, item, note(WEIGHT, item) < 0 ? -weight : weight);
}

void form_vector(bool has_work) {
    real offset = note(OFFSET, item), squares = 0;
    int origin = nearer_pole(item, offset);
    // Elements are taken relative to the nearer pole's, so that their squares stay in range.
    real pole = note(POLE, origin), scale = -offset / abs(note(FITTED, origin));
#define ELEMENT(i) (note(FITTED, i) * (scale / distance_to(i, origin, pole, offset)))
    for (int i = first + member; i < end; i += team_size) squares += ELEMENT(i) * ELEMENT(i);
    real norm = refined_root(team_result(squares, false));
    for (int i = first + member; has_work && i < end; i += team_size) {
        int column = clamp(int(note(COLUMN, i)), first, end - 1);
        rotation_set(item, column, number(refined_quotient(ELEMENT(i), norm), 0));
    }
}

void main() {
    matrix = GROUP_INDEX * quotient(THREADS, team_size) + quotient(LOCAL_INDEX, team_size);
    item = take_coordinate(matrix, size);
    member = LOCAL_INDEX & team_size - 1;
    bool has_work = matrix < matrices;  // Those without must still reach every barrier.
    matrix = min(matrix, matrices - 1);
    writes = has_work && member == 0;
    first = item & -block;
    end = min(first + block, size);
    spacing = EPSILON / (16 * block);
    least_weight = EPSILON / (16 * sqrt(real(block)));

    if (PHASE == SORT) sort();
    if (PHASE == FIND_ROOTS) find_root();
    if (PHASE == FIT_WEIGHTS) fit_weight();
    if (PHASE == FORM_VECTORS) form_vector(has_work);
}

// What the factorizations share. They work in place on `a`, a dense batch of matrices.
//
// A team, which is a power of two of neighbouring invocations, takes one item of work. No item
// reads an element that another item of its dispatch writes, so all order between items comes from
// the barriers between dispatches.
#include "real.glsl"

const int THREADS = 256;
layout(local_size_x = THREADS) in;

OUTPUT(a, 0)

PARAMS {
    int matrices, rows, columns;
    int items;  // in each matrix
    int team_size;
    OWN_PARAMS
};

#ifdef DOUBLE
const real EPSILON = 2.220446049250313e-16lf, SMALLEST = 2.2250738585072014e-308lf;
#else
const real EPSILON = 1.1920929e-7, SMALLEST = 1.1754944e-38;
#endif

int member, item, origin;
bool has_work;  // Those without must still reach every barrier.

void join_team() {
    int matrix = GROUP_INDEX * quotient(THREADS, team_size) + quotient(LOCAL_INDEX, team_size);
    member = LOCAL_INDEX & team_size - 1;
    item = take_coordinate(matrix, items);
    has_work = matrix < matrices;
    origin = matrix * rows * columns;
}

real at(int row, int column) { return LOAD(a, origin + row * columns + column); }
void set(int row, int column, real value) { STORE(a, origin + row * columns + column, value); }

// A GPU's division may miss an exact quotient, and then equal rows would not cancel.
real refined_quotient(real dividend, real divisor) {
    precise real first = dividend / divisor;
    precise real second = first + fma(-first, divisor, dividend) / divisor;
    return isnan(second) ? first : second;
}

// Likewise for a square root, of a positive number.
real refined_root(real square) {
    precise real first = sqrt(square);
    precise real second = first + fma(-first, first, square) / (2 * first);
    return second;
}

shared real4 offers[THREADS];

// The sum of the members' values, or the one with the largest x. Every member gets the same bits.
real4 team_result(real4 own, bool sums) {
    offers[LOCAL_INDEX] = own;
    for (int gap = team_size >> 1; gap > 0; gap >>= 1) {
        barrier();
        if (member < gap) {
            real4 other = offers[LOCAL_INDEX + gap];
            own = sums ? own + other : other.x > own.x ? other : own;
            offers[LOCAL_INDEX] = own;
        }
    }
    barrier();
    own = offers[LOCAL_INDEX - member];
    memoryBarrierBuffer();  // Members may now overwrite what the others have read.
    barrier();
    return own;
}

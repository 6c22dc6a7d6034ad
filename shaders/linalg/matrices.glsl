// What the factorizations share: batches of real or complex matrices, with any strides.
//
// A `number` always has two parts. With PARTS of 1 the second is never stored, so compilers drop
// the work on it. A tensor T comes with the parameter `ivec4 T_strides`: those of its matrices, rows
// and columns, and then -1 if it is to be read as its conjugate, or else 1.
#include "real.glsl"

layout(local_size_x_id = 0) in;
layout(constant_id = 0) const int THREADS = 256;
layout(constant_id = 1) const int PARTS = 1;
const bool COMPLEX = PARTS == 2;

#define number real2

#ifdef DOUBLE
const real EPSILON = 2.220446049250313e-16lf;
#define READ(T, index) packDouble2x32(T##_pairs[T##_offset() + (index)])
#define WRITE(T, index, value) T##_pairs[T##_offset() + (index)] = unpackDouble2x32(value)
#else
const real EPSILON = 1.1920929e-7;
#define READ(T, index) uintBitsToFloat(T[T##_offset() + (index)])
#define WRITE(T, index, value) T[T##_offset() + (index)] = floatBitsToUint(value)
#endif

int matrix;  // the one that this invocation works on

#define PLACE(T, row, column) (matrix * T##_strides.x + (row) * T##_strides.y + (column) * T##_strides.z)

// These follow the parameters. They declare T_at(row, column) and, for a result, T_set.
#define READS_MATRICES(T)                                                                       \
    number T##_at(int row, int column) {                                                        \
        int i = PLACE(T, row, column);                                                          \
        number value = number(READ(T, i), 0);                                                   \
        if (COMPLEX) value.y = READ(T, i + 1) * T##_strides.w;                                  \
        return value;                                                                           \
    }
#define MATRIX_INPUT(T, slot) INPUT(T, slot) READS_MATRICES(T)
#define MATRIX_OUTPUT(T, slot)                                                                  \
    OUTPUT(T, slot)                                                                             \
    READS_MATRICES(T)                                                                           \
    void T##_set(int row, int column, number value) {                                           \
        int i = PLACE(T, row, column);                                                          \
        WRITE(T, i, value.x);                                                                   \
        if (COMPLEX) WRITE(T, i + 1, value.y);                                                  \
    }

// Declares NAME_get(index) and NAME_put(index, value).
#define SHARED_NUMBERS(NAME, count)                                                             \
    shared real NAME[PARTS * (count)];                                                          \
    number NAME##_get(int i) { return number(NAME[PARTS * i], COMPLEX ? NAME[PARTS * i + PARTS - 1] : 0); } \
    void NAME##_put(int i, number value) {                                                      \
        NAME[PARTS * i] = value.x;                                                              \
        if (COMPLEX) NAME[PARTS * i + PARTS - 1] = value.y;                                     \
    }

const number ZERO = number(0), ONE = number(1, 0);

number conjugate(number a) { return number(a.x, -a.y); }
number times(number a, number b) { return COMPLEX ? a.x * b + a.y * number(-b.y, b.x) : number(a.x * b.x, 0); }
real largest_part(number a) { return COMPLEX ? max(abs(a.x), abs(a.y)) : abs(a.x); }
bool is_zero(number a) { return a.x == 0 && (!COMPLEX || a.y == 0); }

// A GPU's division may miss an exact quotient, and then equal rows would not cancel.
real refined_quotient(real dividend, real divisor) {
    real first = dividend / divisor;
    precise real second = first + fma(-first, divisor, dividend) / divisor;
    return isnan(second) ? first : second;
}

// Likewise for a square root, of a positive number.
real refined_root(real square) {
    real first = sqrt(square);
    precise real second = first + fma(-first, first, square) / (2 * first);
    return second;
}

number divided_by_real(number a, real b) {
    return number(refined_quotient(a.x, b), COMPLEX ? refined_quotient(a.y, b) : 0);
}

// A zero pivot has nothing to eliminate, so dividing by it gives zero.
number divided_by_pivot(number a, number pivot) {
    if (!COMPLEX) return pivot.x == 0 ? ZERO : divided_by_real(a, pivot.x);
    number turn = conjugate(pivot) / largest_part(pivot);
    number result = divided_by_real(times(a, turn), times(pivot, turn).x);
    return is_zero(pivot) ? ZERO : a == pivot ? ONE : result;
}

// The C library's functions, written once for float and double. GLSL's own are accurate only over
// a narrow range, and undefined for many arguments; these need nothing but arithmetic.
//
// Include this once per precision, after defining
//   real, Pair                  the type, and its vector of two: a number and a small correction
//   BY_PRECISION(for_float, for_double)
//   words_of, FROM_WORDS        a number's bits, in the top of a uvec2 (low word first)
//   ratio, root                 accurate division and square root
#include "bits.glsl"
#include "exponential.glsl"
#include "trigonometry.glsl"
#include "remainder.glsl"

real real_function(uint op, real a, real b) {
    switch (op) {
    case POW: return power(a, b);
    case FLOOR_DIVIDE: case REMAINDER: case FMOD: return division(op, a, b);
    case HYPOT: return hypotenuse(a, b);
    case EXPM1: return exp_minus_one(a);
    case LOG: case LOG2: case LOG10: return logarithm(op, a);
    case SINH: case COSH: return hyperbolic(op, a);
    case SIN: case COS: case TAN: return circular(op, a);
    case ASIN: case ACOS: case ATAN: case ATAN2: return inverse_circular(op, a, b);
    default: return logarithm_near_one(op, a, b);
    }
}

#undef real
#undef Pair
#undef BY_PRECISION
#undef FROM_WORDS

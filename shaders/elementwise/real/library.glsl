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
    if (is(op, POW)) return power(a, b);
    if (is_among(op, FLOOR_DIVIDE, FMOD)) return division(op, a, b);
    if (is(op, HYPOT)) return hypotenuse(a, b);
    if (is(op, EXPM1)) return exp_minus_one(a);
    if (is_among(op, LOG, LOG10)) return logarithm(op, a);
    if (is_among(op, LOG1P, ATANH)) return logarithm_near_one(op, a, b);
    if (is_among(op, SINH, COSH)) return hyperbolic(op, a);
    if (is_among(op, SIN, TAN)) return circular(op, a);
    if (is_among(op, ASIN, ATAN2)) return inverse_circular(op, a, b);
    return REAL_NAN;
}

#undef real
#undef Pair
#undef BY_PRECISION
#undef FROM_WORDS

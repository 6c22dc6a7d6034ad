// Takes numbers apart, and adds and multiplies them without error.

#define SIGN_BIT 0x80000000u
#define EXPONENT_SHIFT BY_PRECISION(23, 20)
#define EXPONENT_BIAS BY_PRECISION(127, 1023)
#define EXPONENT_MASK BY_PRECISION(0x7f800000u, 0x7ff00000u)
#define REAL_INFINITY FROM_WORDS(uvec2(0, EXPONENT_MASK))
#define REAL_NAN FROM_WORDS(uvec2(0, EXPONENT_MASK | 1u << EXPONENT_SHIFT - 1))

// These look at bits, because drivers may assume that no float is special.
uvec2 magnitude_words(real x) { return words_of(x) & uvec2(~0u, ~SIGN_BIT); }
bool is_zero(real x) { return magnitude_words(x) == uvec2(0); }
bool is_finite(real x) { return magnitude_words(x).y < EXPONENT_MASK; }
bool is_infinite(real x) { return magnitude_words(x) == uvec2(0, EXPONENT_MASK); }
bool is_nan(real x) { return !is_finite(x) && !is_infinite(x); }
bool is_negative(real x) { return words_of(x).y >= SIGN_BIT; }

real copy_sign(real magnitude, real sign_source) {
    return FROM_WORDS(magnitude_words(magnitude) | words_of(sign_source) & uvec2(0, SIGN_BIT));
}

// x * 2^count, in two steps so that the count may be twice the largest exponent.
real scale(real x, int count) {
    ivec2 halves = ivec2(count >> 1, count - (count >> 1));
    uvec2 factors = uvec2(clamp(halves + EXPONENT_BIAS, 1, 2 * EXPONENT_BIAS)) << EXPONENT_SHIFT;
    precise real scaled = x * FROM_WORDS(uvec2(0, factors.x)) * FROM_WORDS(uvec2(0, factors.y));
    return scaled;
}

// The m in [1, 2) for which |x| = m * 2^exponent. x is finite and not zero.
real significand(real x, out int exponent) {
    uvec2 words = magnitude_words(x);
    exponent = -EXPONENT_BIAS;
    if (words.y >> EXPONENT_SHIFT == 0) {  // Subnormal: arithmetic might flush it to zero.
        words = words_of(real(words.y) * 4294967296.0 + real(words.x));
        exponent -= EXPONENT_BIAS + EXPONENT_SHIFT + 31;
    }
    exponent += int(words.y >> EXPONENT_SHIFT);
    return FROM_WORDS(uvec2(words.x, words.y & ~EXPONENT_MASK | EXPONENT_BIAS << EXPONENT_SHIFT));
}

// The rounded sum and its error, by Knuth's method.
Pair exact_sum(real a, real b) {
    precise real sum = a + b, b_share = sum - a;
    precise real error = (a - (sum - b_share)) + (b - b_share);
    return Pair(sum, error);
}

// The rounded product and its error, by Dekker's method: `fma` need not be fused.
Pair exact_product(real a, real b) {
    const uvec2 UPPER_HALF = BY_PRECISION(uvec2(0, 0xfffff000u), uvec2(0xf8000000u, ~0u));
    real a_high = FROM_WORDS(words_of(a) & UPPER_HALF);
    real b_high = FROM_WORDS(words_of(b) & UPPER_HALF);
    precise real a_low = a - a_high, b_low = b - b_high, product = a * b;
    precise real error = a_high * b_high - product + a_high * b_low + a_low * b_high;
    return Pair(product, error + a_low * b_low);
}

// Powers, logarithms and the hyperbolic functions.

// The first part is so short that its products with exponents are exact.
#define LN2_HIGH real(BY_PRECISION(0.693145751953125LF, 0.69314718036912381649LF))
#define LN2_LOW real(BY_PRECISION(1.42860682030941723e-6LF, 1.90821492927058782e-10LF))
#define LOG2_E real(1.44269504088896340736LF)
#define LOG10_E real(0.43429448190325182765LF)

// z / 3 + z^2 / 5 + z^3 / 7 + ..., which both atanh and atan are made of.
real odd_series(real z, int terms) {
    real sum = 0.0;
    [[unroll]] for (int n = terms; n > 0; n--) sum = z * (real(1) / real(2 * n + 1) + sum);
    return sum;
}

// The p for which e^x = (1 + p) * 2^doublings, with 1 + p between the square roots of 1/2 and 2.
real reduced_exponential(Pair x, out int doublings) {
    const real SATURATED = BY_PRECISION(110.0, 760.0);
    if (abs(x.x) > SATURATED) x = Pair(copy_sign(SATURATED, x.x), 0);
    real count = roundEven(x.x * LOG2_E), sum = 0.0;
    precise real rest = x.x - count * LN2_HIGH + (x.y - count * LN2_LOW);
    [[unroll]] for (int n = BY_PRECISION(7, 13); n > 1; n--) {
        sum = (1.0 + sum) * (rest * (real(1) / real(n)));
    }
    doublings = int(count);
    precise real excess = rest + rest * sum;
    return excess;
}

// e^x * 2^extra_doublings.
real exponential(Pair x, int extra_doublings) {
    int doublings;
    real excess = reduced_exponential(x, doublings);
    return scale(1.0 + excess, doublings + extra_doublings);
}

real exp_minus_one(real x) {
    int doublings;
    real excess = reduced_exponential(Pair(x, 0), doublings);
    if (doublings > 60) return scale(1.0 + excess, doublings);
    real whole = scale(real(1), doublings);
    precise real result = excess * whole + (whole - 1.0);
    return copy_sign(result, x);
}

// The logarithm of |x| / 2^exponent, a number near 1. It is 2 atanh(s), for s = (m - 1) / (m + 1).
Pair reduced_logarithm(real x, out int exponent) {
    real m = significand(x, exponent);
    if (m > 1.41421356) {
        m *= 0.5;
        exponent++;
    }
    Pair divisor = exact_sum(m, real(1));
    precise real dividend = m - 1.0, s = dividend / divisor.x;
    Pair back = exact_product(s, divisor.x);
    precise real s_error = (dividend - back.x - back.y - s * divisor.y) / divisor.x;
    real square = s * s;
    real tail = s * odd_series(square, BY_PRECISION(5, 11)) + s_error * (1.0 + square);
    return 2.0 * exact_sum(s, tail);
}

// The logarithm of |x|, with the extra precision that a large power of x needs.
Pair precise_logarithm(real x) {
    if (is_zero(x) || !is_finite(x)) return Pair(is_zero(x) ? -REAL_INFINITY : abs(x), 0);
    int exponent;
    Pair near = reduced_logarithm(x, exponent);
    Pair sum = exact_sum(exponent * LN2_HIGH, near.x);
    return exact_sum(sum.x, sum.y + (near.y + exponent * LN2_LOW));
}

real logarithm(uint op, real x) {
    if (is_zero(x)) return -REAL_INFINITY;
    if (is_negative(x) || !is_finite(x)) return is_negative(x) ? REAL_NAN : x;
    int exponent;
    real near = reduced_logarithm(x, exponent).x;
    if (op == LOG2) return exponent + near * LOG2_E;
    Pair natural = exact_sum(exponent * LN2_HIGH, near + exponent * LN2_LOW);
    if (op == LOG) return natural.x;
    // The extra precision makes the logarithms of powers of ten whole.
    const real LOG10_E_ERROR = real(BY_PRECISION(-1.0103050e-8LF, 1.098319650216765e-17LF));
    Pair product = exact_product(natural.x, LOG10_E);
    precise real result = product.x + (product.y + natural.x * LOG10_E_ERROR + natural.y * LOG10_E);
    return result;
}

real power(real base, real exponent) {
    bool is_whole = exponent == floor(exponent) && !is_nan(exponent);
    bool is_odd = is_whole && exponent * 0.5 != floor(exponent * 0.5);
    bool is_unit = magnitude_words(base) == words_of(real(1));
    if (is_zero(exponent) || is_unit && !is_negative(base)) return 1.0;
    if (is_nan(base) || is_nan(exponent)) return REAL_NAN;
    if (is_negative(base) && !is_zero(base) && is_finite(base) && !is_whole) return REAL_NAN;
    Pair natural = precise_logarithm(base);
    Pair product = exact_product(natural.x, exponent) + Pair(0, natural.y * exponent);
    real result = is_unit ? 1.0 : exponential(product, 0);
    return is_odd ? copy_sign(result, base) : result;
}

real hyperbolic(uint op, real x) {
    int doublings;
    real excess = reduced_exponential(Pair(abs(x), 0), doublings);
    real half_grown = scale(1.0 + excess, doublings - 1);
    if (op == COSH) return half_grown + 0.25 / half_grown;
    if (doublings > 1) return copy_sign(half_grown - 0.25 / half_grown, x);
    real gain = doublings == 0 ? excess : 2.0 * excess + 1.0;  // e^|x| - 1
    return copy_sign(0.5 * (gain + gain / (gain + 1.0)), x);
}

real log_one_plus(real x) {
    Pair sum = exact_sum(real(1), x);
    if (sum.x < 0.0) return REAL_NAN;
    Pair natural = precise_logarithm(sum.x);
    if (!is_finite(natural.x)) return natural.x;
    precise real result = natural.x + (natural.y + sum.y / sum.x);
    return sum.x == 1.0 ? x : result;
}

// The functions that are log(1 + t) + offset, for a t that can be found without cancellation.
real logarithm_near_one(uint op, real a, real b) {
    real size = abs(a), t = a, offset = 0.0;
    if (op == LOGADDEXP) {
        if (is_nan(a) || is_nan(b)) return REAL_NAN;
        t = a == b ? 1.0 : exponential(exact_sum(min(a, b), -max(a, b)), 0);
        offset = max(a, b);
    } else if (op == ATANH) {
        if (size > 1.0) return REAL_NAN;
        t = 2.0 * size / (1.0 - size);
    } else if (op != LOG1P) {
        if (op == ACOSH && a < 1.0) return REAL_NAN;
        bool is_huge = size > 1e9;  // The square would overflow, and the 1 beside it is lost.
        precise real below = size - 1.0;
        real leg = root(op == ASINH ? 1.0 + size * size : below * (size + 1.0));
        t = is_huge ? below : op == ASINH ? size + size * size / (1.0 + leg) : below + leg;
        offset = is_huge ? LN2_HIGH + LN2_LOW : 0.0;
    }
    real result = (op == ATANH ? 0.5 : 1.0) * log_one_plus(t) + offset;
    return op == LOGADDEXP || op == ACOSH ? result : copy_sign(result, a);
}

// Remainders and floored quotients.

// C's fmod, by long division. It is exact however many times b goes into a.
real truncated_remainder(real a, real b) {
    if (!is_finite(a) || is_nan(b) || is_zero(b)) return REAL_NAN;
    if (is_zero(a) || abs(a) < abs(b)) return a;
    int a_exponent, b_exponent;
    real rest = significand(a, a_exponent), divisor = significand(b, b_exponent);
    for (int bit = a_exponent; bit > b_exponent; bit--) {
        rest = 2.0 * (rest >= divisor ? rest - divisor : rest);
    }
    if (rest >= divisor) rest -= divisor;
    return copy_sign(scale(rest, min(a_exponent, b_exponent)), a);
}

// As in Python, the quotient is derived from the remainder, so that the two agree.
real division(uint op, real a, real b) {
    real rest = truncated_remainder(a, b);
    if (op == FMOD) return rest;
    bool wraps = !is_zero(rest) && is_negative(rest) != is_negative(b);
    if (op == REMAINDER) return copy_sign(wraps ? rest + b : rest, b);
    precise real multiple = is_zero(b) ? a : a - rest;
    real whole = ratio(multiple, b) - real(wraps), below = floor(whole);
    real negative = real(is_negative(a) != is_negative(b));
    return copy_sign(whole - below > 0.5 ? below + 1.0 : below, 0.5 - negative);
}

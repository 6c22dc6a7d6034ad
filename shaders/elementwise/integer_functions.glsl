// Division, powers and shifts of widened integers, with NumPy's answers where C has none; and
// `next_after`, which treats floats as integers.
#include "long.glsl"

const Quad LONG_ZERO = Quad(uvec4(0), uvec4(0)), LONG_ONE = Quad(uvec4(1), uvec4(0));

// Counts from 64 up, and negative ones, shift everything out.
bvec4 shifts_out(Quad count) { return notEqual(count.high | count.low >> 6, uvec4(0)); }

Quad shift_left(Quad a, Quad count) {
    uvec4 n = count.low & 31u;
    Quad near = Quad(a.low << n, a.high << n | a.low >> 1 >> 31u - n);
    Quad shifted = choose(bvec4(count.low & 32u), Quad(uvec4(0), near.low), near);
    return choose(shifts_out(count), LONG_ZERO, shifted);
}

Quad shift_right(bool is_signed, Quad a, Quad count) {
    uvec4 n = count.low & 31u, fill = is_signed ? uvec4(ivec4(a.high) >> 31) : uvec4(0);
    Quad near = Quad(a.low >> n | a.high << 1 << 31u - n, a.high >> n | fill << 1 << 31u - n);
    Quad shifted = choose(bvec4(count.low & 32u), Quad(near.high, fill), near);
    return choose(shifts_out(count), Quad(fill, fill), shifted);
}

// Unsigned, by a divisor that is not zero. Only numbers beyond 32 bits take the slow way.
Quad divide_magnitudes(bool is_long, Quad a, Quad b) {
    if (!is_long || (a.high | b.high) == uvec4(0)) return quad_of(a.low / b.low);
    Quad rest = LONG_ZERO;
    [[dont_unroll]] for (int bit = 0; bit < 64; bit++) {  // The quotient enters `a` from the right.
        rest = long_add(rest, rest);
        rest.low |= a.high >> 31;
        a = long_add(a, a);
        bvec4 goes = not(long_less(false, rest, b));
        rest = choose(goes, long_subtract(rest, b), rest);
        a.low |= uvec4(goes);
    }
    return a;
}

// A quotient or a remainder. Both are zero for a divisor of zero.
Quad integer_division(uint op, uint type, Quad a, Quad b) {
    bool is_signed = IS_SIGNED(type);
    bvec4 by_zero = long_equal(b, LONG_ZERO);
    b = choose(by_zero, LONG_ONE, b);
    bvec4 opposite = notEqual(long_is_negative(is_signed, a), long_is_negative(is_signed, b));
    bool is_long = WIDEST_INTEGER == 8;
    Quad whole = divide_magnitudes(is_long, long_abs(is_signed, a), long_abs(is_signed, b));
    whole = choose(opposite, long_negate(whole), whole);
    Quad rest = long_subtract(a, long_multiply(whole, b));
    if (op == FLOOR_DIVIDE || op == REMAINDER) {
        bvec4 rounded_up = both(opposite, not(long_equal(rest, LONG_ZERO)));
        whole = long_subtract(whole, quad_of(rounded_up));
        rest = choose(rounded_up, long_add(rest, b), rest);
    }
    return op == REMAINDER || op == FMOD ? rest : choose(by_zero, LONG_ZERO, whole);
}

// A negative power truncates to zero, unless the base is 1 or -1.
Quad integer_power(bool is_signed, Quad base, Quad exponent) {
    bvec4 vanishes = both(long_is_negative(is_signed, exponent),
                          not(long_equal(long_abs(is_signed, base), LONG_ONE)));
    Quad result = LONG_ONE;
    while ((exponent.low | exponent.high) != uvec4(0)) {
        result = choose(bvec4(exponent.low & 1u), long_multiply(result, base), result);
        base = long_multiply(base, base);
        exponent = shift_right(false, exponent, LONG_ONE);
    }
    return choose(vanishes, LONG_ZERO, result);
}

Quad integer_function(uint op, uint type, Quad a, Quad b) {
    if (is(op, POW)) return integer_power(IS_SIGNED(type), a, b);
    if (is_among(op, FLOOR_DIVIDE, TRUNCATE_DIVIDE)) return integer_division(op, type, a, b);
    if (is(op, BITWISE_LEFT_SHIFT)) return shift_left(a, b);
    return shift_right(IS_SIGNED(type), a, b);
}

// Floats of one sign are ordered like their bits, so a neighbour is one integer step away.
Quad next_after(uint type, Quad a, Quad b) {
    Quad width = quad_of(uvec4(8 * SIZE_OF(type) - 1)), sign_bit = shift_left(LONG_ONE, width);
    Quad infinity = repeated(type == F64 ? uvec2(0, 0x7ff00000u)
                                         : uvec2(type == F16 ? 0x7c00u : 0x7f800000u >> 31 - width.low.x, 0));
    Quad from = raw_of(type, a), to = raw_of(type, b);
    bvec4 from_negative = not(long_less(false, from, sign_bit));
    bvec4 to_negative = not(long_less(false, to, sign_bit));
    Quad from_size = choose(from_negative, long_subtract(from, sign_bit), from);
    Quad to_size = choose(to_negative, long_subtract(to, sign_bit), to);

    bvec4 from_zero = long_equal(from_size, LONG_ZERO);
    bvec4 grows = both(equal(from_negative, to_negative), long_less(false, from_size, to_size));
    Quad next = choose(grows, long_add(from, LONG_ONE), long_subtract(from, LONG_ONE));
    next = choose(from_zero, choose(to_negative, long_add(sign_bit, LONG_ONE), LONG_ONE), next);
    bvec4 arrived = either(long_equal(from, to), both(from_zero, long_equal(to_size, LONG_ZERO)));
    next = choose(either(arrived, long_less(false, infinity, to_size)), to, next);
    return widen(type, choose(long_less(false, infinity, from_size), from, next));
}

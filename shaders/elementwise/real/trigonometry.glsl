// The circular functions, their inverses, and the length of a vector.

#ifndef HALF_PI
#define HALF_PI real(1.57079632679489661923LF)

// 32 bits of 2 / pi, starting `later` words after the one with the weight 2^(63 - position).
uint two_over_pi(int position, const int later, const bool is_single) {
    const uint BITS[40] = uint[](
        0x00000000u, 0x00000000u, 0xa2f9836eu, 0x4e441529u, 0xfc2757d1u, 0xf534ddc0u, 0xdb629599u,
        0x3c439041u, 0xfe5163abu, 0xdebbc561u, 0xb7246e3au, 0x424dd2e0u, 0x06492eeau, 0x09d1921cu,
        0xfe1deb1cu, 0xb129a73eu, 0xe88235f5u, 0x2ebb4484u, 0xe99c7026u, 0xb45f7e41u, 0x3991d639u,
        0x835339f4u, 0x9c845f8bu, 0xbdf9283bu, 0x1ff897ffu, 0xde05980fu, 0xef2f118bu, 0x5a0a6d1fu,
        0x6d367ecfu, 0x27cb09b7u, 0x4f463f66u, 0x9e5fea2du, 0x7527bac7u, 0xebe5f17bu, 0x3d0739f7u,
        0x8a5292eau, 0x6bfb5fb1u, 0x1f8d5d08u, 0x56033046u, 0xfc7b6babu);
    int word = position >> 5, shift = position & 31;
    uvec2 pair = uvec2(BITS[later], BITS[later + 1]);
    // Intel's compiler puts an indexed table in scratch memory, and singles start within 5 words.
    if (is_single) [[unroll]] for (int i = 1; i < 5; i++) {
        if (word == i) pair = uvec2(BITS[i + later], BITS[i + later + 1]);
    }
    else pair = uvec2(BITS[word + later], BITS[word + later + 1]);
    return pair.x << shift | pair.y >> 1 >> 31 - shift;
}
#endif

// |x| less the nearest whole number of quarter turns, by Payne and Hanek's method: its digits are
// multiplied by only those of 2 / pi that neither make whole turns nor fall below the precision.
real reduced_angle(real x, out uint quadrant) {
    const int WORDS = BY_PRECISION(4, 6);
    quadrant = 0;
    if (abs(x) <= 0.5 * HALF_PI) return abs(x);
    uvec2 digits = magnitude_words(x);
    int first_bit = int(digits.y >> EXPONENT_SHIFT) - EXPONENT_BIAS - EXPONENT_SHIFT + 30;
    digits.y = digits.y & ~EXPONENT_MASK | 1u << EXPONENT_SHIFT;

    uint turns[WORDS];  // a fraction of a whole turn, least significant word first
    uvec2 carried = uvec2(0);
    [[unroll]] for (int word = 0; word < WORDS; word++) {
        uvec2 high, low, overflow;
        uint bits = two_over_pi(first_bit, WORDS - 1 - word, BY_PRECISION(true, false));
        umulExtended(digits, uvec2(bits), high, low);
        low = uaddCarry(low, carried, overflow);
        high += overflow;
        turns[word] = low.x;
        carried.x = uaddCarry(low.y, high.x, overflow.x);
        carried.y = high.y + overflow.x;
    }

    uint top = turns[WORDS - 1];
    quadrant = top + (1u << 29) >> 30;
    uint flip = uint(int(top << 2) >> 31);  // all ones if the nearest quarter turn lies ahead
    real fraction = 0.0;
    [[unroll]] for (int word = 1; word < WORDS - 1; word++) {
        fraction = (fraction + real(turns[word] ^ flip)) / 4294967296.0;
    }
    fraction = (fraction + real((top ^ flip) & 0x3fffffffu)) / 1073741824.0;
    return (flip == 0 ? fraction : -fraction) * HALF_PI;
}

real circular(uint op, real x) {
    if (!is_finite(x)) return REAL_NAN;
    uint quadrant;
    real angle = reduced_angle(x, quadrant), square = angle * angle;
    real sine_tail = 0.0, cosine_tail = 0.0;
    [[unroll]] for (int n = BY_PRECISION(10, 18); n > 0; n -= 2) {
        sine_tail = (1.0 + sine_tail) * (square * (real(-1) / real(n * (n + 1))));
        cosine_tail = (1.0 + cosine_tail) * (square * (real(-1) / real(n * (n - 1))));
    }
    precise Pair point = Pair(1.0 + cosine_tail, angle + angle * sine_tail);
    if ((quadrant & 1u) != 0) point = Pair(-point.y, point.x);
    if ((quadrant & 2u) != 0) point = -point;
    if (op == COS) return point.x;
    real odd = op == SIN ? point.y : ratio(point.y, point.x);
    return FROM_WORDS(words_of(odd) ^ words_of(x) & uvec2(0, SIGN_BIT));
}

// The angle of the point (x, y), by way of a small one that a series can give.
real angle_of(real y, real x) {
    if (is_nan(x) || is_nan(y)) return REAL_NAN;
    real shorter = min(abs(x), abs(y)), longer = max(abs(x), abs(y));
    real slope = longer == 0.0 ? 0.0 : shorter == longer ? 1.0 : ratio(shorter, longer);
    bool is_steep = slope > 0.5;
    if (is_steep) slope = (slope - 1.0) / (slope + 1.0);
    precise real angle = slope + slope * odd_series(-slope * slope, BY_PRECISION(10, 24));
    if (is_steep) angle += 0.5 * HALF_PI;
    if (abs(y) > abs(x)) angle = HALF_PI - angle;
    return copy_sign(is_negative(x) ? 2.0 * HALF_PI - angle : angle, y);
}

real inverse_circular(uint op, real a, real b) {
    precise real other_leg = root((1.0 - a) * (1.0 + a));
    real x = op == ASIN ? other_leg : op == ACOS ? a : op == ATAN ? 1.0 : b;
    return angle_of(op == ACOS ? other_leg : a, x);
}

real hypotenuse(real a, real b) {
    if (is_infinite(a) || is_infinite(b)) return REAL_INFINITY;
    if (is_nan(a) || is_nan(b)) return REAL_NAN;
    int exponent;
    significand(max(abs(a), abs(b)), exponent);
    Pair legs = Pair(scale(a, -exponent), scale(b, -exponent));
    return scale(root(dot(legs, legs)), exponent);
}

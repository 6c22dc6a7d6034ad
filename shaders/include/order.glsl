// One total order for every element type, as sorting needs it: -0 equals +0, and NaN comes last.
// It works on bits, so float64 needs no support from the device.
#ifndef ORDER_GLSL
#define ORDER_GLSL

#include "long.glsl"

const uint SIGN_BIT = 0x80000000u;

bvec4 is_unordered(uint type, Quad widened) {
    if (type != F64) return IS_FLOAT(type) ? is_nan(floats(widened)) : bvec4(false);
    return greaterThan(widened.high & ~SIGN_BIT | min(widened.low, 1u), uvec4(0x7ff00000u));
}

// The key that goes with the opposite order.
Quad reversed_key(uint type, Quad key) {
    return Quad(~key.low, SIZE_OF(type) == 8 ? ~key.high : uvec4(0));
}

Quad last_key(uint type) { return reversed_key(type, quad_of(uvec4(0))); }

// Unsigned integers that compare as the values do. Only 64-bit types use the high halves.
Quad order_key(uint type, Quad widened) {
    bool is_long = SIZE_OF(type) == 8;
    Quad bits = is_long ? widened : Quad(uvec4(0), widened.low);
    if (IS_FLOAT(type)) {
        Quad magnitude = Quad(bits.low, bits.high & ~SIGN_BIT);
        bits = choose(long_is_negative(true, bits), long_negate(magnitude), magnitude);
    }
    if (IS_FLOAT(type) || IS_SIGNED(type)) bits.high ^= SIGN_BIT;
    return choose(is_unordered(type, widened), last_key(type), is_long ? bits : quad_of(bits.high));
}

// Keys under which the largest (or the smallest) value wins, unless there is a NaN.
Quad winning_key(uint type, bool largest, Quad widened) {
    Quad key = order_key(type, widened);
    return largest ? key : choose(is_unordered(type, widened), key, reversed_key(type, key));
}

#endif

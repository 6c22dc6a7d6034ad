// One total order for every element type, as sorting needs it: -0 equals +0, and NaN comes last.
// It works on bits, so float64 needs no support from the device.
#ifndef ORDER_GLSL
#define ORDER_GLSL

#include "long.glsl"

const uint SIGN_BIT = 0x80000000u;

bvec4 is_unordered(uint type, Quad widened) {
    uvec4 bits = type == F64 ? widened.high | min(widened.low, 1u) : widened.low;
    uint infinity = type == F64 ? 0x7ff00000u : IS_FLOAT(type) ? 0x7f800000u : SIGN_BIT;
    return greaterThan(bits & ~SIGN_BIT, uvec4(infinity));
}

Quad last_key(uint type) { return Quad(uvec4(~0u), uvec4(SIZE_OF(type) == 8 ? ~0u : 0u)); }

// Unsigned integers that compare as the values do, or the other way round if `reversed`. With
// `nan_last`, NaN has the last key even then. Only 64-bit types use the high halves.
Quad order_key(uint type, Quad widened, bool reversed, bool nan_last) {
    bool is_long = SIZE_OF(type) == 8;
    uvec4 low = is_long ? widened.low : uvec4(0), high = is_long ? widened.high : widened.low;
    if (IS_FLOAT(type)) {  // from sign and magnitude to two's complement
        uvec4 negative = uvec4(ivec4(high) >> 31), borrow;
        low = usubBorrow(low ^ negative, negative, borrow);
        high = (high & ~SIGN_BIT ^ negative) - negative - borrow;
    }
    if (IS_FLOAT(type) || IS_SIGNED(type)) high ^= SIGN_BIT;
    uvec4 flip = uvec4(reversed ? ~0u : 0u), nan_key = nan_last ? uvec4(~0u) : ~flip;
    bvec4 unordered = is_unordered(type, widened);
    low = mix(low ^ flip, nan_key, unordered);
    high = mix(high ^ flip, nan_key, unordered);
    return is_long ? Quad(low, high) : Quad(high, uvec4(0));
}

Quad order_key(uint type, Quad widened) { return order_key(type, widened, false, true); }

#endif

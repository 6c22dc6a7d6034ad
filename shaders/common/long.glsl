// 64-bit integers as pairs of words. GPUs emulate them this way in any case, and here they also
// work on devices that have no int64.
#ifndef LONG_GLSL
#define LONG_GLSL

#include "dtypes.glsl"

Quad long_add(Quad a, Quad b) {
    uvec4 carry;
    uvec4 low = uaddCarry(a.low, b.low, carry);
    return Quad(low, a.high + b.high + carry);
}

Quad long_subtract(Quad a, Quad b) {
    uvec4 borrow;
    uvec4 low = usubBorrow(a.low, b.low, borrow);
    return Quad(low, a.high - b.high - borrow);
}

Quad long_multiply(Quad a, Quad b) {
    uvec4 high, low;
    umulExtended(a.low, b.low, high, low);
    return Quad(low, high + a.low * b.high + a.high * b.low);
}

Quad long_negate(Quad a) { return long_subtract(quad_of(uvec4(0)), a); }
bvec4 long_equal(Quad a, Quad b) { return both(equal(a.low, b.low), equal(a.high, b.high)); }

bvec4 long_is_negative(bool is_signed, Quad a) {
    return is_signed ? lessThan(ivec4(a.high), ivec4(0)) : bvec4(false);
}

Quad long_abs(bool is_signed, Quad a) {
    return choose(long_is_negative(is_signed, a), long_negate(a), a);
}

bvec4 long_less(bool is_signed, Quad a, Quad b) {
    uint flip = is_signed ? 0x80000000u : 0u;
    bvec4 high_less = lessThan(a.high ^ flip, b.high ^ flip);
    return mix(high_less, lessThan(a.low, b.low), equal(a.high, b.high));
}

#endif

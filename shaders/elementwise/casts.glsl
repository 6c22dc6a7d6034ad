// Conversions between widened values. Floats become integers by truncation, and integers wrap.
#include "long.glsl"

const float WORD = 4294967296.0;

// SwiftShader's conversion rounds twice from 2^31 on. Both halves are exact, so this rounds once.
vec4 unsigned_to_float(uvec4 x) {
    precise vec4 sum = vec4(x >> 16) * 65536.0 + vec4(x & 0xffffu);
    return sum;
}

vec4 integer_to_float(uint type, Quad a) {
    if (SIZE_OF(type) < 8) return type == U32 ? unsigned_to_float(a.low) : vec4(ivec4(a.low));
    Quad magnitude = long_abs(IS_SIGNED(type), a);
    // To round only once, keep the top 32 bits, and note in the last whether any others were set.
    uvec4 spare = uvec4(31 - findMSB(magnitude.high | 1u));
    uvec4 top = magnitude.high << spare | magnitude.low >> 1 >> 31u - spare;
    top |= min(magnitude.low << spare, 1u);
    vec4 value = unsigned_to_float(top) * uintBitsToFloat(159u - spare << 23);
    value = mix(value, unsigned_to_float(magnitude.low), equal(magnitude.high, uvec4(0)));
    return mix(value, -value, long_is_negative(IS_SIGNED(type), a));
}

Quad float_to_integer(vec4 a) {
    vec4 high = floor(abs(a) / WORD);
    Quad magnitude = Quad(uvec4(abs(a) - high * WORD), uvec4(high));
    return choose(lessThan(a, vec4(0.0)), long_negate(magnitude), magnitude);
}

Quad convert(uint source, uint target, Quad a) {
    if (target == BOOL) {
        return quad_of(notEqual(IS_FLOAT(source) ? a.low << 1 : a.low | a.high, uvec4(0)));
    }
    if (!IS_FLOAT(target)) return widen(target, IS_FLOAT(source) ? float_to_integer(floats(a)) : a);
    return round_to(target, IS_FLOAT(source) ? floats(a) : integer_to_float(source, a));
}

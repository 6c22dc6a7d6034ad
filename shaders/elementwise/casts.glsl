// Conversions between widened values. Floats become integers by truncation, and integers wrap.
#include "long.glsl"

const float WORD = 4294967296.0;

vec4 integer_to_float(uint type, Quad a) {
    if (SIZE_OF(type) < 8) return IS_SIGNED(type) ? vec4(ivec4(a.low)) : vec4(a.low);
    Quad magnitude = long_abs(IS_SIGNED(type), a);
    // To round only once, keep the top 32 bits, and note in the last whether any others were set.
    uvec4 spare = uvec4(31 - findMSB(magnitude.high | 1u));
    uvec4 top = magnitude.high << spare | magnitude.low >> 1 >> 31u - spare;
    vec4 value = vec4(top | min(magnitude.low << spare, 1u)) * uintBitsToFloat(159u - spare << 23);
    value = mix(value, vec4(magnitude.low), equal(magnitude.high, uvec4(0)));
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

// The float32 operations beyond the basic ones, with IEEE's answers where GLSL leaves them open.

OPERATION(POW, 20) OPERATION(LOG, 21) OPERATION(FLOOR, 22) OPERATION(CEIL, 23)
OPERATION(ROUND, 24) OPERATION(TRUNC, 25) OPERATION(ISNAN, 26) OPERATION(ISINF, 27)

vec4 power(vec4 base, vec4 exponent) {
    bvec4 is_whole = equal(exponent, trunc(exponent));
    bvec4 is_odd = both(is_whole, notEqual(exponent * 0.5, trunc(exponent * 0.5)));
    vec4 result = exp2(exponent * log2(abs(base)));
    result = mix(result, vec4(1.0), equal(magnitude_bits(base), uvec4(floatBitsToUint(1.0))));
    result = mix(result, copy_sign(result, base), is_odd);
    bvec4 is_complex = both(both(lessThan(base, vec4(0.0)), is_finite(base)), not(is_whole));
    result = mix(result, vec4(NAN), is_complex);
    return mix(result, vec4(1.0), equal(magnitude_bits(exponent), uvec4(0)));
}

Quad float_operation(uint op, vec4 a, vec4 b) {
    switch (op) {
    case POW: return quad_of(power(a, b));
    case LOG: return quad_of(log(a));
    case FLOOR: return quad_of(floor(a));
    case CEIL: return quad_of(ceil(a));
    case ROUND: return quad_of(roundEven(a));
    case TRUNC: return quad_of(trunc(a));
    case ISNAN: return quad_of(is_nan(a));
    case ISINF: return quad_of(is_infinite(a));
    default: return basic_operation(op, a, b);
    }
}

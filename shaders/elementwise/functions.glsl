// The float functions of extended.comp.

const uint FIRST_EXTENDED = 64;
OPERATION(POW, 64) OPERATION(FLOOR_DIVIDE, 65) OPERATION(REMAINDER, 66) OPERATION(FMOD, 67)
OPERATION(NEXTAFTER, 68) OPERATION(HYPOT, 69) OPERATION(EXPM1, 70) OPERATION(LOG, 71)
OPERATION(LOG1P, 72) OPERATION(LOG2, 73) OPERATION(LOG10, 74) OPERATION(LOGADDEXP, 75)
OPERATION(SIN, 76) OPERATION(COS, 77) OPERATION(TAN, 78) OPERATION(ASIN, 79) OPERATION(ACOS, 80)
OPERATION(ATAN, 81) OPERATION(ATAN2, 82) OPERATION(SINH, 83) OPERATION(COSH, 84)
OPERATION(ASINH, 85) OPERATION(ACOSH, 86) OPERATION(ATANH, 87)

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

vec4 float_function(uint op, uint type, vec4 a, vec4 b) {
    switch (op) {
    case POW: return power(a, b);
    case FLOOR_DIVIDE: return floor(divide(a, b));
    case REMAINDER: return a - b * floor(divide(a, b));
    case FMOD: return a - b * trunc(divide(a, b));
    case HYPOT: return sqrt(a * a + b * b);
    case EXPM1: return exp(a) - 1.0;
    case LOG: return log(a);
    case LOG1P: return log(1.0 + a);
    case LOG2: return log2(a);
    case LOG10: return log(a) / log(10.0);
    case LOGADDEXP: return max(a, b) + log(1.0 + exp(-abs(a - b)));
    case SIN: return sin(a);
    case COS: return cos(a);
    case TAN: return tan(a);
    case ASIN: return asin(a);
    case ACOS: return acos(a);
    case ATAN: return atan(a);
    case ATAN2: return atan(a, b);
    case SINH: return sinh(a);
    case COSH: return cosh(a);
    case ASINH: return asinh(a);
    case ACOSH: return acosh(a);
    default: return atanh(a);
    }
}

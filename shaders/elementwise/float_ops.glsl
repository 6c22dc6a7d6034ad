// The cheap float32 operations beyond the basic ones.

OPERATION(FLOOR, 20) OPERATION(CEIL, 21) OPERATION(ROUND, 22) OPERATION(TRUNC, 23)
OPERATION(SIGN, 24) OPERATION(COPYSIGN, 25) OPERATION(SIGNBIT, 26) OPERATION(ISNAN, 27)
OPERATION(ISINF, 28) OPERATION(ISFINITE, 29)

Quad float_operation(uint op, vec4 a, vec4 b) {
    switch (op) {
    case FLOOR: return quad_of(copy_sign(floor(a), a));
    case CEIL: return quad_of(copy_sign(ceil(a), a));
    case ROUND: return quad_of(copy_sign(roundEven(a), a));
    case TRUNC: return quad_of(copy_sign(trunc(a), a));
    case SIGN: return quad_of(mix(sign(a) + 0.0, a, is_nan(a)));
    case COPYSIGN: return quad_of(copy_sign(a, b));
    case SIGNBIT: return quad_of(floatBitsToUint(a) >> 31);
    case ISNAN: return quad_of(is_nan(a));
    case ISINF: return quad_of(is_infinite(a));
    case ISFINITE: return quad_of(is_finite(a));
    default: return basic_operation(op, a, b);
    }
}

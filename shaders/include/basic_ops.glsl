// The float32 operations that activations are made of. Matrix kernels can fuse exactly these.
#include "dtypes.glsl"

// Python reads an operation's number from the specialization constant that this declares.
#define OPERATION(name, number) \
    const uint name = number;   \
    layout(constant_id = 300 + number) const uint operation_##name = number;

OPERATION(CAST, 0) OPERATION(WHERE, 1) OPERATION(ADD, 2) OPERATION(SUBTRACT, 3)
OPERATION(MULTIPLY, 4) OPERATION(DIVIDE, 5) OPERATION(MAXIMUM, 6) OPERATION(MINIMUM, 7)
OPERATION(NEGATIVE, 8) OPERATION(ABS, 9) OPERATION(SQRT, 10) OPERATION(EXP, 11)
OPERATION(TANH, 12) OPERATION(SIGMOID, 13) OPERATION(ERF, 14) OPERATION(EQUAL, 15)
OPERATION(NOT_EQUAL, 16) OPERATION(LESS, 17) OPERATION(LESS_EQUAL, 18)

// GPUs multiply by an approximate reciprocal. One correction makes exact quotients exact.
vec4 divide(vec4 a, vec4 b) {
    precise vec4 rough = a / b;
    precise vec4 corrected = fma(fma(-rough, b, a), 1.0 / b, rough);
    return mix(rough, copy_sign(corrected, rough), is_finite(corrected));
}

vec4 sigmoid(vec4 x) {
    vec4 small = exp(-abs(x));
    return mix(vec4(1.0), small, lessThan(x, vec4(0.0))) / (1.0 + small);
}

// The built-in overflows for large arguments, and loses small ones.
vec4 safe_tanh(vec4 x) {
    vec4 square = x * x, small = exp(-2.0 * abs(x));
    vec4 series = x + x * square * (-1.0 / 3.0 + square * (2.0 / 15.0
        + square * (-17.0 / 315.0 + square * (62.0 / 2835.0))));
    return mix(copy_sign((1.0 - small) / (1.0 + small), x), series, lessThan(square, vec4(0.0625)));
}

// Abramowitz and Stegun's formula 7.1.26, with the Taylor series where that loses small results.
vec4 erf(vec4 x) {
    vec4 square = x * x, t = 1.0 / (1.0 + 0.3275911 * abs(x));
    vec4 tail = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741
        + t * (-1.453152027 + t * 1.061405429))));
    vec4 series = x * (1.128379167 + square * (-0.376126389 + square * (0.112837917
        + square * -0.026866171)));
    return mix(copy_sign(1.0 - tail * exp(-square), x), series, lessThan(square, vec4(0.0625)));
}

Quad basic_operation(uint op, vec4 a, vec4 b) {
    bvec4 ordered = not(either(is_nan(a), is_nan(b)));
    switch (op) {
    case ADD: return quad_of(a + b);
    case SUBTRACT: return quad_of(a - b);
    case MULTIPLY: return quad_of(a * b);
    case DIVIDE: return quad_of(divide(a, b));
    case MAXIMUM: return quad_of(mix(vec4(NAN), max(a, b), ordered));
    case MINIMUM: return quad_of(mix(vec4(NAN), min(a, b), ordered));
    case NEGATIVE: return quad_of(floatBitsToUint(a) ^ 0x80000000u);
    case ABS: return quad_of(magnitude_bits(a));
    case SQRT: return quad_of(sqrt(a));
    case EXP: return quad_of(exp(a));
    case TANH: return quad_of(safe_tanh(a));
    case SIGMOID: return quad_of(sigmoid(a));
    case ERF: return quad_of(erf(a));
    case EQUAL: return quad_of(both(ordered, equal(a, b)));
    case NOT_EQUAL: return quad_of(not(both(ordered, equal(a, b))));
    case LESS: return quad_of(both(ordered, lessThan(a, b)));
    default: return quad_of(both(ordered, lessThanEqual(a, b)));
    }
}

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
OPERATION(CLAMP, 37) OPERATION(ROUND_TO_UINT8, 38) OPERATION(ROUND_TO_INT8, 39)

// Whether the result is rounded to float16, which hides the errors of the quick built-ins.
#ifndef HALF_RESULT
#define HALF_RESULT false
#endif

// target - a * b, exactly if they nearly cancel. `fma` cannot do this: it need not be fused.
vec4 residual(vec4 target, vec4 a, vec4 b) {
    vec4 a_high = uintBitsToFloat(floatBitsToUint(a) & 0xfffff000u);
    vec4 b_high = uintBitsToFloat(floatBitsToUint(b) & 0xfffff000u);
    precise vec4 a_low = a - a_high, b_low = b - b_high;
    precise vec4 rest = target - a_high * b_high - a_high * b_low - a_low * b_high - a_low * b_low;
    return rest;
}

// Applies one step of Newton's method, unless the residual has overflowed or underflowed.
vec4 refine(vec4 rough, vec4 correction, vec4 smallest_operand) {
    precise vec4 refined = rough + correction;
    bvec4 usable = both(is_finite(refined), greaterThan(smallest_operand, vec4(1e-28)));
    return mix(rough, copy_sign(refined, rough), usable);
}

// Drivers take x - x for zero, even where x is not finite and the result is `precise`.
vec4 subtract(vec4 a, vec4 b) {
    bvec4 same = equal(floatBitsToUint(a), floatBitsToUint(b));
    return mix(a - b, vec4(NAN), both(same, not(is_finite(a))));
}

// GPUs multiply by an approximate reciprocal, which vanishes for the largest divisors.
vec4 divide(vec4 a, vec4 b) {
    if (HALF_RESULT) return a / b;
    vec4 scale = mix(vec4(1.0), vec4(0.25), greaterThan(abs(b), vec4(1e37)));
    // Small divisors and quotients are worked with larger, since the correction would underflow.
    scale = mix(scale, vec4(exp2(60.0)), lessThan(abs(b), vec4(1e-20)));
    bvec4 small = lessThan(abs(a), 1e-27 * max(abs(b), 1.0));
    vec4 grow = mix(vec4(1.0), vec4(exp2(60.0)), both(small, is_finite(b)));
    precise vec4 dividend = a * grow * scale, divisor = b * scale;
    precise vec4 rough = dividend / divisor;
    vec4 smallest = min(abs(rough), min(abs(dividend), abs(divisor)));
    precise vec4 refined = refine(rough, residual(dividend, rough, divisor) / divisor, smallest)
        * mix(vec4(1.0), vec4(exp2(-60.0)), small);
    return refined;
}

// The built-in is approximate, and undefined below zero.
vec4 square_root(vec4 x) {
    vec4 rough = mix(sqrt(x), x, either(equal(x, vec4(0.0)), not(is_finite(x))));
    vec4 root = refine(rough, residual(x, rough, rough) / (2.0 * rough), x);
    return mix(root, vec4(NAN), lessThan(x, vec4(0.0)));
}

// The built-in's error grows with its argument, so whole powers of two are taken out first.
vec4 exponential(vec4 x) {
    if (HALF_RESULT) return exp(x);
    vec4 doublings = clamp(roundEven(x * 1.442695), -126.0, 127.0);
    precise vec4 rest = x - doublings * 0.693145751953125 - doublings * 1.42860682e-6;
    return mix(exp(rest) * intBitsToFloat(ivec4(doublings) + 127 << 23), x, is_nan(x));
}

vec4 sigmoid(vec4 x) {
    vec4 small = exponential(-abs(x));
    return mix(vec4(1.0), small, lessThan(x, vec4(0.0))) / (1.0 + small);
}

// The built-in overflows for large arguments, and loses small ones. Polynomials are minimax fits.
vec4 safe_tanh(vec4 x) {
    vec4 square = x * x, small = exp(-2.0 * abs(x));
    vec4 near = x + x * square * (-0.333332843 + square * (0.133315017
        + square * (-0.0537444285 + square * (0.0206537955 + square * -0.0057208076))));
    vec4 far = 1.0 - 2.0 * small / (1.0 + small);
    return copy_sign(mix(near, far, greaterThan(square, vec4(0.39))), x);
}

vec4 erf(vec4 x) {
    vec4 square = x * x, t = min(abs(x), 4.0);
    if (HALF_RESULT) {  // One formula is within 1e-6, and a line serves the smallest results.
        vec4 tail = exp2(t * (-1.62790259 + t * (-0.918421556 + t * (-0.148836864
            + t * (0.0297165743 + t * -0.00297510011)))));
        return mix(copy_sign(1.0 - tail, x), x * 1.128379167, lessThan(abs(x), vec4(0.01)));
    }
    vec4 near = x * (1.128379155 + square * (-0.376125325 + square * (0.1128223
        + square * (-0.026781958 + square * (0.00501622931 + square * -0.000611129451)))));
    vec4 far = 1.0 - exp2(-0.00270880359 + t * (-1.61609397 + t * (-0.938841125
        + t * (-0.131442954 + t * (0.0224758846 + t * -0.00180563152)))));
    return copy_sign(mix(near, far, greaterThan(square, vec4(0.81))), x);
}

// NaN stays. The bounds are in order, and neither is NaN.
vec4 clamped(vec4 x, vec4 low, vec4 high) { return mix(clamp(x, low, high), x, is_nan(x)); }

// The 8-bit code, as a float, for a number of steps from the zero point. NaN gives the lowest.
vec4 nearest_code(vec4 steps, vec4 zero, float lowest) {
    return mix(clamp(roundEven(steps) + zero, lowest, lowest + 255.0), vec4(lowest), is_nan(steps));
}

bvec4 ordered(vec4 a, vec4 b) { return not(either(is_nan(a), is_nan(b))); }

Quad basic_operation(uint op, vec4 a, vec4 b) {
    switch (op) {
    case ADD: return quad_of(a + b);
    case SUBTRACT: return quad_of(subtract(a, b));
    case MULTIPLY: return quad_of(a * b);
    case DIVIDE: return quad_of(divide(a, b));
    case MAXIMUM: return quad_of(mix(a, b, either(is_nan(b), lessThan(a, b))));
    case MINIMUM: return quad_of(mix(a, b, either(is_nan(b), lessThan(b, a))));
    case NEGATIVE: return quad_of(floatBitsToUint(a) ^ 0x80000000u);
    case ABS: return quad_of(MAGNITUDE_BITS(a));
    case SQRT: return quad_of(square_root(a));
    case EXP: return quad_of(exponential(a));
    case TANH: return quad_of(safe_tanh(a));
    case SIGMOID: return quad_of(sigmoid(a));
    case ERF: return quad_of(erf(a));
    case ROUND_TO_UINT8: case ROUND_TO_INT8:
        return quad_of(nearest_code(a, b, op == ROUND_TO_INT8 ? -128.0 : 0.0));
    case EQUAL: return quad_of(both(ordered(a, b), equal(a, b)));
    case NOT_EQUAL: return quad_of(not(both(ordered(a, b), equal(a, b))));
    case LESS: return quad_of(both(ordered(a, b), lessThan(a, b)));
    case LESS_EQUAL: return quad_of(both(ordered(a, b), lessThanEqual(a, b)));
    default: return quad_of(a);  // No float step has another operation.
    }
}

// Every operation and conversion on float64. GLSL has only arithmetic and square roots for it.

#define DOUBLE_NAN packDouble2x32(uvec2(0, 0x7ff80000u))

uvec2 words_of(double x) { return unpackDouble2x32(x); }
double ratio(double a, double b) { return a / b; }
double root(double x) { return x < 0.0 ? DOUBLE_NAN : sqrt(x); }

#define real double
#define Pair dvec2
#define FROM_WORDS(words) packDouble2x32(words)
#define BY_PRECISION(for_float, for_double) (for_double)
#include "real/library.glsl"

// lavapipe's `roundEven` and `trunc` leave doubles beyond 2^24 unchanged.
double double_round(double x) {
    const double NO_FRACTION = 4503599627370496.0LF;
    precise double rounded = (abs(x) + NO_FRACTION) - NO_FRACTION;
    return abs(x) < NO_FRACTION ? copy_sign(rounded, x) : x;
}

double double_tanh(double x) {
    double grown = exp_minus_one(2.0 * min(abs(x), 20.0));
    return is_nan(x) ? x : copy_sign(grown / (grown + 2.0), x);
}

double double_sigmoid(double x) {
    double small = exponential(dvec2(-abs(x), 0), 0);
    return (x < 0.0 ? small : 1.0) / (1.0 + small);
}

// A series of positive terms below 2, and above it the continued fraction of the complement.
double double_erf(double x) {
    const double INVERSE_ROOT_PI = 0.56418958354775628695LF;
    double size = min(abs(x), 7.0), series = 1.0, fraction = size;
    for (int n = 48; n > 0; n--) {
        series = 1.0 + series * 2.0 * size * size / (2 * n + 1);
        fraction = size + 0.5 * n / fraction;
    }
    double bell = exponential(-exact_product(size, size), 0) * INVERSE_ROOT_PI;
    double result = size < 2.0 ? 2.0 * bell * series * size : 1.0 - bell / fraction;
    return is_nan(x) ? x : copy_sign(result, x);
}

double double_value(uint op, double a, double b) {
    if (is(op, EXP)) return exponential(dvec2(a, 0), 0);
    if (is(op, TANH)) return double_tanh(a);
    if (is(op, SIGMOID)) return double_sigmoid(a);
    if (is(op, ERF)) return double_erf(a);
    bool ordered = !is_nan(a) && !is_nan(b);
    switch (op) {
    case ADD: return a + b;
    case SUBTRACT: return words_of(a) == words_of(b) && !is_finite(a) ? DOUBLE_NAN : a - b;
    case MULTIPLY: return a * b;
    case DIVIDE: return a / b;
    case MAXIMUM: return ordered ? max(a, b) : a + b;
    case MINIMUM: return ordered ? min(a, b) : a + b;
    case NEGATIVE: return packDouble2x32(words_of(a) ^ uvec2(0, SIGN_BIT));
    case ABS: return copy_sign(a, 1.0LF);
    case SQRT: return root(a);
    case FLOOR: return copy_sign(floor(a), a);
    case CEIL: return copy_sign(ceil(a), a);
    case ROUND: return double_round(a);
    case TRUNC: return copy_sign(floor(abs(a)), a);
    case SIGN: return is_nan(a) ? a : is_zero(a) ? 0.0LF : copy_sign(1.0LF, a);
    case COPYSIGN: return copy_sign(a, b);
    default: return real_function(op, a, b);
    }
}

uvec2 double_result(uint op, double a, double b) {
    bool ordered = !is_nan(a) && !is_nan(b);
    switch (op) {
    case EQUAL: return uvec2(ordered && a == b, 0);
    case NOT_EQUAL: return uvec2(!(ordered && a == b), 0);
    case LESS: return uvec2(ordered && a < b, 0);
    case LESS_EQUAL: return uvec2(ordered && a <= b, 0);
    case SIGNBIT: return uvec2(is_negative(a), 0);
    case ISNAN: return uvec2(is_nan(a), 0);
    case ISINF: return uvec2(is_infinite(a), 0);
    case ISFINITE: return uvec2(is_finite(a), 0);
    default: return words_of(double_value(op, a, b));
    }
}

dvec4 doubles(Quad quad) {
    dvec4 values;
    [[unroll]] for (int lane = 0; lane < 4; lane++) {
        values[lane] = packDouble2x32(uvec2(quad.low[lane], quad.high[lane]));
    }
    return values;
}

void set_lane(inout Quad quad, int lane, uvec2 words) {
    quad.low[lane] = words.x;
    quad.high[lane] = words.y;
}

Quad double_operation(uint op, dvec4 a, dvec4 b) {
    Quad result;
    [[unroll]] for (int lane = 0; lane < 4; lane++) {
        set_lane(result, lane, double_result(op, a[lane], b[lane]));
    }
    return result;
}

Quad convert_to_double(uint source, Quad a) {
    dvec4 high = IS_SIGNED(source) ? dvec4(ivec4(a.high)) : dvec4(a.high);
    dvec4 values = IS_FLOAT(source) ? dvec4(floats(a)) : high * WORD + dvec4(a.low);
    [[unroll]] for (int lane = 0; lane < 4; lane++) set_lane(a, lane, words_of(values[lane]));
    return a;
}

Quad convert_from_double(uint target, Quad a) {
    if (target == BOOL) return quad_of(notEqual(a.low | a.high << 1, uvec4(0)));
    // To round only once, cut to a float32 whose last bit notes whether any later ones were set.
    if (IS_HALF(target)) a.low = a.low & 0xe0000000u | min(a.low & 0x1fffffffu, 1u) << 29;
    dvec4 values = doubles(a);
    // Setting the sign again keeps drivers from cancelling this against a conversion back.
    vec4 rounded = copy_sign(vec4(values), uintBitsToFloat(a.high));
    if (IS_FLOAT(target)) return round_to(target, rounded);
    dvec4 high = floor(abs(values) / WORD);
    Quad magnitude = Quad(uvec4(abs(values) - high * WORD), uvec4(high));
    return widen(target, choose(long_is_negative(true, a), long_negate(magnitude), magnitude));
}

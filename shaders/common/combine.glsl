// The associative operations that reductions, scans and scatters apply to widened values.
#include "basic_ops.glsl"
#include "order.glsl"

layout(constant_id = 90) const uint OP = ADD;  // or MULTIPLY, MAXIMUM or MINIMUM

Quad lane_of(Quad quad, int lane) { return repeated(uvec2(quad.low[lane], quad.high[lane])); }

#ifdef FLOAT64
Quad double_arithmetic(uint op, Quad a, Quad b) {
    [[unroll]] for (int lane = 0; lane < 4; lane++) {
        double x = packDouble2x32(uvec2(a.low[lane], a.high[lane]));
        double y = packDouble2x32(uvec2(b.low[lane], b.high[lane]));
        uvec2 bits = unpackDouble2x32(op == ADD ? x + y : op == MULTIPLY ? x * y : x / y);
        a.low[lane] = bits.x;
        a.high[lane] = bits.y;
    }
    return a;
}
#else
// Never reached: Python refuses the work first.
Quad double_arithmetic(uint op, Quad a, Quad b) { return a; }
#endif

// Makes the bits of doubles compare as signed integers do.
Quad comparable(Quad a) {
    uvec4 negative = uvec4(ivec4(a.high) >> 31);
    return Quad(a.low ^ negative, a.high ^ negative >> 1);
}

// Whether b replaces a as the maximum or the minimum. NaN replaces everything else.
bvec4 replaces(uint type, Quad a, Quad b) {
    Quad lower = OP == MAXIMUM ? a : b, upper = OP == MAXIMUM ? b : a;
    if (type == F64) {
        lower = comparable(lower);
        upper = comparable(upper);
    }
    bvec4 is_better = lessThan(uintBitsToFloat(lower.low), uintBitsToFloat(upper.low));
    if (!IS_FLOAT(type) || type == F64) {
        is_better = long_less(IS_SIGNED(type) || type == F64, lower, upper);
    }
    return both(not(is_unordered(type, a)), either(is_unordered(type, b), is_better));
}

// Integers are combined in 64 bits, and halves in float32. This avoids `basic_operation`, because
// some drivers inline every branch at every call before they look at the constants.
Quad combine(uint type, Quad a, Quad b) {
    vec4 x = uintBitsToFloat(a.low), y = uintBitsToFloat(b.low);
    if (OP == MAXIMUM || OP == MINIMUM) a = choose(replaces(type, a, b), b, a);
    else if (type == F64) a = double_arithmetic(OP, a, b);
    else if (IS_FLOAT(type)) a.low = floatBitsToUint(OP == ADD ? x + y : x * y);
    else a = OP == ADD ? long_add(a, b) : long_multiply(a, b);
    return a;
}

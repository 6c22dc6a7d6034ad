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

// Integers are combined in 64 bits, and float16 in float32.
Quad combine(uint type, Quad a, Quad b) {
    if (type == F16 || type == F32) return basic_operation(OP, floats(a), floats(b));
    if (OP == MAXIMUM || OP == MINIMUM) {
        bool largest = OP == MAXIMUM;
        bvec4 loses = long_less(false, winning_key(type, largest, a), winning_key(type, largest, b));
        return choose(loses, b, a);
    }
    if (type == F64) return double_arithmetic(OP, a, b);
    return OP == ADD ? long_add(a, b) : long_multiply(a, b);
}

// Operations on widened integers and booleans. The caller wraps results to their type.
#include "long.glsl"

OPERATION(BITWISE_AND, 40) OPERATION(BITWISE_OR, 41) OPERATION(BITWISE_XOR, 42)
OPERATION(BITWISE_INVERT, 43)

Quad integer_operation(uint op, uint type, Quad a, Quad b) {
    bool is_signed = IS_SIGNED(type);
    switch (op) {
    case ADD: return type == BOOL ? quad_of(a.low | b.low) : long_add(a, b);
    case SUBTRACT: return long_subtract(a, b);
    case MULTIPLY: return long_multiply(a, b);
    case MAXIMUM: return choose(long_less(is_signed, a, b), b, a);
    case MINIMUM: return choose(long_less(is_signed, a, b), a, b);
    case NEGATIVE: return long_negate(a);
    case ABS: return long_abs(is_signed, a);
    case SIGN:
        return choose(long_is_negative(is_signed, a), repeated(uvec2(~0u)),
                      quad_of(min(a.low | a.high, 1u)));
    case EQUAL: return quad_of(long_equal(a, b));
    case NOT_EQUAL: return quad_of(not(long_equal(a, b)));
    case LESS: return quad_of(long_less(is_signed, a, b));
    case LESS_EQUAL: return quad_of(not(long_less(is_signed, b, a)));
    case BITWISE_AND: return Quad(a.low & b.low, a.high & b.high);
    case BITWISE_OR: return Quad(a.low | b.low, a.high | b.high);
    case BITWISE_XOR: return Quad(a.low ^ b.low, a.high ^ b.high);
    case BITWISE_INVERT: return type == BOOL ? quad_of(a.low ^ 1u) : Quad(~a.low, ~a.high);
    default: return a;  // Rounding leaves integers as they are.
    }
}

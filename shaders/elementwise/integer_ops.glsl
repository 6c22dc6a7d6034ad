// Operations on widened integers and booleans. The caller wraps results to their type.
#include "long.glsl"

OPERATION(BITWISE_AND, 80) OPERATION(BITWISE_OR, 81) OPERATION(BITWISE_XOR, 82)

Quad integer_operation(uint op, uint type, Quad a, Quad b) {
    bool is_signed = IS_SIGNED(type);
    switch (op) {
    case ADD: return long_add(a, b);
    case SUBTRACT: return long_subtract(a, b);
    case MULTIPLY: return long_multiply(a, b);
    case MAXIMUM: return choose(long_less(is_signed, a, b), b, a);
    case MINIMUM: return choose(long_less(is_signed, a, b), a, b);
    case NEGATIVE: return long_negate(a);
    case ABS: return long_abs(is_signed, a);
    case EQUAL: return quad_of(long_equal(a, b));
    case NOT_EQUAL: return quad_of(not(long_equal(a, b)));
    case LESS: return quad_of(long_less(is_signed, a, b));
    case LESS_EQUAL: return quad_of(not(long_less(is_signed, b, a)));
    case BITWISE_AND: return Quad(a.low & b.low, a.high & b.high);
    case BITWISE_OR: return Quad(a.low | b.low, a.high | b.high);
    default: return Quad(a.low ^ b.low, a.high ^ b.high);
    }
}

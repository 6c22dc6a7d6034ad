// The operations that extended.comp adds. Those that share code have consecutive numbers.

const uint FIRST_EXTENDED = 64;
OPERATION(POW, 64)
OPERATION(FLOOR_DIVIDE, 65) OPERATION(REMAINDER, 66) OPERATION(FMOD, 67)
OPERATION(TRUNCATE_DIVIDE, 68)
OPERATION(BITWISE_LEFT_SHIFT, 69) OPERATION(BITWISE_RIGHT_SHIFT, 70)
OPERATION(NEXTAFTER, 71) OPERATION(HYPOT, 72) OPERATION(EXPM1, 73)
OPERATION(LOG, 74) OPERATION(LOG2, 75) OPERATION(LOG10, 76)
OPERATION(LOG1P, 77) OPERATION(LOGADDEXP, 78) OPERATION(ASINH, 79) OPERATION(ACOSH, 80)
OPERATION(ATANH, 81)
OPERATION(SINH, 82) OPERATION(COSH, 83)
OPERATION(SIN, 84) OPERATION(COS, 85) OPERATION(TAN, 86)
OPERATION(ASIN, 87) OPERATION(ACOS, 88) OPERATION(ATAN, 89) OPERATION(ATAN2, 90)

// One bit for each operation that occurs in the formula.
layout(constant_id = 90) const uint USED0 = 0;
layout(constant_id = 91) const uint USED1 = 0;
layout(constant_id = 92) const uint USED2 = 0;
// In bytes, among the integers that these operations are applied to.
layout(constant_id = 93) const uint WIDEST_INTEGER = 0;

// Drivers copy all code for each step before they learn its operation. Asking first whether any
// step needs a function lets them drop it beforehand, which compiles several times faster. It also
// drops loops, around which Mesa does not unroll the steps.
bool is_among(uint op, uint first, uint last) {
    uint used = uvec3(USED0, USED1, USED2)[first >> 5] >> (first & 31u);
    return (used & (2u << last - first) - 1u) != 0 && op - first <= last - first;
}

bool is(uint op, uint wanted) { return is_among(op, wanted, wanted); }

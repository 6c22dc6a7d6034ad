// The float32 functions of extended.comp: the library in real/, in single precision.

const uint FIRST_EXTENDED = 64;
OPERATION(POW, 64) OPERATION(FLOOR_DIVIDE, 65) OPERATION(REMAINDER, 66) OPERATION(FMOD, 67)
OPERATION(NEXTAFTER, 68) OPERATION(HYPOT, 69) OPERATION(EXPM1, 70) OPERATION(LOG, 71)
OPERATION(LOG1P, 72) OPERATION(LOG2, 73) OPERATION(LOG10, 74) OPERATION(LOGADDEXP, 75)
OPERATION(SIN, 76) OPERATION(COS, 77) OPERATION(TAN, 78) OPERATION(ASIN, 79) OPERATION(ACOS, 80)
OPERATION(ATAN, 81) OPERATION(ATAN2, 82) OPERATION(SINH, 83) OPERATION(COSH, 84)
OPERATION(ASINH, 85) OPERATION(ACOSH, 86) OPERATION(ATANH, 87)

uvec2 words_of(float x) { return uvec2(0, floatBitsToUint(x)); }
float ratio(float a, float b) { return divide(vec4(a), vec4(b)).x; }
float root(float x) { return square_root(vec4(x)).x; }

#define real float
#define Pair vec2
#define FROM_WORDS(words) uintBitsToFloat((words).y)
#define BY_PRECISION(for_float, for_double) (for_float)
#include "real/library.glsl"

vec4 float_function(uint op, vec4 a, vec4 b) {
    // Rotating the lanes through one copy of the library keeps the shader small.
    [[dont_unroll]] for (int lane = 0; lane < 4; lane++) {
        a = vec4(a.yzw, real_function(op, a.x, b.x));
        b = b.yzwx;
    }
    return a;
}

// The float32 functions of extended.comp: the library in real/, in single precision.

uvec2 words_of(float x) { return uvec2(0, floatBitsToUint(x)); }
float ratio(float a, float b) { return divide(vec4(a), vec4(b)).x; }
float root(float x) { return square_root(vec4(x)).x; }

#define real float
#define Pair vec2
#define FROM_WORDS(words) uintBitsToFloat((words).y)
#define BY_PRECISION(for_float, for_double) (for_float)
#include "real/library.glsl"

vec4 float_function(uint op, vec4 a, vec4 b) {
    [[unroll]] for (int lane = 0; lane < 4; lane++) a[lane] = real_function(op, a[lane], b[lane]);
    return a;
}

// y = condition ? a : b, with broadcasting. Bits are moved untouched, so every dtype works.
//
// Each invocation takes four neighbours (see strided_iteration.glsl). Same-shape operands collapse to one axis
// of vector loads, and a scalar operand comes from the parameters instead of a buffer.
#version 450
#extension GL_GOOGLE_include_directive : require

#define WALKED 4
#define EXTRA_PARAMS uvec2 a_scalar; uvec2 b_scalar;
#include "strided_iteration.glsl"

OUTPUT(y, 0)
INPUT(condition, 1)
INPUT(a, 2)
INPUT(b, 3)

void main() {
    if (!locate()) return;
    Quad if_true = repeated(a_scalar), if_false = repeated(b_scalar);
    if (a_type != ABSENT) if_true = READ(a, 2);
    if (b_type != ABSENT) if_false = READ(b, 3);
    WRITE(y, 0, choose(bvec4(READ(condition, 1).low), if_true, if_false));
}

// y = x: repacks a tensor from one layout into another, bit for bit.
//
// Axes of size 1 and the gaps that padded channels leave are squeezed out on the way, so this is
// also the general strided copy. Each invocation moves four neighbours; see strided_iteration.glsl.
#version 450
#extension GL_GOOGLE_include_directive : require

#define WALKED 2
#include "strided_iteration.glsl"

OUTPUT(y, 0)
INPUT(x, 1)

void main() {
    if (locate()) WRITE(y, 0, READ(x, 1));
}

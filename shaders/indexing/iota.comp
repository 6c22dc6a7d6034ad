// y = first, first + 1, first + 2 ... as integers. Each invocation writes four.
#version 450
#extension GL_GOOGLE_include_directive : require

#define WALKED 1
#define EXTRA_PARAMS uvec2 first;
#include "strided_iteration.glsl"
#include "long.glsl"

OUTPUT(y, 0)

void main() {
    if (!locate()) return;
    WRITE(y, 0, long_add(repeated(first), quad_of(coordinates[0] + uvec4(0, 1, 2, 3))));
}

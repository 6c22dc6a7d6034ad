// y = indices, counted from the start of an axis. Each invocation takes four; see strided_iteration.glsl.
//
// One that is out of range becomes -1 as an int32. As an int64 it becomes -2^32 - 1, which stays
// out of range when it is combined with others into a flat index.
#version 450
#extension GL_GOOGLE_include_directive : require

#define WALKED 2
#define EXTRA_PARAMS int axis_length;
#include "strided_iteration.glsl"
#include "indices.glsl"

OUTPUT(y, 0)

void main() {
    if (!locate()) return;
    ivec4 resolved = resolve(READ(indices, 1), axis_length);
    WRITE(y, 0, Quad(uvec4(resolved), uvec4(resolved >> 31 << 1)));
}

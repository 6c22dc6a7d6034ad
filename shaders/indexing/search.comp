// y = how many elements of a sorted vector come before each x; with RIGHT, equal ones count too.
// Each invocation runs four binary searches in step; see strided_iteration.glsl.
#version 450
#extension GL_GOOGLE_include_directive : require

#define WALKED 2
#define EXTRA_PARAMS int sorted_length; int sorted_stride;
#include "strided_iteration.glsl"
#include "order.glsl"

layout(constant_id = 2) const bool RIGHT = false;

OUTPUT(y, 0)
INPUT(x, 1)
INPUT(sorted, 2)

void main() {
    if (!locate()) return;
    Quad keys = order_key(x_type, widen(x_type, READ(x, 1)));
    uvec4 before = uvec4(0);
    for (int bit = findMSB(sorted_length); bit >= 0; bit--) {
        uvec4 tried = min(before + (1u << bit), sorted_length);
        Quad raw;
        [[unroll]] for (int lane = 0; lane < 4; lane++) {
            uvec2 bits = sorted_raw((int(tried[lane]) - 1) * sorted_stride);
            raw.low[lane] = bits.x;
            raw.high[lane] = bits.y;
        }
        Quad found = order_key(sorted_type, widen(sorted_type, raw));
        bvec4 counts = RIGHT ? not(long_less(false, keys, found)) : long_less(false, found, keys);
        before = mix(before, tried, counts);
    }
    WRITE(y, 0, quad_of(before));
}

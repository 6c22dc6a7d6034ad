// Raises y[0] to the largest of -x, and y[1] to the largest of x. A NaN reaches at least one.
//
// x is dense, and y is two float32 that start at zero. Floats that are not negative are ordered like
// their bits, with NaN above all, so integer atomics can merge the workgroups' results in any order.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "tensor.glsl"

const int THREADS = 256, LOADS = 4, TEAM = 16;

layout(local_size_x = THREADS) in;
layout(constant_id = 0) const uint X_ACCESS = VECTOR;

OUTPUT(y, 0)
INPUT(x, 1)

PARAMS { int count, groups; };

shared uvec2 partial[THREADS];

uvec2 largest_of_team(int first, int stride) {
    uvec2 largest = uvec2(0);
    [[unroll]] for (int i = 0; i < TEAM; i++) largest = max(largest, partial[first + i * stride]);
    return largest;
}

void main() {
    uvec4 below = uvec4(0), above = uvec4(0);
    int stride = 4 * groups * THREADS, last = count - 1 & ~3;
    for (int first = 4 * GLOBAL_INDEX; first < count; first += LOADS * stride) {
        [[unroll]] for (int i = 0; i < LOADS; i++) {
            int index = min(first + i * stride, last);  // Repeats change nothing.
            vec4 values = decode(x_type, x_fetch(X_ACCESS, index, 1, count - index).low);
            bvec4 exists = lessThan(ivec4(0, 1, 2, 3), ivec4(count - index));
            uvec4 magnitudes = mix(uvec4(0), MAGNITUDE_BITS(values), exists);
            uvec4 negative = uvec4(floatBitsToInt(values) >> 31);
            below = max(below, magnitudes & negative);
            above = max(above, magnitudes & ~negative);
        }
    }
    partial[LOCAL_INDEX] = max(max(uvec2(below.x, above.x), uvec2(below.y, above.y)),
                               max(uvec2(below.z, above.z), uvec2(below.w, above.w)));
    barrier();
    if (LOCAL_INDEX < TEAM) partial[LOCAL_INDEX] = largest_of_team(LOCAL_INDEX, TEAM);
    barrier();
    if (LOCAL_INDEX < 2) atomicMax(y[y_offset() + LOCAL_INDEX], largest_of_team(0, 1)[LOCAL_INDEX]);
}

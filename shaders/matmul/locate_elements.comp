// Reports which elements of a fragment each invocation holds, which Vulkan leaves to the driver.
//
// y has the shape (3, SUBGROUP_SIZE, MOST_HELD): for sums, left operands and right ones, the place
// of each element as 16 * row + column, and -1 where an invocation holds no more.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "fragments.glsl"
#include "tensor.glsl"

OUTPUT(y, 0)

layout(local_size_x_id = 20) in;
layout(constant_id = 20) const int THREADS = 32;
layout(constant_id = 21) const int MOST_HELD = 1;

shared float places[256];
shared float16_t half_places[256];

void main() {
    for (int i = LANE; i < 256; i += SUBGROUP_SIZE) {
        places[i] = float(i);
        half_places[i] = float16_t(i);
    }
    barrier();
    SUMS sums;
    LEFT left;
    RIGHT right;
    coopMatLoad(sums, places, 0, 16, BY_ROWS);
    coopMatLoad(left, half_places, 0, 16, BY_ROWS);
    coopMatLoad(right, half_places, 0, 16, BY_ROWS);
    [[unroll]] for (int i = 0; i < MOST_HELD; i++) {
        y_store(LANE * MOST_HELD + i, i < sums.length() ? sums[i] : -1.0);
        y_store((SUBGROUP_SIZE + LANE) * MOST_HELD + i, i < left.length() ? float(left[i]) : -1.0);
        y_store((2 * SUBGROUP_SIZE + LANE) * MOST_HELD + i, i < right.length() ? float(right[i]) : -1.0);
    }
}

// y = x, bit for bit, where y's rows are contiguous but do not start on quads of memory.
//
// An invocation gathers the elements of one aligned quad of y, since stores of single elements
// reach less than half the bandwidth. If y is DENSE, a quad runs on into the next row. Otherwise
// each row has a partial quad at either end. See strided_iteration.glsl for the parameters.
#version 450
#extension GL_GOOGLE_include_directive : require

#define WALKED 2
#define EXTRA_PARAMS int elements;
#include "strided_iteration.glsl"

layout(constant_id = 10) const bool DENSE = false;

OUTPUT(y, 0)
INPUT(x, 1)

void advance() {
    bool carries = true;
    [[unroll]] for (int axis = 0; axis < RANK; axis++) {
        coordinates[axis] += int(carries);
        carries = coordinates[axis] == shape[axis];
        if (carries) coordinates[axis] = 0;
    }
}

void main() {
    if (GLOBAL_INDEX >= quads) return;
    int index = DENSE ? 4 * GLOBAL_INDEX : GLOBAL_INDEX;
    [[unroll]] for (int axis = 0; axis < RANK; axis++) {
        coordinates[axis] = take_coordinate(index, axis == 0 && !DENSE ? shape[0] + 6 >> 2 : shape[axis]);
    }
    uvec4 bits;
    if (DENSE) {
        [[unroll]] for (int lane = 0; lane < 4; lane++) {
            bits[lane] = x_raw(position(1)).x;
            advance();
        }
        y_put(VECTOR, 4 * GLOBAL_INDEX, 1, min(4, elements - 4 * GLOBAL_INDEX), quad_of(bits));
        return;
    }
    int first = 4 * coordinates[0];
    coordinates[0] = 0;
    first -= y_offset() + position(0) & 3;
    [[unroll]] for (int lane = 0; lane < 4; lane++) {
        bits[lane] = x_raw(position(1) + clamp(first + lane, 0, shape[0] - 1) * strides[0][1]).x;
    }
    if (first >= 0 && first + 4 <= shape[0]) y_store_raw4(position(0) + first, quad_of(bits));
    else [[unroll]] for (int lane = 0; lane < 4; lane++) {
        if (uint(first + lane) < uint(shape[0])) y_store_raw(position(0) + first + lane, uvec2(bits[lane], 0));
    }
}

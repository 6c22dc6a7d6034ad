// Walks tensors of one shape and any strides. An invocation takes four neighbours along the
// innermost axis. Axes are listed innermost first, and tensors by slot.
//
// Define WALKED as the number of slots, and EXTRA_PARAMS for any parameters of your own.
#include "tensor.glsl"

#ifndef EXTRA_PARAMS
#define EXTRA_PARAMS
#endif

const int MAX_RANK = 8;

layout(local_size_x = 256) in;
layout(constant_id = 0) const int RANK = 1;
layout(constant_id = 1) const uint ACCESSES = 0;  // two bits for each slot

PARAMS {
    EXTRA_PARAMS
    int quads;
    int shape[MAX_RANK];
    int strides[MAX_RANK][WALKED];
};

int coordinates[MAX_RANK];
int lanes;  // how many of the four exist

bool locate() {
    int index = GLOBAL_INDEX;
    if (index >= quads) return false;
    coordinates[0] = 4 * (RANK == 1 ? index : take_coordinate(index, shape[0] + 3 >> 2));
    [[unroll]] for (int axis = 1; axis < RANK; axis++) {
        coordinates[axis] = axis == RANK - 1 ? index : take_coordinate(index, shape[axis]);
    }
    lanes = min(4, shape[0] - coordinates[0]);
    return true;
}

int position(int slot) {
    int sum = 0;
    [[unroll]] for (int axis = 0; axis < RANK; axis++) {
        sum += coordinates[axis] * strides[axis][slot];
    }
    return sum;
}

#define ACCESS(slot) (ACCESSES >> 2 * slot & 3u)
#define READ(x, slot) x##_fetch(ACCESS(slot), position(slot), strides[0][slot], lanes)
#define WRITE(y, slot, quad) y##_put(ACCESS(slot), position(slot), strides[0][slot], lanes, quad)

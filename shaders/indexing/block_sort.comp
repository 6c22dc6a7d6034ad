// Cuts the rows of x into sorted runs; see sorted_runs.glsl. A workgroup sorts BLOCK elements with
// a bitonic network in shared memory. If runs are shorter than that, it sorts several side by side.
#version 450
#extension GL_GOOGLE_include_directive : require

#define EXTRA_PARAMS ivec2 x_strides;
#include "sorted_runs.glsl"

layout(constant_id = 0) const bool DESCENDING = false;

INPUT(x, 2)

const int BLOCK = 1024;

shared uint low_keys[BLOCK];
shared uint high_keys[SIZE_OF(x_type) == 8 ? BLOCK : 1];
shared uint positions[BLOCK];

uvec2 key_at(int slot) {
    return uvec2(low_keys[slot], SIZE_OF(x_type) == 8 ? high_keys[slot] : 0u);
}

void set_slot(int slot, uvec2 key, uint position) {
    low_keys[slot] = key.x;
    if (SIZE_OF(x_type) == 8) high_keys[slot] = key.y;
    positions[slot] = position;
}

// The row and the run that a slot of shared memory belongs to.
ivec2 place_of(int slot) {
    int row = GROUP_INDEX * (BLOCK >> findLSB(span)) + (slot >> findLSB(span));
    int run = take_coordinate(row, ceil_div(row_length, span));
    return ivec2(row, run);
}

// Slots past the end of a row get the last key and a later position, so they stay at the end.
void load(int slot) {
    ivec2 place = place_of(slot);
    int position = place.y * span + (slot & span - 1);
    Quad key = last_key(x_type);
    if (place.x < rows && position < row_length) {
        uvec2 raw = x_raw(place.x * x_strides.x + position * x_strides.y);
        key = order_key(x_type, widen(x_type, repeated(raw)), DESCENDING, false);
    }
    set_slot(slot, uvec2(key.low.x, key.high.x), position);
}

void put_in_order(int first, int second) {
    uvec2 a = key_at(first), b = key_at(second);
    uint a_position = positions[first], b_position = positions[second];
    if (a == b ? b_position < a_position : precedes(b, a)) {
        set_slot(first, b, b_position);
        set_slot(second, a, a_position);
    }
}

void main() {
    for (int slot = LOCAL_INDEX; slot < BLOCK; slot += THREADS) load(slot);
    barrier();
    for (int size = 2; size <= span; size *= 2) {
        for (int gap = size / 2; gap > 0; gap /= 2) {
            [[unroll]] for (int i = 0; i < BLOCK / 2 / THREADS; i++) {
                int pair = LOCAL_INDEX + i * THREADS, first = 2 * pair - (pair & gap - 1);
                // The first step mirrors one half, so that every comparison sorts upwards.
                put_in_order(first, first ^ (2 * gap == size ? size - 1 : gap));
            }
            barrier();
        }
    }
    for (int slot = LOCAL_INDEX; slot < BLOCK; slot += THREADS) {
        ivec2 place = place_of(slot);
        int rank = slot & span - 1;
        if (place.x < rows && rank < kept && positions[slot] < row_length) {
            store(place.x, place.y * kept + rank, key_at(slot), positions[slot]);
        }
    }
}

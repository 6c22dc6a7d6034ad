// y = x with its rotary embedding, on (batch, heads, positions, depth). An invocation writes four
// neighbours, and the rows of y are contiguous. Without tables this only copies.
//
// The first `pairs` pairs of each head turn. A pair is two neighbours if INTERLEAVED, and otherwise
// lies `pairs` apart. The tables have an entry for each pair, or for each element if FULL_TABLES.
//
// With `starts`, y is a cache, and each sequence's positions begin at its own slot. Slots from
// `first_new_slot` on that no position takes become zeros.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "tensor.glsl"

OUTPUT(y, 0)
INPUT(x, 1)
INPUT(cosines, 2)
INPUT(sines, 3)
INPUT(starts, 4)

layout(local_size_x = 128) in;
layout(constant_id = 0) const uint Y_ACCESS = STRIDED;
layout(constant_id = 1) const bool INTERLEAVED = false;
layout(constant_id = 2) const bool FULL_TABLES = false;

PARAMS {
    ivec4 shape;  // of the grid, which has a position for each of x's and for each new slot
    ivec4 y_strides, x_strides, cosines_strides, sines_strides;
    int positions, pairs, slots, first_new_slot, starts_stride;
};

int index_of(ivec4 place, ivec4 strides) {
    ivec4 steps = place * strides;
    return steps.x + steps.y + steps.z + steps.w;
}

float rotated(ivec3 head, int depth) {
    float own = x_load(index_of(ivec4(head, depth), x_strides));
    if (cosines_type == ABSENT) return own;
    int turning = min(depth, 2 * pairs - 1);
    bool is_second = INTERLEAVED ? (turning & 1) == 1 : turning >= pairs;
    int pair = INTERLEAVED ? turning >> 1 : is_second ? turning - pairs : turning;
    int partner = INTERLEAVED ? turning ^ 1 : is_second ? pair : pair + pairs;
    ivec4 entry = ivec4(head, FULL_TABLES ? turning : pair);
    float other = x_load(index_of(ivec4(head, partner), x_strides));
    float turned = own * cosines_load(index_of(entry, cosines_strides))
        + (is_second ? other : -other) * sines_load(index_of(entry, sines_strides));
    return depth == turning ? turned : own;
}

void store(ivec3 head, int depth, vec4 values) {
    int count = min(shape.w - depth, 4);
    y_put(Y_ACCESS, index_of(ivec4(head, depth), y_strides), 1, count, quad_of(encode(y_type, values, count)));
}

void main() {
    int rest = GLOBAL_INDEX, depth = 4 * take_coordinate(rest, ceil_div(shape.w, 4));
    ivec3 head;
    head.y = take_coordinate(rest, shape.y);
    head.z = take_coordinate(rest, shape.z);
    head.x = rest;
    if (head.x >= shape.x) return;
    int start = starts_type == ABSENT ? 0 : clamp(starts_load_int(head.x * starts_stride), 0, slots);
    if (head.z < positions) {
        vec4 values;
        [[unroll]] for (int i = 0; i < 4; i++) values[i] = rotated(head, min(depth + i, shape.w - 1));
        if (start + head.z < slots) store(ivec3(head.xy, start + head.z), depth, values);
    }
    int slot = first_new_slot + head.z;
    if (starts_type != ABSENT && slot < slots && (slot < start || slot >= start + positions)) {
        store(ivec3(head.xy, slot), depth, vec4(0.0));
    }
}

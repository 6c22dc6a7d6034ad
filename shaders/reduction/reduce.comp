// Reduces each part of each line of x to one element of y; see groups.glsl.
//
// An invocation loads four neighbours at a time: from its line if that runs ALONG memory, and
// otherwise one from each of four lines. The team then merges its totals in shared memory.
//
// If it LOCATES, y_position gets where the first extreme lies. y, if present, then gets order keys,
// of which the next pass takes the maximum, with these positions as its x_position.
#version 450
#extension GL_GOOGLE_include_directive : require

#define EXTRA_PARAMS uint first_position; uvec2 divisor;
#include "groups.glsl"
#include "combine.glsl"

layout(constant_id = 2) const bool DIVIDES = false;
layout(constant_id = 3) const bool LOCATES = false;

OUTPUT(y, 0)
OUTPUT(y_position, 1)
INPUT(x, 2)
INPUT(x_position, 3)

// Written without && and ||, which glslang miscompiles between specialization constants.
const bool IS_LONG = SIZE_OF(x_type) == 8 ? true : LOCATES ? false : !IS_FLOAT(x_type);
const int BATCH = 4;  // loads that are in flight together
const uint NOWHERE = 0xffffffffu;

struct Total {
    Quad value;
    uvec4 position;
};

shared uvec4 shared_low[THREADS];
shared uvec4 shared_high[IS_LONG ? THREADS : 1];
shared uvec4 shared_position[LOCATES ? THREADS : 1];

Total total_of(Quad raw, uvec4 position) {
    Quad value = widen(x_type, raw);
    if (LOCATES) value = order_key(x_type, value, OP == MINIMUM, true);
    return Total(value, position);
}

Total merge(Total a, Total b) {
    if (LOCATES) {
        bvec4 is_earlier = lessThan(b.position, a.position);
        bvec4 is_tie = long_equal(a.value, b.value);
        bvec4 wins = mix(long_less(false, a.value, b.value), is_earlier, is_tie);
        a = Total(choose(wins, b.value, a.value), mix(a.position, b.position, wins));
    } else {
        a.value = combine(x_type, a.value, b.value);
    }
    return a;
}

Total merge_lanes(Total total) {
    UNROLLED for (int turn = 0; turn < 2; turn++) {
        #define TURNED(v) (turn == 0 ? v.zwxy : v.yxwz)
        Quad value = Quad(TURNED(total.value.low), TURNED(total.value.high));
        total = merge(total, Total(value, TURNED(total.position)));
    }
    return total;
}

Total own_total() {
    // Members take the same elements whatever X_ACCESS is, so that the rounding is the same too.
    const int SPACING = ALONG ? 1 : 0;
    int step = ALONG ? 4 * team_size : team_size;
    int first = part * part_length + (ALONG ? 4 * member : member);
    int end = lines == 0 ? 0 : min(shape.w, (part + 1) * part_length);
    int start = line_start(x_strides);

    Total total = total_of(repeated(neutral), uvec4(NOWHERE));
    for (; first < end; first += BATCH * step) {
        Total loaded[BATCH];
        UNROLLED for (int i = 0; i < BATCH; i++) {
            ivec4 along = first + i * step + SPACING * ivec4(0, 1, 2, 3);
            bvec4 inside = lessThan(along, ivec4(end));
            int index = start + (inside.x ? along.x : first) * x_strides.w;
            int stride = ALONG ? x_strides.w : x_strides.x;
            int count = ALONG ? 1 + int(inside.y) + int(inside.z) + int(inside.w) : lines;
            uvec4 position = first_position + uvec4(along);
            if (x_position_type != ABSENT) {
                position = x_position_fetch(X_ACCESS, index, stride, count).low;
            }
            Quad raw = choose(inside, x_fetch(X_ACCESS, index, stride, count), repeated(neutral));
            loaded[i] = total_of(raw, mix(uvec4(NOWHERE), position, inside));
        }
        UNROLLED for (int i = 0; i < BATCH; i++) total = merge(total, loaded[i]);
    }
    return total;
}

Total team_total(Total total) {
    for (int givers = team_size >> 1; givers > 0; givers >>= 1) {
        if (member >= givers && member < 2 * givers) {
            shared_low[LOCAL_INDEX] = total.value.low;
            if (IS_LONG) shared_high[LOCAL_INDEX] = total.value.high;
            if (LOCATES) shared_position[LOCAL_INDEX] = total.position;
        }
        barrier();
        if (member < givers) {
            int giver = LOCAL_INDEX + givers * member_stride;
            Total given = Total(quad_of(shared_low[giver]), uvec4(0));
            if (IS_LONG) given.value.high = shared_high[giver];
            if (LOCATES) given.position = shared_position[giver];
            total = merge(total, given);
        }
    }
    return total;
}

void main() {
    join_team(ALONG ? 1 : 4);
    Total total = team_total(own_total());
    if (member != 0 || lines == 0) return;
    if (ALONG) total = merge_lanes(total);
    if (DIVIDES) {
        total.value = x_type == F64
            ? double_arithmetic(DIVIDE, total.value, repeated(divisor))
            : quad_of(divide(floats(total.value), floats(repeated(divisor))));
    }
    int index = line_start(y_strides) + part * y_strides.w;
    if (y_type != ABSENT) {
        y_put(STRIDED, index, y_strides.x, lines, narrow(y_type, total.value, lines));
    }
    if (LOCATES) y_position_put(STRIDED, index, y_strides.x, lines, quad_of(total.position));
}

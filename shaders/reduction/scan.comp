// Running totals along each line of x; see groups.glsl. An invocation takes eight neighbours of a
// line, and learns the total before them from its team, through shared memory.
//
// Lines of several parts take two sweeps. The first writes only the TOTALS of the parts. The second
// gets the running totals of those as `carries`.
#version 450
#extension GL_GOOGLE_include_directive : require

#define EXTRA_PARAMS ivec4 carry_strides; int first_part;
#include "groups.glsl"
#include "combine.glsl"

layout(constant_id = 2) const bool TOTALS = false;
layout(constant_id = 3) const uint Y_ACCESS = STRIDED;

OUTPUT(y, 0)
INPUT(x, 1)
INPUT(carries, 2)

const int QUADS = 2;

shared uvec2 shared_totals[THREADS];

Quad nothing() { return widen(x_type, repeated(neutral)); }

Quad scan_lanes(Quad quad) {
    UNROLLED for (int gap = 1; gap <= 2; gap++) {
        #define SHIFTED(v) (gap == 1 ? v.xxyz : v.xxxy)
        Quad combined = combine(x_type, Quad(SHIFTED(quad.low), SHIFTED(quad.high)), quad);
        quad = choose(greaterThanEqual(ivec4(0, 1, 2, 3), ivec4(gap)), combined, quad);
    }
    return quad;
}

// What the member `distance` places earlier passes in.
Quad from_earlier_member(Quad own, int distance) {
    barrier();
    shared_totals[LOCAL_INDEX] = uvec2(own.low.x, own.high.x);
    barrier();
    if (member < distance) return nothing();
    return repeated(shared_totals[LOCAL_INDEX - distance * member_stride]);
}

void main() {
    join_team(1);
    int first = part * part_length + 4 * QUADS * member;
    int remaining = lines == 0 ? 0 : shape.w - first;

    Quad running[QUADS], total = nothing();
    UNROLLED for (int i = 0; i < QUADS; i++) {
        int count = min(remaining - 4 * i, 4);
        int index = line_start(x_strides) + (first + 4 * i) * x_strides.w;
        Quad loaded = nothing();
        if (count > 0) loaded = widen(x_type, x_fetch(X_ACCESS, index, x_strides.w, count));
        loaded = choose(lessThan(ivec4(0, 1, 2, 3), ivec4(count)), loaded, nothing());
        running[i] = combine(x_type, total, scan_lanes(loaded));
        total = lane_of(running[i], 3);
    }
    for (int distance = 1; distance < team_size; distance *= 2) {
        total = combine(x_type, from_earlier_member(total, distance), total);
    }
    if (TOTALS) {
        int index = line_start(y_strides) + part * y_strides.w;
        if (lines > 0 && member == team_size - 1) y_put(STRIDED, index, 0, 1, total);
        return;
    }

    Quad before = from_earlier_member(total, 1);
    if (carries_type != ABSENT && lines > 0 && first_part + part > 0) {
        int index = line_start(carry_strides) + (first_part + part - 1) * carry_strides.w;
        before = combine(x_type, repeated(carries_raw(index)), before);
    }
    UNROLLED for (int i = 0; i < QUADS; i++) {
        int index = line_start(y_strides) + (first + 4 * i) * y_strides.w;
        Quad result = narrow(y_type, combine(x_type, before, running[i]), remaining - 4 * i);
        y_put(Y_ACCESS, index, y_strides.w, min(remaining - 4 * i, 4), result);
    }
}

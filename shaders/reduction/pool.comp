// y = the maximum, its position, the mean or the p-norm of each window of x. See sliding.glsl.
//
// Where windows are large and few, a team of invocations shares each item's taps.
#version 450
#extension GL_GOOGLE_include_directive : require

#define EXTRA_PARAMS ivec3 index_strides; float power, divisor;
#include "sliding.glsl"

const int THREADS = 256;
const uint MAX = 0, ARGMAX = 1, MEAN = 2, PADDED_MEAN = 3, ADAPTIVE_MEAN = 4, NORM = 5;
const int NOWHERE = 0x7fffffff;

layout(local_size_x = THREADS) in;
layout(constant_id = 3) const uint MODE = MAX;
layout(constant_id = 4) const int TEAM = 1;
// A small kernel is known here, so that all its loads are in flight together. Otherwise 0.
layout(constant_id = 5) const int KERNEL0 = 0;
layout(constant_id = 6) const int KERNEL1 = 0;
layout(constant_id = 7) const int KERNEL2 = 0;

const bool SELECTS = MODE == MAX || MODE == ARGMAX;
const int ITEMS = THREADS / TEAM;
const int BATCH = 4;  // loads in flight, where the kernel is not known

shared vec4 team_values[TEAM > 1 ? THREADS : 1];
shared ivec4 team_taps[TEAM > 1 ? THREADS : 1];

ivec3 first, taps;  // the window
vec4 value = vec4(SELECTS ? -INFINITY : 0.0);
ivec4 best_tap = ivec4(NOWHERE);

// NaN is the greatest value, and of equal values the first wins.
void combine(vec4 other, ivec4 tap) {
    if (!SELECTS) {
        value += other;
        return;
    }
    bvec4 wins = either(is_nan(other), both(not(is_nan(value)), greaterThan(other, value)));
    if (MODE == ARGMAX) wins = either(wins, both(equal(other, value), lessThan(tap, best_tap)));
    value = mix(value, other, wins);
    best_tap = mix(best_tap, tap, wins);
}

vec4 raise(vec4 base, float exponent) {
    return mix(pow(base, vec4(exponent)), base, equal(base, vec4(0.0)));
}

ivec3 place(int tap) { return first + take_coordinates(tap, taps) * dilations; }

// Outside the image or the window, it reads another element, since a branch would wait for each load.
void visit(int tap) {
    ivec3 at = place(tap);
    bool inside = within(at, x_size) && tap < volume(taps);
    vec4 element = read(inside ? weigh(at, x_strides) : x_shift);
    element = mix(vec4(SELECTS ? -INFINITY : 0.0), element, bvec4(inside));
    combine(MODE == NORM ? raise(abs(element), power) : element, ivec4(inside ? tap : NOWHERE));
}

// Along each axis, how many taps lie before a place.
ivec3 taps_before(ivec3 end) {
    return min(ivec3(uvec3(max(end - first, 0) + dilations - 1) / uvec3(dilations)), taps);
}

uvec4 result(int count) {
    if (MODE == MAX) return encode(y_type, value, lanes);
    if (MODE == NORM) return encode(y_type, raise(value, 1.0 / power), lanes);
    if (MODE == ARGMAX) {
        uvec4 indices;
        [[unroll]] for (int lane = 0; lane < 4; lane++) {
            indices[lane] = best_tap[lane] == NOWHERE ? 0 : weigh(place(best_tap[lane]), index_strides);
        }
        return indices;
    }
    return encode(y_type, value / (divisor != 0.0 ? divisor : float(max(count, 1))), lanes);
}

void main() {
    int item = GROUP_INDEX * ITEMS + LOCAL_INDEX % ITEMS, member = LOCAL_INDEX / ITEMS;
    locate(min(item, items - 1));
    first = position * steps - pads_before;
    taps = KERNEL0 > 0 ? ivec3(KERNEL0, KERNEL1, KERNEL2) : kernel;
    if (MODE == ADAPTIVE_MEAN) {
        // Split so that the products stay below y_size squared.
        ivec3 whole = x_size / y_size, rest = x_size - whole * y_size;
        first = position * whole + ivec3(uvec3(position * rest) / uvec3(y_size));
        taps = (position + 1) * whole + ivec3(uvec3((position + 1) * rest + y_size - 1) / uvec3(y_size)) - first;
    }
    ivec3 skipped = taps_before(ivec3(0)), inside = taps_before(x_size) - skipped;
    int count = volume(MODE == PADDED_MEAN ? taps_before(x_size + pads_after) : inside);
    if (KERNEL0 == 0) {  // A window may be far larger than the image.
        first += skipped * dilations;
        taps = inside;
    }
    if (volume(x_size) == 0) value = vec4(SELECTS ? -INFINITY : 0.0);  // Nothing may be read.
    else if (KERNEL0 > 0) [[unroll]] for (int tap = 0; tap < KERNEL0 * KERNEL1 * KERNEL2; tap++) visit(tap);
    else for (int tap = member; tap < volume(taps); tap += BATCH * TEAM) {
        UNROLLED for (int i = 0; i < BATCH; i++) visit(tap + i * TEAM);
    }

    [[unroll]] for (int active_members = TEAM / 2; active_members > 0; active_members /= 2) {
        if (member >= active_members && member < 2 * active_members) {
            team_values[LOCAL_INDEX] = value;
            team_taps[LOCAL_INDEX] = best_tap;
        }
        barrier();
        int partner = LOCAL_INDEX + active_members * ITEMS;
        if (member < active_members) combine(team_values[partner], team_taps[partner]);
    }
    if (member == 0 && item < items) write(result(count));
}

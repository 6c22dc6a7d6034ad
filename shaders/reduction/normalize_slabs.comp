// y = epilogue((x - mean) / sqrt(variance + epsilon)), where a statistic spans all rows of a matrix
// and GROUP neighbouring columns, or else the WHOLE matrix.
//
// See slabs.glsl for the division of work. The tensors that are bound choose what a dispatch does:
//
//   neither        one workgroup normalises a slab, and reads only its last step once
//   found          `parts` workgroups each write the moments of their steps
//   known, found   one workgroup merges those
//   known          one workgroup normalises each step
//
// Moments are dense (slab, part, count / mean / squares, column). A group's columns share them out.
#version 450
#extension GL_GOOGLE_include_directive : require

#define SLAB_PARAMS float epsilon; int known_parts;
#include "slabs.glsl"

INPUT(known, 6)
OUTPUT(found, 7)

layout(constant_id = 22) const int GROUP = 1;  // all columns of the QUADS, if WHOLE
layout(constant_id = 24) const bool CENTRED = true;  // Without the mean, this is the RMS norm.
layout(constant_id = 25) const bool MERGED = false;  // whether `known` has one part

const int BATCH = 4;  // parts whose loads are in flight together

// `squares` is the sum of squared deviations, since a difference of two large sums would cancel.
struct Moments {
    vec4 count, mean, squares;
};

shared vec4 terms[2][THREADS];
shared vec2 column_sums[WIDTH];

Moments moments_held(int step) {
    Moments own = Moments(vec4(0.0), vec4(0.0), vec4(0.0));
    [[unroll]] for (int turn = 0; turn < HELD; turn++) {
        own.count += if_inside(locate(step, turn), vec4(1.0));
        if (CENTRED) own.mean += if_inside(locate(step, turn), held[turn]);
    }
    own.mean /= max(own.count, 1.0);
    [[unroll]] for (int turn = 0; turn < HELD; turn++) {
        vec4 deviations = if_inside(locate(step, turn), held[turn] - own.mean);
        own.squares += deviations * deviations;
    }
    return own;
}

// Chan's update for the union of two samples.
void merge(inout Moments total, Moments more) {
    vec4 count = total.count + more.count, gap = more.mean - total.mean;
    precise vec4 shift = gap * (more.count / max(count, 1e-9)), weighted = gap * total.count;
    total = Moments(count, total.mean + shift, total.squares + more.squares + weighted * shift);
}

Moments known_moments(int part) {
    int index = (slab * known_parts + min(part, known_parts - 1)) * 3 * WIDTH + 4 * quad;
    bvec4 exists = bvec4(part < known_parts);
    return Moments(mix(vec4(0.0), known_load4(index), exists), known_load4(index + WIDTH),
                   mix(vec4(0.0), known_load4(index + 2 * WIDTH), exists));
}

// Replaces both with their sums over all invocations and columns of the same group.
void sum_groups(inout vec4 first, inout vec4 second) {
    terms[0][LOCAL_INDEX] = first;
    terms[1][LOCAL_INDEX] = second;
    barrier();
    if (LOCAL_INDEX < WIDTH) {
        vec2 sums = vec2(0.0);
        UNROLLED for (int other = 0; other < LANES; other++) {
            int giver = other * QUADS + (LOCAL_INDEX >> 2), part = LOCAL_INDEX & 3;
            sums += vec2(terms[0][giver][part], terms[1][giver][part]);
        }
        column_sums[LOCAL_INDEX] = sums;
    }
    barrier();
    vec2 sums;
    [[unroll]] for (int i = 0; i < 4; i++) {
        if (i == 0 || GROUP % 4 != 0) {
            sums = vec2(0.0);
            int start = quotient(4 * quad + i, GROUP) * GROUP;
            UNROLLED for (int column = 0; column < GROUP; column++) sums += column_sums[start + column];
        }
        first[i] = sums.x;
        second[i] = sums.y;
    }
}

Moments of_groups(Moments own) {
    Moments all = Moments(own.count, own.count * own.mean, vec4(0.0));
    sum_groups(all.count, all.mean);
    all.mean /= all.count;
    precise vec4 gap = own.mean - all.mean, weighted = gap * own.count;
    all.squares = own.squares + weighted * gap;
    vec4 unused = vec4(0.0);
    sum_groups(all.squares, unused);
    return all;
}

vec4 finished(vec4 values, mat4 extras) { return apply_epilogue(values, extras); }

void main() {
    int part = enter_slab();
    mat4 first_extras = fetch_extras(0, own_column);

    Moments moments = Moments(vec4(0.0), vec4(0.0), vec4(0.0));
    // The last steps come first, since the cache still has them.
    int last_step = known_type == ABSENT ? steps - 1 : steps - 1 - part;
    if (known_type == ABSENT) {
        for (int step = part; step < steps; step += parts) {
            hold(step);
            merge(moments, moments_held(step));
        }
    } else {
        if (found_type == ABSENT) hold(last_step);
        if (MERGED) moments = known_moments(0);
        else for (int first = lane; first < known_parts; first += BATCH * LANES) {
            Moments loaded[BATCH];
            [[unroll]] for (int i = 0; i < BATCH; i++) loaded[i] = known_moments(first + i * LANES);
            [[unroll]] for (int i = 0; i < BATCH; i++) merge(moments, loaded[i]);
        }
    }
    if (!MERGED) moments = of_groups(moments);

    if (found_type != ABSENT) {
        if (lane != 0) return;
        int index = (slab * parts + part) * 3 * WIDTH + 4 * quad;
        found_store4(index, moments.count / GROUP);
        found_store4(index + WIDTH, moments.mean);
        found_store4(index + 2 * WIDTH, moments.squares / GROUP);
        return;
    }
    vec4 scale = inversesqrt(moments.squares / moments.count + epsilon);
    for (int step = last_step; ; hold(--step)) {
        [[unroll]] for (int turn = 0; turn < HELD; turn++) held[turn] = (held[turn] - moments.mean) * scale;
        write_held(step, first_extras);
        if (known_type != ABSENT || step == 0) break;
    }
}

// One time step of a recurrent layer; see cells.glsl. `previous` and `next` are dense states.
//
// A team of invocations takes one hidden unit, and shares the products of its weights with h.
#version 450
#extension GL_GOOGLE_include_directive : require

#define EXTRA_PARAMS int units;
#include "cells.glsl"

const int THREADS = 128, TEAM = 16;

layout(local_size_x = THREADS) in;

OUTPUT(next, 0)
INPUT(previous, 1)
INPUT(gated, 7)  // what GRU_RESET wrote

shared vec4 partial_sums[THREADS];

vec4 products(int row, int unit, int member) {
    vec4 sums = vec4(0.0);
    for (int k = 4 * member; k < hidden; k += 4 * TEAM) {
        int count = min(4, hidden - k);
        vec4 h = FOUR(previous, row * STATES * hidden + k, count);
        [[unroll]] for (int g = 0; g < GATES; g++) {
            if (CELL == GRU_RESET && g != 1) continue;
            if (gated_type != ABSENT && g == 2) h = FOUR(gated, row * hidden + k, count);
            sums[g] += dot(load_weights(g, unit, k), h);
        }
    }
    return sums;
}

void main() {
    int item = GLOBAL_INDEX / TEAM, member = LOCAL_INDEX % TEAM;
    int row = min(item, units - 1), unit = take_coordinate(row, hidden);
    direction = row;
    int sequence = take_coordinate(direction, batch);
    Terms terms = load_terms(0, sequence, unit);
    partial_sums[LOCAL_INDEX] = products(row, unit, member);
    barrier();
    if (member != 0 || item >= units) return;

    vec4 sums = vec4(0.0);
    [[unroll]] for (int other = 0; other < TEAM; other++) sums += partial_sums[LOCAL_INDEX + other];
    int index = row * STATES * hidden + unit;
    vec2 state = vec2(previous_load(index), previous_load(index + (STATES - 1) * hidden));
    state = advance(state, sums, terms, gated_type != ABSENT);
    [[unroll]] for (int part = 0; part < STATES; part++) next_store(index + part * hidden, state[part]);
}

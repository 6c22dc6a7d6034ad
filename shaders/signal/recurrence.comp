// Many time steps of a recurrent layer, with its weights in registers; see cells.glsl.
//
// `states` is float32 (step, direction, batch, 1 or 2, hidden padded to quads). Its first state is
// given, and every other word is UNWRITTEN. A team of invocations takes one hidden unit, and a
// workgroup a tile of units. The `peers` that share some sequences each own every peers-th tile.
//
// Each step needs the whole state before it, so peers read each other's words as they appear. But
// Vulkan does not promise that they run at the same time. A workgroup that has polled for a word
// `patience` times therefore computes that tile itself. Its owner writes the same bits, sooner or
// later, so the result and the end of the loop depend on no other workgroup.
#version 450
#extension GL_GOOGLE_include_directive : require

#define EXTRA_PARAMS int steps, directions, peers, share, patience;  // `share` counts sequences
const int THREADS = 256;
#include "cells.glsl"
#include "teams.glsl"

layout(local_size_x = THREADS) in;
layout(constant_id = 3) const int TEAM = 8;
layout(constant_id = 4) const int DEPTH = 8;  // quads of each gate's weights in an invocation
layout(constant_id = 5) const int ROUND = 1;  // sequences taken at a time; at most TEAM
layout(constant_id = 6) const int TOGETHER = 1;  // of those, how many overlap; it divides ROUND

layout(constant_id = 200) const uint states_type = F32;
layout(binding = 0) coherent volatile buffer States_Words { uint states[]; };
layout(binding = 0) coherent volatile buffer States_Quads { uvec4 states_quads[]; };

const uint UNWRITTEN = 0xffffffffu;  // a NaN, which is stored as another if it is a result
const int UNITS = THREADS / TEAM, LINE = TEAM * DEPTH, QUADS = ROUND * STATES * LINE;
const int LOADS = (QUADS + THREADS - 1) / THREADS;
const int NONE = 0x7fffffff;

shared vec4 known[QUADS];  // the state of a round's sequences, with zeros past `hidden`
shared int nearest_missing[2];  // in turns, so that clearing one needs no barrier of its own

int peer, tiles, turn = 0;

// Where a line of the state starts in the binding. Lines count through sequences and their parts.
int line_start(int step, int line) {
    return offsets[0] + ((step * directions + direction) * batch * STATES + line) * (hidden + 3 & ~3);
}

// Reads the state before a step into `known`. Returns a tile that is still unwritten after `polls`
// more tries, or NONE. Each peer finds the next one after its own, so helpers share out the work.
int gather(int step, int first, int count, int polls) {
    groupMemoryBarrier();
    barrier();
    if (THREAD == 0) nearest_missing[turn ^ 1] = NONE;
    uvec4 words[LOADS];
    bool is_missing;
    do {
        [[unroll]] for (int i = 0; i < LOADS; i++) {
            int line = i * THREADS + THREAD, k = 4 * take_coordinate(line, LINE);
            words[i] = uvec4(0);
            if (line < count * STATES && k < hidden) {
                words[i] = states_quads[line_start(step, first * STATES + line) + k >> 2];
            }
        }
        is_missing = false;
        [[unroll]] for (int i = 0; i < LOADS; i++) {
            ivec4 units = 4 * ((i * THREADS + THREAD) % LINE) + ivec4(0, 1, 2, 3);
            words[i] = mix(uvec4(0), words[i], lessThan(units, ivec4(hidden)));
            is_missing = is_missing || any(equal(words[i], uvec4(UNWRITTEN)));
        }
        is_missing = is_missing && step > 0;
    } while (is_missing && polls-- > 0);

    [[unroll]] for (int i = 0; i < LOADS; i++) {
        int index = i * THREADS + THREAD;
        if (index < QUADS) known[index] = uintBitsToFloat(words[i]);
        if (is_missing && any(equal(words[i], uvec4(UNWRITTEN)))) {
            int tile = 4 * (index % LINE) / UNITS;
            atomicMin(nearest_missing[turn], tile > peer ? tile : tile + tiles);
        }
    }
    barrier();
    int found = nearest_missing[turn];
    turn ^= 1;
    return found == NONE || found < tiles ? found : found - tiles;
}

vec4 held[DEPTH * GATES];

// The products of h with the unit's weights, for the sequence that has this member's number.
vec4 own_products(int member, int count) {
    vec4 own = vec4(0.0);
    for (int first = 0; first < (ROUND == TOGETHER ? 1 : count); first += TOGETHER)
    [[unroll]] for (int next = 0; next < TOGETHER; next++) {
        int sequence = first + next;
        vec4 sums = vec4(0.0);
        [[unroll]] for (int d = 0; d < DEPTH; d++) {
            vec4 h = known[sequence * STATES * LINE + d * TEAM + member];
            [[unroll]] for (int lane = 0; lane < 4; lane++) {
                [[unroll]] for (int g = 0; g < GATES; g++) {
                    sums[g] = fma(held[d * GATES + g][lane], h[lane], sums[g]);
                }
            }
        }
        sums = team_sum(sums, TEAM);
        if (sequence == member) own = sums;
    }
    return own;
}

void main() {
    int rest = GROUP_INDEX;
    peer = take_coordinate(rest, peers);
    direction = take_coordinate(rest, directions);
    tiles = ceil_div(hidden, UNITS);
    int start = rest * share, end = min(start + share, batch), member = THREAD % TEAM;
    if (THREAD == 0) nearest_missing[0] = NONE;

    int own_step = 0, first = start, own_tile = peer, polls = patience;
    int missing = NONE, held_tile = NONE;
    while (own_step < steps) {
        bool helps = missing != NONE;
        int step = helps ? own_step - 1 : own_step, tile = helps ? missing : own_tile;
        int count = min(ROUND, end - first), sequence = first + min(member, count - 1);
        int wanted_unit = tile * UNITS + THREAD / TEAM, unit = min(wanted_unit, hidden - 1);
        Terms terms = load_terms(step, sequence, unit);
        if (own_tile == peer) missing = gather(step, first, count, polls);
        if (missing != NONE) {
            polls = 0;
            continue;
        }

        if (tile != held_tile) [[unroll]] for (int i = 0; i < DEPTH * GATES; i++) {
            held[i] = load_weights(i % GATES, unit, 4 * (i / GATES * TEAM + member));
        }
        held_tile = tile;
        vec4 products = own_products(member, count);
        if (member < count && wanted_unit < hidden) {
            int index = member * STATES * LINE + (unit >> 2);
            vec2 state = vec2(known[index][unit & 3], known[index + (STATES - 1) * LINE][unit & 3]);
            uvec2 bits = floatBitsToUint(advance(state, products, terms, false));
            [[unroll]] for (int part = 0; part < STATES; part++) {
                states[line_start(step + 1, sequence * STATES + part) + unit] = min(bits[part], UNWRITTEN - 1);
            }
        }

        if (helps || (own_tile += peers) < tiles) continue;
        own_tile = peer;
        polls = patience;
        if ((first += ROUND) < end) continue;
        first = start;
        own_step++;
    }
}

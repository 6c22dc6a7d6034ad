// The attention of scoring.glsl in float32 registers, for few queries or without matrix units.
//
// Rows of q, k and v are aligned to eight elements, of either float type. A workgroup owns ROWS
// queries that share their keys, and one of `splits` parts of those. Teams of LANES invocations
// take turns along the keys, each invocation with eight elements of a head. Every team keeps its
// own running maximum and sums, and they are merged at the end. With `partials`, the workgroup's
// result goes there, for attention_merge.comp.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "scoring.glsl"
#include "partial_sums.glsl"

OUTPUT(partials, 8)

layout(local_size_x_id = 20) in;
layout(constant_id = 20) const int THREADS = 128;
layout(constant_id = 21) const int HEAD_DEPTH = 64;
layout(constant_id = 23) const int ROWS = 1;  // at most four
layout(constant_id = 25) const int LANES = 8;
#include "teams.glsl"

const int TEAMS = THREADS / LANES, KEYS = 4;  // of a team in one turn
const int PART_THREADS = LANES > SUBGROUP_SIZE ? LANES : SUBGROUP_SIZE, PARTS = THREADS / PART_THREADS;

shared vec4 part_sums[PARTS * ROWS][2 * LANES];
shared vec2 part_statistics[PARTS * ROWS];

#define TEAM (THREAD / LANES)
#define MY_DEPTH (THREAD % LANES * 8)

// Eight elements as they lie in memory: halves fill only the first four words.
struct Raw { uvec4 first, second; };
#define LOAD_RAW(T, start) (IS_HALF(T##_type)                                                   \
    ? Raw(T##_quads[T##_offset() + (start) + MY_DEPTH >> 3], uvec4(0))                          \
    : Raw(T##_quads[T##_offset() + (start) + MY_DEPTH >> 2],                                    \
          T##_quads[(T##_offset() + (start) + MY_DEPTH >> 2) + 1]))
#define NOTHING Raw(uvec4(0), uvec4(0))

// What lies beyond a head's last element may be anything, NaN too.
mat2x4 numbers(uint type, Raw raw, int depth) {
    mat2x4 values = IS_HALF(type)
        ? mat2x4(unpack_halves(type, raw.first.xy), unpack_halves(type, raw.first.zw))
        : mat2x4(uintBitsToFloat(raw.first), uintBitsToFloat(raw.second));
    if (depth % 8 != 0) UNROLLED for (int i = 0; i < 8; i++) {
        if (MY_DEPTH + i >= depth) values[i / 4][i % 4] = 0.0;
    }
    return values;
}

int first_query;
mat2x4 queries[ROWS], sums[ROWS], key_parts[KEYS], value_parts[KEYS];
float highest[ROWS], totals[ROWS];
ivec2 my_spans[ROWS];

// Written out, since NVIDIA's compiler keeps the arrays of a loop with a long body in memory.
#define FOR_EACH_ROW(call)                                                                      \
    { int row = 0; call; }                                                                      \
    if (ROWS > 1) { int row = 1 % ROWS; call; }                                                 \
    if (ROWS > 2) { int row = 2 % ROWS; call; }                                                 \
    if (ROWS > 3) { int row = 3 % ROWS; call; }

void attend(int row, ivec4 my_keys, int end) {
    vec4 scores;
    UNROLLED for (int i = 0; i < KEYS; i++) {
        scores[i] = dot(queries[row][0], key_parts[i][0]) + dot(queries[row][1], key_parts[i][1]);
    }
    scores = team_sum(scores, LANES);
    float raised = highest[row];
    UNROLLED for (int i = 0; i < KEYS; i++) {
        bool exists = my_keys[i] < min(end, my_spans[row].y) && my_keys[i] >= my_spans[row].x;
        float score = scores[i] * SCORE_SCALE;
        if (visible_type != ABSENT && !is_visible(first_query + row, my_keys[i])) score = hidden;
        if (mask_type != ABSENT) score += mask_at(first_query + row, my_keys[i]);
        scores[i] = exists ? score : -INFINITY;
        raised = max(raised, scores[i]);
    }
    float shift = shift_for(raised), factor = usable(weight_of(highest[row], shift));
    highest[row] = raised;
    totals[row] *= factor;
    sums[row] *= factor;
    UNROLLED for (int i = 0; i < KEYS; i++) {
        float weight = weight_of(scores[i], shift);
        totals[row] += weight;
        sums[row] += usable(weight) * value_parts[i];
    }
}

void take_turn(ivec4 my_keys, int end) {
    Raw raw_keys[KEYS], raw_values[KEYS];
    UNROLLED for (int i = 0; i < KEYS; i++) {
        int key = my_keys[i];
        raw_keys[i] = raw_values[i] = NOTHING;
        if (key < end && MY_DEPTH < HEAD_DEPTH) raw_keys[i] = LOAD_RAW(k, origins[K] + key * k_stride);
        if (key < end && MY_DEPTH < VALUE_DEPTH) raw_values[i] = LOAD_RAW(v, origins[V] + key * v_stride);
    }
    UNROLLED for (int i = 0; i < KEYS; i++) {
        key_parts[i] = numbers(k_type, raw_keys[i], HEAD_DEPTH);
        value_parts[i] = numbers(v_type, raw_values[i], VALUE_DEPTH);
    }
    FOR_EACH_ROW(attend(row, my_keys, end))
}

// Merges the teams of each subgroup, and leaves the results in shared memory.
void publish(int row) {
#ifdef SUBGROUPS
    float raised = highest[row];
    UNROLLED for (int gap = LANES; gap < SUBGROUP_SIZE; gap *= 2) {
        raised = max(raised, subgroupShuffleXor(raised, gap));
    }
    float factor = usable(weight_of(highest[row], shift_for(raised)));
    highest[row] = raised;
    totals[row] *= factor;
    sums[row] *= factor;
    UNROLLED for (int gap = LANES; gap < SUBGROUP_SIZE; gap *= 2) {
        totals[row] += subgroupShuffleXor(totals[row], gap);
        UNROLLED for (int i = 0; i < 2; i++) sums[row][i] += subgroupShuffleXor(sums[row][i], gap);
    }
#endif
    int lane = THREAD % PART_THREADS, line = THREAD / PART_THREADS * ROWS + row;
    if (lane < LANES) UNROLLED for (int i = 0; i < 2; i++) part_sums[line][2 * lane + i] = sums[row][i];
    if (lane == 0) part_statistics[line] = vec2(highest[row], totals[row]);
}

Partial published(int line, int quad) {
    return Partial(part_sums[line][quad], part_statistics[line].x, part_statistics[line].y);
}

void main() {
    // Later queries tend to have more keys, so they start first.
    int batch = GROUP_INDEX, tiles = ceil_div(rows, ROWS);
    first_query = (tiles - 1 - take_coordinate(batch, tiles)) * ROWS;
    int split = take_coordinate(batch, splits);
    enter_batch(batch);
    ivec2 reach = ivec2(keys, 0);
    UNROLLED for (int row = 0; row < ROWS; row++) {
        Raw raw = NOTHING;
        if (MY_DEPTH < HEAD_DEPTH) raw = LOAD_RAW(q, row_start(Q, min(first_query + row, rows - 1)));
        queries[row] = numbers(q_type, raw, HEAD_DEPTH) * query_scale;
        sums[row] = mat2x4(0.0);
        highest[row] = -INFINITY;
        totals[row] = 0.0;
        my_spans[row] = span_of(first_query + row);
        reach = ivec2(min(reach.x, my_spans[row].x), max(reach.y, my_spans[row].y));
    }
    int share = ceil_div(max(reach.y - reach.x, 0), splits);
    int start = reach.x + split * share, end = min(start + share, reach.y);
    [[dont_unroll]] for (int first = start; first < end; first += TEAMS * KEYS) {
        take_turn(first + TEAM + TEAMS * ivec4(0, 1, 2, 3), end);
    }

    FOR_EACH_ROW(publish(row))
    barrier();
    for (int index = THREAD; index < ROWS * VALUE_QUADS; index += THREADS) {
        int row = index / VALUE_QUADS, quad = index % VALUE_QUADS, query = first_query + row;
        Partial merged;
        MERGE(merged, PARTS, published(i * ROWS + row, quad))
        if (partials_type == ABSENT) {
            write_weighted(query, 4 * quad, merged.sums * final_factor(merged.total));
        } else if (query < rows) {
            int first = partial_start(batch, query, split);
            partials_store4(first + 4 * quad, merged.sums);
            if (quad == 0) partials_store4(first + 4 * VALUE_QUADS, vec4(merged.highest, merged.total, 0, 0));
        }
    }
}

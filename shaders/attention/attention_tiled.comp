// The attention of scoring.glsl for many queries, without matrix units and with no scores in memory.
//
// Rows of q, k and v are aligned to four elements, of any float type; arithmetic is float32. The
// workgroup steps through the keys in blocks, which lie in shared memory. A team of LANES
// invocations holds ROWS queries and their results in registers, each invocation with every
// LANES-th quad of a head. An invocation keeps the running maximum and sum of one query, its own.
//
// Slot `s` of an invocation holds the query `s ^ own`. So partners exchange the same slots, and
// ROWS - 1 shuffles bring each its own query's score, or all of them its weight.
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_shuffle : require

#include "scoring.glsl"
#include "fetching.glsl"

layout(local_size_x_id = 20) in;
layout(constant_id = 20) const int THREADS = 128;
layout(constant_id = 21) const int HEAD_DEPTH = 64;
layout(constant_id = 22) const int VALUE_DEPTH = 64;
layout(constant_id = 23) const int ROWS = 4;  // 1, 2 or 4, and at most LANES
layout(constant_id = 25) const int LANES = 4;
layout(constant_id = 26) const int BLOCK = 16;
layout(constant_id = 28) const int TURN_QUADS = 2;  // quads of keys that are weighed together: 1 or 2
layout(constant_id = 29) const bool PREFETCHES = true;  // whether a block is loaded during the one before
layout(constant_id = 40) const int SUBGROUP_SIZE = 32;

const int TEAMS = SUBGROUP_SIZE / LANES, QUERIES = THREADS / LANES * ROWS, TURN = 4 * TURN_QUADS;
const int KEY_QUADS = (HEAD_DEPTH + 4 * LANES - 1) / (4 * LANES), KEY_LINE = KEY_QUADS * LANES;
const int VALUE_QUADS = (VALUE_DEPTH + 4 * LANES - 1) / (4 * LANES), VALUE_LINE = VALUE_QUADS * LANES;
const int KEY_LOADS = (BLOCK * KEY_LINE + THREADS - 1) / THREADS;
const int VALUE_LOADS = (BLOCK * VALUE_LINE + THREADS - 1) / THREADS;

#define IN_SUBGROUP int(gl_SubgroupInvocationID & SUBGROUP_SIZE - 1u)
#define THREAD int(gl_SubgroupID * SUBGROUP_SIZE + gl_SubgroupInvocationID & THREADS - 1u)
// A team's members lie TEAMS apart, so that neighbours read the same place in shared memory.
#define LANE (IN_SUBGROUP / TEAMS)
#define FROM_LANE(value, distance) subgroupShuffleXor(value, (distance) * TEAMS)

shared vec4 block_keys[BLOCK * KEY_LINE], block_values[BLOCK * VALUE_LINE];

uvec4 next_keys[KEY_LOADS], next_values[VALUE_LOADS];
vec4 queries[ROWS][KEY_QUADS], results[ROWS][VALUE_QUADS];
int my_query;
ivec2 my_span, reach;  // `reach` has the keys of any of the workgroup's queries.
float highest, total;

// What lies beyond a head's last element may be anything, NaN too.
vec4 numbers(uint type, uvec4 loaded, int quad, int depth) {
    vec4 values = fetched_floats(type, loaded);
    return depth % 4 == 0 ? values : mix(vec4(0.0), values, lessThan(4 * quad + ivec4(0, 1, 2, 3), ivec4(depth)));
}

#define FETCH(T, slot, next, loads, line, depth)                                                \
    [[unroll]] for (int i = 0; i < loads; i++) {                                                \
        int index = i * THREADS + THREAD, key = first_key + index / line, quad = index % line;  \
        next[i] = uvec4(0);                                                                     \
        if (key < reach.y && 4 * quad < depth) next[i] = FETCH_QUAD(T, origins[slot] + key * T##_stride + 4 * quad); \
    }

#define PLACE(T, block, next, loads, line, depth)                                               \
    [[unroll]] for (int i = 0; i < loads; i++) {                                                \
        int index = i * THREADS + THREAD;                                                       \
        if (index < BLOCK * line) block[index] = numbers(T##_type, next[i], index % line, depth); \
    }

void fetch(int first_key) {
    FETCH(k, K, next_keys, KEY_LOADS, KEY_LINE, HEAD_DEPTH)
    FETCH(v, V, next_values, VALUE_LOADS, VALUE_LINE, VALUE_DEPTH)
}

void place() {
    PLACE(k, block_keys, next_keys, KEY_LOADS, KEY_LINE, HEAD_DEPTH)
    PLACE(v, block_values, next_values, VALUE_LOADS, VALUE_LINE, VALUE_DEPTH)
}

void load_queries() {
    [[unroll]] for (int i = 0; i < ROWS * KEY_QUADS; i++) {
        int slot = i / KEY_QUADS, quad = i % KEY_QUADS * LANES + LANE;
        uvec4 loaded = uvec4(0);
        if (4 * quad < HEAD_DEPTH) loaded = FETCH_QUAD(q, row_start(Q, min(my_query ^ slot, rows - 1)) + 4 * quad);
        queries[slot][i % KEY_QUADS] = numbers(q_type, loaded, quad, HEAD_DEPTH) * query_scale;
    }
}

// Each subgroup looks at all the workgroup's queries, so that none waits for another.
ivec2 reach_of(int first_query) {
    ivec2 found = ivec2(keys, 0);
    [[unroll]] for (int i = 0; i < QUERIES; i += SUBGROUP_SIZE) {
        ivec2 span = span_of(first_query + (i + IN_SUBGROUP) % QUERIES);
        found = ivec2(min(found.x, span.x), max(found.y, span.y));
    }
    return ivec2(subgroupMin(found.x), subgroupMax(found.y));
}

// This invocation's part of each slot's product with the key in this line of the block.
vec4 parts_of_products(int line) {
    vec4 sums = vec4(0.0);
    [[unroll]] for (int quad = 0; quad < KEY_QUADS; quad++) {
        vec4 key = block_keys[line * KEY_LINE + quad * LANES + LANE];
        [[unroll]] for (int i = 0; i < 4 * ROWS; i++) {
            sums[i % ROWS] = fma(queries[i % ROWS][quad][i / ROWS], key[i / ROWS], sums[i % ROWS]);
        }
    }
    return sums;
}

// Of this invocation's query and four keys, whose shuffles go together and so share their latency.
vec4 products_with(int line) {
    mat4 sums = transpose(mat4(parts_of_products(line), parts_of_products(line + 1),
                               parts_of_products(line + 2), parts_of_products(line + 3)));
    if (ROWS > 2) sums[0] += FROM_LANE(sums[2], 2);
    if (ROWS > 2) sums[1] += FROM_LANE(sums[3], 2);
    if (ROWS > 1) sums[0] += FROM_LANE(sums[1], 1);
    [[unroll]] for (int distance = ROWS; distance < LANES; distance *= 2) sums[0] += FROM_LANE(sums[0], distance);
    return sums[0];
}

// Whether each row of a mask has four neighbours from this key on that can be read at once.
bool is_whole_quad(int slot, int offset, int key) {
    return column_strides[slot] == 1 && key + 4 <= keys && ((offset + origins[slot] + key | row_strides[slot]) & 3) == 0;
}

// A quad of each mask, packed as in memory. Loading it before the products hides the wait.
struct Masks { uvec4 added; uint visible; };

#define ELEMENT(T, slot, i) T##_raw(mask_position(slot, my_query, key + i)).x
#define ONE_BY_ONE(T, slot) uvec4(ELEMENT(T, slot, 0), ELEMENT(T, slot, 1), ELEMENT(T, slot, 2), ELEMENT(T, slot, 3))

uint fetch_visible(int key) {
    if (is_whole_quad(VISIBLE, visible_offset(), key)) return FETCH_WORD(visible, mask_position(VISIBLE, my_query, key));
    return join_bytes(ONE_BY_ONE(visible, VISIBLE));
}

uvec4 fetch_added(int key) {
    if (is_whole_quad(MASK, mask_offset(), key)) return FETCH_QUAD(mask, mask_position(MASK, my_query, key));
    uvec4 bits = ONE_BY_ONE(mask, MASK);
    return IS_HALF(mask_type) ? bits.xzxz | bits.ywyw << 16 : bits;
}

Masks fetch_masks(int key) {
    Masks fetched = Masks(uvec4(0), 0);
    if (visible_type != ABSENT) fetched.visible = fetch_visible(key);
    if (mask_type != ABSENT) fetched.added = fetch_added(key);
    return fetched;
}

vec4 masked(vec4 scores, int key, Masks fetched) {
    if (visible_type != ABSENT) scores = mix(vec4(hidden), scores, bvec4(split_bytes(fetched.visible)));
    if (mask_type != ABSENT) scores += fetched_floats(mask_type, fetched.added);
    if (key >= my_span.x && key + 4 <= my_span.y) return scores;
    ivec4 each = key + ivec4(0, 1, 2, 3);
    return mix(vec4(-INFINITY), scores, both(greaterThanEqual(each, my_span.xxxx), lessThan(each, my_span.yyyy)));
}

// For each slot, the value that the owner of its query has.
vec4 by_slot(float mine) {
    vec4 values = vec4(mine);
    [[unroll]] for (int slot = 1; slot < ROWS; slot++) values[slot] = FROM_LANE(mine, slot);
    return values;
}

void add_value(int line, vec4 weights) {
    [[unroll]] for (int quad = 0; quad < VALUE_QUADS; quad++) {
        vec4 value = block_values[line * VALUE_LINE + quad * LANES + LANE];
        [[unroll]] for (int slot = 0; slot < ROWS; slot++) {
            results[slot][quad] = fma(vec4(weights[slot]), value, results[slot][quad]);
        }
    }
}

void add_values(int line, vec4 scores, float shift) {
    mat4 weights;
    [[unroll]] for (int i = 0; i < 4; i++) {
        float weight = weight_of(scores[i], shift);
        total += weight;
        weights[i] = by_slot(usable(weight));
    }
    // Not a loop, which NVIDIA's compiler may leave rolled.
    add_value(line, weights[0]);
    add_value(line + 1, weights[1]);
    add_value(line + 2, weights[2]);
    add_value(line + 3, weights[3]);
}

void scale_results(vec4 factors) {
    [[unroll]] for (int i = 0; i < ROWS * VALUE_QUADS; i++) {
        results[i / VALUE_QUADS][i % VALUE_QUADS] *= factors[i / VALUE_QUADS];
    }
}

void take_turn(int line, int key) {
    Masks early = fetch_masks(key), late = TURN_QUADS > 1 ? fetch_masks(key + 4) : early;
    vec4 first = products_with(line), second = TURN_QUADS > 1 ? products_with(line + 4) : first;
    first = masked(first * SCORE_SCALE, key, early);
    second = TURN_QUADS > 1 ? masked(second * SCORE_SCALE, key + 4, late) : first;
    vec4 higher = max(first, second);
    float raised = max(max(highest, max(higher.x, higher.y)), max(higher.z, higher.w));
    float shift = shift_for(raised), factor = usable(weight_of(highest, shift));
    highest = raised;
    total *= factor;
    scale_results(by_slot(factor));
    add_values(line, first, shift);
    if (TURN_QUADS > 1) add_values(line + 4, second, shift);
}

void store_slot(int slot) {
    [[unroll]] for (int quad = 0; quad < VALUE_QUADS; quad++) {
        write_weighted(my_query ^ slot, 4 * (quad * LANES + LANE), results[slot][quad]);
    }
}

void main() {
    int batch, first_query = enter_queries(QUERIES, spans_type != ABSENT, batch);
    my_query = first_query + (THREAD / SUBGROUP_SIZE * TEAMS + IN_SUBGROUP % TEAMS) * ROWS + LANE % ROWS;
    my_span = span_of(my_query);
    reach = spans_type == ABSENT ? my_span : reach_of(first_query);
    int my_end = subgroupMax(my_query < rows ? my_span.y : 0);
    if (PREFETCHES) fetch(reach.x);
    load_queries();
    [[unroll]] for (int i = 0; i < ROWS * VALUE_QUADS; i++) results[i / VALUE_QUADS][i % VALUE_QUADS] = vec4(0.0);
    highest = -INFINITY;
    total = 0.0;
    [[dont_unroll]] for (int first_key = reach.x; first_key < reach.y; first_key += BLOCK) {
        if (!PREFETCHES) fetch(first_key);
        barrier();
        place();
        barrier();
        if (PREFETCHES) fetch(first_key + BLOCK);
        int lines = min(BLOCK, my_end - first_key);
        [[dont_unroll]] for (int line = 0; line < lines; line += TURN) take_turn(line, first_key + line);
    }
    scale_results(by_slot(final_factor(total)));
    store_slot(0);
    if (ROWS > 1) store_slot(1 % ROWS);
    if (ROWS > 2) store_slot(2 % ROWS);
    if (ROWS > 3) store_slot(3 % ROWS);
}

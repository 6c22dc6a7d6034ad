// y = softmax(where(visible, scale q kᵀ, hidden) + mask) v in float16 on matrix units, with the
// scores only in registers. `visible` and `mask` are optional.
//
// q, k and v have rows of HEAD_DEPTH aligned elements. A subgroup owns FRAGMENT_ROWS queries. The
// workgroup steps through the keys in blocks; each row keeps its running maximum and sum, and its
// partial result is rescaled whenever the maximum rises (the "flash attention" of Dao et al.).
#version 450
#extension GL_GOOGLE_include_directive : require

#include "fragment_layout.glsl"
#define DEVICE_ROUNDING
#define EXTRA_PARAMS int keys, k_stride, v_stride; float scale, hidden, when_masked;
#include "batched_matrices.glsl"

const int MASK = 1, VISIBLE = 2, Q = 5, K = 6, V = 7;
INPUT(mask, 1)
INPUT(visible, 2)
INPUT(q, 5)
INPUT(k, 6)
INPUT(v, 7)

layout(local_size_x_id = 20) in;
layout(constant_id = 20) const int THREADS = 128;
layout(constant_id = 21) const int HEAD_DEPTH = 64;
layout(constant_id = 22) const int BLOCK = 64;
layout(constant_id = 23) const int SHARED_CHUNKS = 1;
layout(constant_id = 24) const bool ZEROES_NAN = false;  // whether weights that are NaN become 0
const bool UNMASKED = mask_type == ABSENT && visible_type == ABSENT;

const int QUERIES = THREADS / SUBGROUP_SIZE * FRAGMENT_ROWS;
const int DEPTH = (HEAD_DEPTH + 15) / 16 * 16, CHUNKS = DEPTH / 8, LINE = CHUNKS + 1;
const int LOADS = (BLOCK * CHUNKS + THREADS - 1) / THREADS;
const int SCORES = BLOCK / FRAGMENT_COLUMNS, RESULTS = DEPTH / FRAGMENT_COLUMNS;  // fragments
const float LOG2_E = 1.442695041;

// First a line for each query. Then a block of keys, one of values and, on some devices, a line of
// weights for each query. Last, a line for each result.
shared uvec4 staging[SHARED_CHUNKS];
const int VALUES = BLOCK * LINE, WEIGHTS = 2 * VALUES, WEIGHT_LINE = BLOCK / 8 + 1;
#define FIRST_LINE (SUBGROUP * FRAGMENT_ROWS)

uvec4 next_keys[LOADS], next_values[LOADS];
LEFT queries[DEPTH / FRAGMENT_DEPTH];
SUMS scores[SCORES], results[RESULTS];
float highest[16], totals[16];  // by row offset; a total is one invocation's

void fetch(int first_key) {
    [[unroll]] for (int i = 0; i < LOADS; i++) {
        int index = i * THREADS + THREAD, key = first_key + index / CHUNKS, chunk = index % CHUNKS;
        next_keys[i] = next_values[i] = uvec4(0);
        if (key < keys && chunk < HEAD_DEPTH / 8) {
            next_keys[i] = k_quads[(k_offset() + origins[K] + key * k_stride >> 3) + chunk];
            next_values[i] = v_quads[(v_offset() + origins[V] + key * v_stride >> 3) + chunk];
        }
    }
}

void place() {
    [[unroll]] for (int i = 0; i < LOADS; i++) {
        int index = i * THREADS + THREAD;
        if (BLOCK * CHUNKS % THREADS != 0 && index >= BLOCK * CHUNKS) continue;
        staging[index / CHUNKS * LINE + index % CHUNKS] = next_keys[i];
        staging[VALUES + index / CHUNKS * LINE + index % CHUNKS] = next_values[i];
    }
}

void load_queries(int first_query) {
    [[unroll]] for (int i = 0; i < FRAGMENT_ROWS * CHUNKS; i += SUBGROUP_SIZE) {
        int line = (i + LANE) / CHUNKS, chunk = (i + LANE) % CHUNKS;
        int start = q_offset() + row_start(Q, min(first_query + line, rows - 1)) >> 3;
        uvec4 values = chunk < HEAD_DEPTH / 8 ? q_quads[start + chunk] : uvec4(0);
        if (line < FRAGMENT_ROWS) staging[(FIRST_LINE + line) * LINE + chunk] = values;
    }
    subgroupBarrier();
    [[unroll]] for (int d = 0; d < DEPTH / FRAGMENT_DEPTH; d++) {
        coopMatLoad(queries[d], staging, FIRST_LINE * LINE + d * FRAGMENT_DEPTH / 8, LINE, BY_ROWS);
    }
}

float masked_score(float score, int query, int key) {
    if (visible_type != ABSENT) {
        bool sees = visible_raw(row_start(VISIBLE, query) + key * column_strides[VISIBLE]).x != 0;
        score = sees ? score : hidden;
    }
    if (mask_type == ABSENT) return score;
    return score + mask_load(row_start(MASK, query) + key * column_strides[MASK]);
}

// `corner` is this invocation's first query and key. Without a mask, scores count in doublings.
void score(ivec2 corner, bool past_the_keys) {
    [[unroll]] for (int j = 0; j < SCORES; j++) {
        SUMS products = SUMS(0.0);
        [[unroll]] for (int d = 0; d < DEPTH / FRAGMENT_DEPTH; d++) {
            RIGHT right;
            int start = j * FRAGMENT_COLUMNS * LINE + d * FRAGMENT_DEPTH / 8;
            coopMatLoad(right, staging, start, LINE, BY_COLUMNS);
            products = coopMatMulAdd(queries[d], right, products);
        }
        [[unroll]] for (int e = 0; e < ELEMENTS; e++) {
            int query = min(corner.x + element_row(e), rows - 1);
            int key = min(corner.y + j * FRAGMENT_COLUMNS + element_column(e), keys - 1);
            scores[j][e] = UNMASKED ? products[e] * (scale * LOG2_E)
                : masked_score(products[e] * scale, query, key);
        }
    }
    if (past_the_keys) [[unroll]] for (int j = 0; j < SCORES; j++) {
        [[unroll]] for (int e = 0; e < ELEMENTS; e++) {
            int offset = j * FRAGMENT_COLUMNS + element_column(e);
            if (offset >= keys - corner.y) scores[j][e] = -INFINITY;
        }
    }
}

float weight_of(float score, float shift) {
    precise float lowered = score - shift;  // first, since a mask may be the lowest float there is
    return exp2(UNMASKED ? lowered : lowered * LOG2_E);
}

// With ZEROES_NAN only a row's total may become NaN, so that a factor of 0 can clear its results.
float usable(float weight) {
    uint at_most_one = min(floatBitsToUint(weight), floatBitsToUint(1.0));
    return ZEROES_NAN ? uintBitsToFloat(at_most_one) : weight;
}

// Turns the scores into weights, and rescales what was summed under a lower maximum.
void weigh() {
    float shifts[16] = highest, factors[16];
    [[unroll]] for (int i = 0; i < SCORES * ELEMENTS; i++) {
        int row = element_row(i % ELEMENTS);
        shifts[row] = max(shifts[row], scores[i / ELEMENTS][i % ELEMENTS]);
    }
    [[unroll]] for (int row = 0; row < FRAGMENT_ROWS; row++) if (holds_row(row)) {
        float raised = row_maximum(shifts[row]);
        shifts[row] = is_infinite(vec4(raised)).x ? 0.0 : raised;
        factors[row] = usable(weight_of(highest[row], shifts[row]));
        totals[row] *= factors[row];
        highest[row] = raised;
    }
    [[unroll]] for (int e = 0; e < ELEMENTS; e++) {
        int row = element_row(e);
        [[unroll]] for (int j = 0; j < SCORES; j++) {
            float weight = weight_of(scores[j][e], shifts[row]);
            totals[row] += weight;
            scores[j][e] = usable(weight);
        }
        [[unroll]] for (int j = 0; j < RESULTS; j++) results[j][e] *= factors[row];
    }
}

void add_weighted_values() {
    int mine = WEIGHTS + FIRST_LINE * WEIGHT_LINE;
    if (!SUMS_LIE_AS_LEFT) {
        [[unroll]] for (int j = 0; j < SCORES; j++) {
            int start = mine + j * FRAGMENT_COLUMNS / 8;
            coopMatStore(HALVES(scores[j]), staging, start, WEIGHT_LINE, BY_ROWS);
        }
        subgroupBarrier();
    }
    [[unroll]] for (int d = 0; d < BLOCK / FRAGMENT_DEPTH; d++) {
        LEFT weights;
        if (SUMS_LIE_AS_LEFT) {
            [[unroll]] for (int e = 0; e < ELEMENTS; e++) weights[e] = float16_t(scores[d][e]);
        } else {
            coopMatLoad(weights, staging, mine + d * FRAGMENT_DEPTH / 8, WEIGHT_LINE, BY_ROWS);
        }
        [[unroll]] for (int j = 0; j < RESULTS; j++) {
            RIGHT right;
            int start = VALUES + d * FRAGMENT_DEPTH * LINE + j * FRAGMENT_COLUMNS / 8;
            coopMatLoad(right, staging, start, LINE, BY_ROWS);
            results[j] = coopMatMulAdd(weights, right, results[j]);
        }
    }
}

void store_results(int first_query) {
    [[unroll]] for (int row = 0; row < FRAGMENT_ROWS; row++) if (holds_row(row)) {
        float total = row_sum(totals[row]);
        totals[row] = magnitude_bits(vec4(total)).x == 0 ? when_masked : 1.0 / total;
        if (ZEROES_NAN && !is_finite(vec4(totals[row])).x) totals[row] = 0.0;
    }
    barrier();
    [[unroll]] for (int j = 0; j < RESULTS; j++) {
        [[unroll]] for (int e = 0; e < ELEMENTS; e++) results[j][e] *= totals[element_row(e)];
        int start = FIRST_LINE * LINE + j * FRAGMENT_COLUMNS / 8;
        coopMatStore(HALVES(results[j]), staging, start, LINE, BY_ROWS);
    }
    subgroupBarrier();
    [[unroll]] for (int i = 0; i < FRAGMENT_ROWS * DEPTH / 4; i += SUBGROUP_SIZE) {
        int line = (i + LANE) / (DEPTH / 4), quad = (i + LANE) % (DEPTH / 4);
        uvec4 chunk = staging[(FIRST_LINE + line) * LINE + quad / 2];
        vec4 values = unpack_halves(quad % 2 == 0 ? chunk.xy : chunk.zw);
        write_result(first_query + line, 4 * quad, values);
    }
}

void main() {
    int rest = GROUP_INDEX;
    int first_query = take_coordinate(rest, ceil_div(rows, QUERIES)) * QUERIES + FIRST_LINE;
    enter_batch(rest);
    fetch(0);
    load_queries(first_query);
    [[unroll]] for (int j = 0; j < RESULTS; j++) results[j] = SUMS(0.0);
    [[unroll]] for (int row = 0; row < FRAGMENT_ROWS; row++) {
        highest[row] = -INFINITY;
        totals[row] = 0.0;
    }
    [[dont_unroll]] for (int first_key = 0; first_key < keys; first_key += BLOCK) {
        barrier();
        place();
        barrier();
        fetch(first_key + BLOCK);
        score(my_corner() + ivec2(first_query, first_key), first_key + BLOCK > keys);
        weigh();
        add_weighted_values();
    }
    store_results(first_query);
}

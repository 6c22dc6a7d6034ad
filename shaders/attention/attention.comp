// The attention of scoring.glsl in float16 on matrix units, with the scores only in registers.
//
// q, k and v have rows of HEAD_DEPTH aligned elements. A subgroup owns FRAGMENT_ROWS queries. The
// workgroup steps through the keys in blocks; each row keeps its running maximum and sum, and its
// partial result is rescaled whenever the maximum rises (the "flash attention" of Dao et al.).
#version 450
#extension GL_GOOGLE_include_directive : require

#include "fragment_layout.glsl"
#include "scoring.glsl"

layout(local_size_x_id = 20) in;
layout(constant_id = 20) const int THREADS = 128;
layout(constant_id = 21) const int HEAD_DEPTH = 64;
layout(constant_id = 22) const int BLOCK = 64;
layout(constant_id = 23) const int SHARED_CHUNKS = 1;

const int QUERIES = THREADS / SUBGROUP_SIZE * FRAGMENT_ROWS;
const int DEPTH = (HEAD_DEPTH + 15) / 16 * 16, CHUNKS = DEPTH / 8, LINE = CHUNKS + 1;
const int LOADS = (BLOCK * CHUNKS + THREADS - 1) / THREADS;
const int SCORES = BLOCK / FRAGMENT_COLUMNS, RESULTS = DEPTH / FRAGMENT_COLUMNS;  // fragments

// First a line for each query. Then a block of keys, one of values and, on some devices, a line of
// weights for each query. Last, a line for each result.
shared uvec4 staging[SHARED_CHUNKS];
const int VALUES = BLOCK * LINE, WEIGHTS = 2 * VALUES, WEIGHT_LINE = BLOCK / 8 + 1;
#define FIRST_LINE (SUBGROUP * FRAGMENT_ROWS)

uvec4 next_keys[LOADS], next_values[LOADS];
LEFT queries[DEPTH / FRAGMENT_DEPTH];
SUMS scores[SCORES], results[RESULTS];
float highest[16], totals[16];  // by row offset; a total is one invocation's
ivec2 my_spans[16];
ivec2 reach, common_keys;  // the keys of any of the workgroup's queries, and those of all
shared int extremes[4];

void fetch(int first_key) {
    [[unroll]] for (int i = 0; i < LOADS; i++) {
        int index = i * THREADS + THREAD, key = first_key + index / CHUNKS, chunk = index % CHUNKS;
        next_keys[i] = next_values[i] = uvec4(0);
        if (key < reach.y && chunk < HEAD_DEPTH / 8) {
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

void find_spans(int first_query) {
    [[unroll]] for (int row = 0; row < FRAGMENT_ROWS; row++) {
        if (holds_row(row)) my_spans[row] = span_of(first_query + my_corner().x + row);
    }
    reach = common_keys = ivec2(0, keys);
    if (spans_type == ABSENT) return;
    if (THREAD < 4) extremes[THREAD] = THREAD % 2 == 0 ? keys : 0;
    barrier();
    if (LANE < FRAGMENT_ROWS) {
        ivec2 span = span_of(first_query + LANE);
        atomicMin(extremes[0], span.x);
        atomicMax(extremes[1], span.y);
        atomicMin(extremes[2], span.y);
        atomicMax(extremes[3], span.x);
    }
    barrier();
    reach = ivec2(extremes[0], extremes[1]);
    common_keys = ivec2(extremes[3], extremes[2]);
}

// `corner` is this invocation's first query and key.
void score(ivec2 corner, bool at_an_edge) {
    [[unroll]] for (int j = 0; j < SCORES; j++) {
        SUMS products = SUMS(0.0);
        [[unroll]] for (int d = 0; d < DEPTH / FRAGMENT_DEPTH; d++) {
            RIGHT right;
            int start = j * FRAGMENT_COLUMNS * LINE + d * FRAGMENT_DEPTH / 8;
            coopMatLoad(right, staging, start, LINE, BY_COLUMNS);
            products = coopMatMulAdd(queries[d], right, products);
        }
        [[unroll]] for (int e = 0; e < ELEMENTS; e++) {
            int key = corner.y + j * FRAGMENT_COLUMNS + element_column(e);
            scores[j][e] = score_of(products[e], corner.x + element_row(e), key);
        }
    }
    if (at_an_edge) [[unroll]] for (int j = 0; j < SCORES; j++) {
        [[unroll]] for (int e = 0; e < ELEMENTS; e++) {
            int offset = j * FRAGMENT_COLUMNS + element_column(e);
            ivec2 span = my_spans[element_row(e)] - corner.y;
            scores[j][e] = offset < span.x || offset >= span.y ? -INFINITY : scores[j][e];
        }
    }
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
        shifts[row] = shift_for(raised);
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
        totals[row] = final_factor(row_sum(totals[row]));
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
    // Later queries tend to have more keys, so they start first.
    int rest = GROUP_INDEX, tiles = ceil_div(rows, QUERIES);
    int first_query = (tiles - 1 - take_coordinate(rest, tiles)) * QUERIES + FIRST_LINE;
    enter_batch(rest);
    find_spans(first_query);
    fetch(reach.x);
    load_queries(first_query);
    [[unroll]] for (int j = 0; j < RESULTS; j++) results[j] = SUMS(0.0);
    [[unroll]] for (int row = 0; row < FRAGMENT_ROWS; row++) {
        highest[row] = -INFINITY;
        totals[row] = 0.0;
    }
    [[dont_unroll]] for (int first_key = reach.x; first_key < reach.y; first_key += BLOCK) {
        barrier();
        place();
        barrier();
        fetch(first_key + BLOCK);
        bool at_an_edge = first_key < common_keys.x || first_key + BLOCK > common_keys.y;
        score(my_corner() + ivec2(first_query, first_key), at_an_edge);
        weigh();
        add_weighted_values();
    }
    store_results(first_query);
}

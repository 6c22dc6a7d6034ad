// The attention of scoring.glsl in float16 on matrix units, with the scores only in registers.
//
// q, k and v have rows of HEAD_DEPTH aligned elements. A subgroup owns FRAGMENT_ROWS queries. The
// workgroup steps through the keys in blocks; each row keeps its running maximum and sum, and its
// partial result is rescaled whenever the maximum rises (the "flash attention" of Dao et al.).
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_KHR_shader_subgroup_arithmetic : require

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
float highest[HELD_ROWS], totals[HELD_ROWS];  // A total is one invocation's
ivec2 my_spans[HELD_ROWS];
ivec2 reach, common_keys;  // the keys of any of the workgroup's queries, and those of all

void fetch(int first_key) {
    [[unroll]] for (int i = 0; i < LOADS; i++) {
        int index = i * THREADS + THREAD, key = first_key + index / CHUNKS, chunk = index % CHUNKS;
        next_keys[i] = next_values[i] = uvec4(0);
        if (key < reach.y && chunk < HEAD_DEPTH / 8) {
            next_keys[i] = k_quads[(origins[K] + key * k_stride >> 3) + chunk];
            next_values[i] = v_quads[(origins[V] + key * v_stride >> 3) + chunk];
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

// Each subgroup looks at all the workgroup's queries, so that none waits for another.
void find_spans(int first_query) {
    reach = ivec2(keys, 0);
    common_keys = ivec2(0, keys);
    [[unroll]] for (int i = 0; i < QUERIES; i += SUBGROUP_SIZE) {
        ivec2 span = span_of(first_query - FIRST_LINE + (i + LANE) % QUERIES);
        reach = ivec2(min(reach.x, span.x), max(reach.y, span.y));
        common_keys = ivec2(max(common_keys.x, span.x), min(common_keys.y, span.y));
    }
    reach = ivec2(subgroupMin(reach.x), subgroupMax(reach.y));
    common_keys = ivec2(subgroupMax(common_keys.x), subgroupMin(common_keys.y));
    int my_query = first_query + my_corner().x;
    [[unroll]] for (int row = 0; row < HELD_ROWS; row++) my_spans[row] = span_of(my_query + row_offset(row));
}

// Runs `body` for each of this invocation's scores. Short bodies keep NVIDIA's compiler unrolling.
#define FOR_EACH_SCORE(body)                                                                    \
    [[unroll]] for (int j = 0; j < SCORES; j++) [[unroll]] for (int e = 0; e < ELEMENTS; e++) { \
        int row = element_row(e), column = j * FRAGMENT_COLUMNS + element_column(e);            \
        body;                                                                                   \
    }

// `corner` is this invocation's first query and key.
void score(ivec2 corner, bool at_an_edge) {
    [[unroll]] for (int j = 0; j < SCORES; j++) {
        scores[j] = SUMS(0.0);
        [[unroll]] for (int d = 0; d < DEPTH / FRAGMENT_DEPTH; d++) {
            RIGHT right;
            int start = j * FRAGMENT_COLUMNS * LINE + d * FRAGMENT_DEPTH / 8;
            coopMatLoad(right, staging, start, LINE, BY_COLUMNS);
            scores[j] = coopMatMulAdd(queries[d], right, scores[j]);
        }
    }
    FOR_EACH_SCORE(scores[j][e] *= SCORE_SCALE)
    if (visible_type != ABSENT) {
        FOR_EACH_SCORE(scores[j][e] = is_visible(corner.x + row_offset(row), corner.y + column) ? scores[j][e] : hidden)
    }
    if (mask_type != ABSENT) FOR_EACH_SCORE(scores[j][e] += mask_at(corner.x + row_offset(row), corner.y + column))
    if (!at_an_edge) return;
    if (spans_type == ABSENT) {
        FOR_EACH_SCORE(if (column >= keys - corner.y) scores[j][e] = -INFINITY)
    } else {
        FOR_EACH_SCORE(if (column >= my_spans[row].y - corner.y) scores[j][e] = -INFINITY)
        FOR_EACH_SCORE(if (column < my_spans[row].x - corner.y) scores[j][e] = -INFINITY)
    }
}

// Turns the scores into weights, and rescales what was summed under a lower maximum.
void weigh() {
    float shifts[HELD_ROWS], factors[HELD_ROWS];
    [[unroll]] for (int row = 0; row < HELD_ROWS; row++) shifts[row] = highest[row];
    [[unroll]] for (int i = 0; i < SCORES * ELEMENTS; i++) {
        int row = element_row(i % ELEMENTS);
        shifts[row] = max(shifts[row], scores[i / ELEMENTS][i % ELEMENTS]);
    }
    [[unroll]] for (int row = 0; row < HELD_ROWS; row++) {
        float raised = row_maximum(shifts[row]);
        shifts[row] = shift_for(raised);
        factors[row] = usable(weight_of(highest[row], shifts[row]));
        totals[row] *= factors[row];
        highest[row] = raised;
    }
    [[unroll]] for (int e = 0; e < ELEMENTS; e++) {
        int row = element_row(e);
        [[unroll]] for (int j = 0; j < SCORES; j++) {
            scores[j][e] = weight_of(scores[j][e], shifts[row]);
            totals[row] += scores[j][e];
        }
        [[unroll]] for (int j = 0; j < RESULTS; j++) results[j][e] *= factors[row];
    }
    if (ZEROES_NAN) FOR_EACH_SCORE(scores[j][e] = usable(scores[j][e]))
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
    [[unroll]] for (int row = 0; row < HELD_ROWS; row++) {
        totals[row] = final_factor(row_sum(totals[row]));
    }
    barrier();
    [[unroll]] for (int j = 0; j < RESULTS; j++) {
        [[unroll]] for (int e = 0; e < ELEMENTS; e++) results[j][e] *= totals[element_row(e)];
        int start = FIRST_LINE * LINE + j * FRAGMENT_COLUMNS / 8;
        coopMatStore(HALVES(results[j]), staging, start, LINE, BY_ROWS);
    }
    subgroupBarrier();
    // Averages of float16 values stay in their range, so they need not pass through `write_result`.
    [[unroll]] for (int i = 0; i < FRAGMENT_ROWS * CHUNKS; i += SUBGROUP_SIZE) {
        int line = (i + LANE) / CHUNKS, chunk = (i + LANE) % CHUNKS;
        if (line >= FRAGMENT_ROWS || first_query + line >= rows || chunk >= HEAD_DEPTH / 8) continue;
        uvec4 halves = staging[(FIRST_LINE + line) * LINE + chunk];
        // A negative zero becomes +0, as in `write_weighted`.
        halves ^= uvec4(equal(halves & 0xffffu, uvec4(0x8000u))) << 15;
        halves ^= uvec4(equal(halves >> 16, uvec4(0x8000u))) << 31;
        int first = y_offset() + row_start(0, first_query + line) + 8 * chunk;
        if (y_type == F16) y_quads[first >> 3] = halves;
        else {
            y_store_raw4(first - y_offset(), raw_of(y_type, quad_of(unpack_halves(halves.xy))));
            y_store_raw4(first - y_offset() + 4, raw_of(y_type, quad_of(unpack_halves(halves.zw))));
        }
    }
}

void main() {
    // Later queries tend to have more keys, so they start first.
    int rest = GROUP_INDEX, tiles = ceil_div(rows, QUERIES);
    int first_query = (tiles - 1 - take_coordinate(rest, tiles)) * QUERIES + FIRST_LINE;
    enter_batch(rest);
    origins[K] += k_offset();
    origins[V] += v_offset();
    reach = common_keys = ivec2(0, keys);
    if (spans_type != ABSENT) find_spans(first_query);
    fetch(reach.x);
    load_queries(first_query);
    [[unroll]] for (int j = 0; j < RESULTS; j++) results[j] = SUMS(0.0);
    [[unroll]] for (int row = 0; row < HELD_ROWS; row++) {
        highest[row] = -INFINITY;
        totals[row] = 0.0;
    }
    [[dont_unroll]] for (int first_key = reach.x; first_key < reach.y; first_key += BLOCK) {
        barrier();
        place();
        barrier();
        fetch(first_key + BLOCK);
        bool at_an_edge = first_key + BLOCK > common_keys.y;
        if (spans_type != ABSENT && first_key < common_keys.x) at_an_edge = true;
        score(my_corner() + ivec2(first_query, first_key), at_an_edge);
        weigh();
        add_weighted_values();
    }
    store_results(first_query);
}

// The attention of scoring.glsl in float16 on matrix units, with the scores only in registers.
//
// q, k and v have rows of HEAD_DEPTH aligned elements. A subgroup owns STACKED fragments of queries.
// The workgroup steps through the keys in blocks; each row keeps its running maximum and sum, and
// its partial result is rescaled when the maximum rises (the "flash attention" of Dao et al.).
//
// With `extents` from mask_extents.comp, a mask is not read where it changes nothing. With `peaks`
// from operand_peaks.comp too, keys are skipped if their weights are certain to be zero.
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_KHR_shader_subgroup_arithmetic : require

#include "fragment_layout.glsl"
#include "scoring.glsl"

const int EXTENTS = 4;
INPUT(extents, 4)
INPUT(peaks, 8)

layout(local_size_x_id = 20) in;
layout(constant_id = 20) const int THREADS = 128;
layout(constant_id = 21) const int HEAD_DEPTH = 64;
layout(constant_id = 22) const int BLOCK = 64;
layout(constant_id = 23) const int SHARED_CHUNKS = 1;
layout(constant_id = 25) const int STACKED = 1;
layout(constant_id = 28) const int PEAK_ROWS = 1;

const int PART = STACKED * FRAGMENT_ROWS, QUERIES = THREADS / SUBGROUP_SIZE * PART;
const int DEPTH = (HEAD_DEPTH + 15) / 16 * 16, CHUNKS = DEPTH / 8, LINE = CHUNKS + 1;
const int LOADS = (BLOCK * CHUNKS + THREADS - 1) / THREADS;
// In fragments, across one fragment of queries.
const int DEEP = DEPTH / FRAGMENT_DEPTH, SCORES = BLOCK / FRAGMENT_COLUMNS;
const int RESULTS = DEPTH / FRAGMENT_COLUMNS;

// First a line for each query. Then a block of keys, one of values and, on some devices, a line of
// weights for each query. Last, a line for each result.
shared uvec4 staging[SHARED_CHUNKS];
const int VALUES = BLOCK * LINE, WEIGHTS = 2 * VALUES, WEIGHT_LINE = BLOCK / 8 + 1;
#define FIRST_LINE (SUBGROUP * PART)

uvec4 next_keys[LOADS], next_values[LOADS];
LEFT queries[STACKED * DEEP];
SUMS scores[STACKED * SCORES], results[STACKED * RESULTS];
float highest[STACKED * HELD_ROWS], totals[STACKED * HELD_ROWS];  // A total is one invocation's
ivec2 my_spans[STACKED * HELD_ROWS];
// The keys of any of the workgroup's queries, those of all of the subgroup's, and those for which
// the masks change none of the subgroup's scores.
ivec2 reach, common_keys, unmasked_keys;
bool mask_is_aligned;

// Not a loop, which NVIDIA's compiler would leave rolled around a long body.
#define FOR_EACH_STACKED(body) { { const int s = 0; body; } if (STACKED > 1) { const int s = STACKED - 1; body; } }
#define HELD(row) (s * HELD_ROWS + (row))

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
    [[unroll]] for (int i = 0; i < PART * CHUNKS; i += SUBGROUP_SIZE) {
        int line = (i + LANE) / CHUNKS, chunk = (i + LANE) % CHUNKS;
        int start = q_offset() + row_start(Q, min(first_query + line, rows - 1)) >> 3;
        uvec4 values = chunk < HEAD_DEPTH / 8 ? q_quads[start + chunk] : uvec4(0);
        if (line < PART) staging[(FIRST_LINE + line) * LINE + chunk] = values;
    }
    subgroupBarrier();
    [[unroll]] for (int i = 0; i < STACKED * DEEP; i++) {
        int start = (FIRST_LINE + i / DEEP * FRAGMENT_ROWS) * LINE + i % DEEP * FRAGMENT_DEPTH / 8;
        coopMatLoad(queries[i], staging, start, LINE, BY_ROWS);
    }
}

ivec2 either_of(ivec2 a, ivec2 b) { return ivec2(min(a.x, b.x), max(a.y, b.y)); }
ivec2 both_of(ivec2 a, ivec2 b) { return ivec2(max(a.x, b.x), min(a.y, b.y)); }
ivec2 any_lanes(ivec2 range) { return ivec2(subgroupMin(range.x), subgroupMax(range.y)); }
ivec2 all_lanes(ivec2 range) { return ivec2(subgroupMax(range.x), subgroupMin(range.y)); }

// Each subgroup looks at all the workgroup's queries, so that none waits for another.
#define FOR_EACH_QUERY(body)                                                                    \
    [[unroll]] for (int i = 0; i < QUERIES; i += SUBGROUP_SIZE) {                               \
        int line = (i + LANE) % QUERIES, query = first_query - FIRST_LINE + line;               \
        bool is_mine = uint(line - FIRST_LINE) < uint(PART);                                    \
        body;                                                                                   \
    }

void find_spans(int first_query) {
    reach = ivec2(keys, 0);
    FOR_EACH_QUERY(reach = either_of(reach, span_of(query));
                   if (is_mine) common_keys = both_of(common_keys, span_of(query)))
    reach = any_lanes(reach);
    common_keys = all_lanes(common_keys);
    int my_query = first_query + my_corner().x;
    FOR_EACH_STACKED([[unroll]] for (int row = 0; row < HELD_ROWS; row++) {
        my_spans[HELD(row)] = span_of(my_query + s * FRAGMENT_ROWS + row_offset(row));
    })
}

// How far a mask must lower a score of this batch, for its weight to be zero whatever the product.
float certain_gap(int batch) {
    int count = ceil_div(max(rows, keys), PEAK_ROWS);
    uvec3 peak = uvec3(0);
    for (int i = LANE; i < count; i += SUBGROUP_SIZE) {
        peak = max(peak, peaks_raw4(4 * (batch * count + i)).low.xyz);
    }
    peak = subgroupMax(peak);
    if (any(greaterThanEqual(peak, uvec3(0x7c00)))) return NAN;  // A weight of 0 does not hide these.
    return 2.1 * HEAD_DEPTH * abs(scale) * unpackHalf2x16(peak.x).x * unpackHalf2x16(peak.y).x + 128.0;
}

int extent(int query, int which) {
    return int(extents_raw(row_start(EXTENTS, min(query, rows - 1)) + which).x);
}

void find_extents(int first_query, int batch) {
    ivec2 shown = ivec2(keys, 0);
    float gap = INFINITY;
    unmasked_keys = ivec2(0, keys);
    FOR_EACH_QUERY(
        shown = either_of(shown, ivec2(extent(query, 0), extent(query, 1)));
        if (is_mine) unmasked_keys = both_of(unmasked_keys, ivec2(extent(query, 2), extent(query, 3)));
        gap = min(gap, intBitsToFloat(extent(query, 4))))
    unmasked_keys = all_lanes(unmasked_keys);
    if (peaks_type == ABSENT) return;
    shown = any_lanes(shown);
    gap = subgroupMin(gap);
    float needed = certain_gap(batch);
    if (is_finite(vec4(needed)).x && gap > needed) reach = ivec2(shown.x & -BLOCK, shown.y);
}

// Runs `body` for each of this invocation's scores. Short bodies keep NVIDIA's compiler unrolling.
#define FOR_EACH_SCORE(body)                                                                    \
    [[unroll]] for (int j = 0; j < SCORES; j++) [[unroll]] for (int e = 0; e < ELEMENTS; e++) { \
        int row = element_row(e), column = j * FRAGMENT_COLUMNS + element_column(e);            \
        body;                                                                                   \
    }
#define SCORE scores[s * SCORES + j][e]

void score() {
    [[unroll]] for (int j = 0; j < SCORES; j++) {
        FOR_EACH_STACKED(scores[s * SCORES + j] = SUMS(0.0))
        [[unroll]] for (int d = 0; d < DEEP; d++) {
            RIGHT right;
            int start = j * FRAGMENT_COLUMNS * LINE + d * FRAGMENT_DEPTH / 8;
            coopMatLoad(right, staging, start, LINE, BY_COLUMNS);
            FOR_EACH_STACKED(
                scores[s * SCORES + j] = coopMatMulAdd(queries[s * DEEP + d], right, scores[s * SCORES + j]))
        }
    }
    FOR_EACH_STACKED(FOR_EACH_SCORE(SCORE *= SCORE_SCALE))
}

// Whether each invocation's elements are neighbours in pairs, from even columns.
bool holds_pairs() {
    bool paired = (LANE_BIT_COLUMNS & 0x11111111u) == 0 && ELEMENTS % 2 == 0;
    [[unroll]] for (int e = 0; e + 1 < ELEMENTS; e += 2) {
        paired = paired && element_row(e + 1) == element_row(e) && element_column(e) % 2 == 0
            && element_column(e + 1) == element_column(e) + 1;
    }
    return paired;
}

// `corner` is this invocation's first query and key.
void apply_masks(int s, ivec2 corner, bool is_whole_block) {
    if (visible_type != ABSENT) {
        FOR_EACH_SCORE(SCORE = is_visible(corner.x + row_offset(row), corner.y + column) ? SCORE : hidden)
    }
    if (mask_type == F32 && holds_pairs() && mask_is_aligned && is_whole_block) {
        int starts[HELD_ROWS];
        [[unroll]] for (int row = 0; row < HELD_ROWS; row++) {
            starts[row] = mask_offset() + row_start(MASK, min(corner.x + row_offset(row), rows - 1)) + corner.y >> 1;
        }
        [[unroll]] for (int j = 0; j < SCORES; j++) [[unroll]] for (int e = 0; e + 1 < ELEMENTS; e += 2) {
            int column = j * FRAGMENT_COLUMNS + element_column(e);
            vec2 pair = uintBitsToFloat(mask_pairs[starts[element_row(e)] + column / 2]);
            SCORE += pair.x;
            scores[s * SCORES + j][e + 1] += pair.y;
        }
    } else if (mask_type != ABSENT) {
        FOR_EACH_SCORE(SCORE += mask_at(corner.x + row_offset(row), corner.y + column))
    }
}

void hide_outside_spans(int s, int my_key) {
    if (spans_type == ABSENT) {
        FOR_EACH_SCORE(if (column >= keys - my_key) SCORE = -INFINITY)
    } else {
        FOR_EACH_SCORE(if (column >= my_spans[HELD(row)].y - my_key) SCORE = -INFINITY)
        FOR_EACH_SCORE(if (column < my_spans[HELD(row)].x - my_key) SCORE = -INFINITY)
    }
}

// Turns the scores into weights, and rescales what was summed under a lower maximum.
void weigh(int s) {
    float shifts[HELD_ROWS], factors[HELD_ROWS];
    [[unroll]] for (int row = 0; row < HELD_ROWS; row++) shifts[row] = highest[HELD(row)];
    FOR_EACH_SCORE(shifts[row] = max(shifts[row], SCORE))
    [[unroll]] for (int row = 0; row < HELD_ROWS; row++) {
        float raised = row_maximum(shifts[row]);
        shifts[row] = shift_for(raised);
        factors[row] = usable(weight_of(highest[HELD(row)], shifts[row]));
        totals[HELD(row)] *= factors[row];
        highest[HELD(row)] = raised;
    }
    FOR_EACH_SCORE(SCORE = weight_of(SCORE, shifts[row]); totals[HELD(row)] += SCORE)
    [[unroll]] for (int j = 0; j < RESULTS; j++) [[unroll]] for (int e = 0; e < ELEMENTS; e++) {
        results[s * RESULTS + j][e] *= factors[element_row(e)];
    }
    if (ZEROES_NAN) FOR_EACH_SCORE(SCORE = usable(SCORE))
}

LEFT weights_at(int s, int d) {
    LEFT weights;
    if (SUMS_LIE_AS_LEFT) {
        [[unroll]] for (int e = 0; e < ELEMENTS; e++) weights[e] = float16_t(scores[s * SCORES + d][e]);
    } else {
        int start = WEIGHTS + (FIRST_LINE + s * FRAGMENT_ROWS) * WEIGHT_LINE + d * FRAGMENT_DEPTH / 8;
        coopMatLoad(weights, staging, start, WEIGHT_LINE, BY_ROWS);
    }
    return weights;
}

void add_weighted_values() {
    if (!SUMS_LIE_AS_LEFT) {
        subgroupBarrier();
        [[unroll]] for (int i = 0; i < STACKED * SCORES; i++) {
            int line = FIRST_LINE + i / SCORES * FRAGMENT_ROWS;
            int start = WEIGHTS + line * WEIGHT_LINE + i % SCORES * FRAGMENT_COLUMNS / 8;
            coopMatStore(HALVES(scores[i]), staging, start, WEIGHT_LINE, BY_ROWS);
        }
        subgroupBarrier();
    }
    [[unroll]] for (int d = 0; d < BLOCK / FRAGMENT_DEPTH; d++) {
        LEFT weights[STACKED];
        FOR_EACH_STACKED(weights[s] = weights_at(s, d))
        [[unroll]] for (int j = 0; j < RESULTS; j++) {
            RIGHT right;
            int start = VALUES + d * FRAGMENT_DEPTH * LINE + j * FRAGMENT_COLUMNS / 8;
            coopMatLoad(right, staging, start, LINE, BY_ROWS);
            FOR_EACH_STACKED(
                results[s * RESULTS + j] = coopMatMulAdd(weights[s], right, results[s * RESULTS + j]))
        }
    }
}

void stage_results(int s) {
    float factors[HELD_ROWS];
    [[unroll]] for (int row = 0; row < HELD_ROWS; row++) factors[row] = final_factor(row_sum(totals[HELD(row)]));
    [[unroll]] for (int j = 0; j < RESULTS; j++) {
        [[unroll]] for (int e = 0; e < ELEMENTS; e++) results[s * RESULTS + j][e] *= factors[element_row(e)];
        int start = (FIRST_LINE + s * FRAGMENT_ROWS) * LINE + j * FRAGMENT_COLUMNS / 8;
        coopMatStore(HALVES(results[s * RESULTS + j]), staging, start, LINE, BY_ROWS);
    }
}

void store_results(int first_query) {
    barrier();
    FOR_EACH_STACKED(stage_results(s))
    subgroupBarrier();
    // Averages of float16 values stay in their range, so they need not pass through `write_result`.
    [[unroll]] for (int i = 0; i < PART * CHUNKS; i += SUBGROUP_SIZE) {
        int line = (i + LANE) / CHUNKS, chunk = (i + LANE) % CHUNKS;
        if (line >= PART || first_query + line >= rows || chunk >= HEAD_DEPTH / 8) continue;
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

bool covers(ivec2 range, int first_key) { return range.x <= first_key && first_key + BLOCK <= range.y; }

void main() {
    bool skips_keys = spans_type != ABSENT || peaks_type != ABSENT;
    int batch, first_query = enter_queries(QUERIES, skips_keys, batch) + FIRST_LINE;
    origins[K] += k_offset();
    origins[V] += v_offset();
    reach = common_keys = ivec2(0, keys);
    unmasked_keys = ivec2(0);
    if (spans_type != ABSENT) find_spans(first_query);
    if (extents_type != ABSENT) find_extents(first_query, batch);
    mask_is_aligned = column_strides[MASK] == 1
        && ((mask_offset() + origins[MASK] | row_strides[MASK] | reach.x) & 1) == 0;
    fetch(reach.x);
    load_queries(first_query);
    [[unroll]] for (int i = 0; i < STACKED * RESULTS; i++) results[i] = SUMS(0.0);
    [[unroll]] for (int i = 0; i < STACKED * HELD_ROWS; i++) {
        highest[i] = -INFINITY;
        totals[i] = 0.0;
    }
    [[dont_unroll]] for (int first_key = reach.x; first_key < reach.y; first_key += BLOCK) {
        barrier();
        place();
        barrier();
        fetch(first_key + BLOCK);
        score();
        if (!UNMASKED && !covers(unmasked_keys, first_key)) {
            ivec2 corner = my_corner() + ivec2(first_query, first_key);
            FOR_EACH_STACKED(apply_masks(s, corner + ivec2(s * FRAGMENT_ROWS, 0), first_key + BLOCK <= keys))
        }
        // A loop of one turn or none: NVIDIA's compiler would make a branch a select for each score.
        [[dont_unroll]] for (int turn = int(covers(common_keys, first_key)); turn < 1; turn++) {
            FOR_EACH_STACKED(hide_outside_spans(s, first_key + my_corner().y))
        }
        FOR_EACH_STACKED(weigh(s))
        add_weighted_values();
    }
    store_results(first_query);
}

// What the attention shaders share: y = softmax(where(visible, scale q kᵀ, hidden) + mask) v.
//
// `visible`, `mask` and `spans` are optional. `spans` has two integers for each query: its first
// key, and the end of its keys. Those that lie outside all of a workgroup's spans are never read.
#define DEVICE_ROUNDING
#define EXTRA_PARAMS                                                                            \
    int batches, keys, k_stride, v_stride, splits; float scale, query_scale, hidden, when_masked;
#include "batched_matrices.glsl"

const int MASK = 1, VISIBLE = 2, SPANS = 3, Q = 5, K = 6, V = 7;
INPUT(mask, 1)
INPUT(visible, 2)
INPUT(spans, 3)
INPUT(q, 5)
INPUT(k, 6)
INPUT(v, 7)

layout(constant_id = 24) const bool ZEROES_NAN = false;  // whether weights that are NaN become 0
layout(constant_id = 27) const bool UNMASKED = true;  // without `mask` and `visible`
const float LOG2_E = 1.442695041;

ivec2 span_of(int query) {
    if (spans_type == ABSENT) return ivec2(0, keys);
    int first = spans_offset() + row_start(SPANS, min(query, rows - 1));
    return clamp(ivec2(spans[first], spans[first + column_strides[SPANS]]), 0, keys);
}

// The first of a workgroup's `count` queries, and its batch. Later queries tend to have more keys, so
// they start first. If that makes the work `uneven`, they do so across a band of batches, whose keys
// stay in the cache.
int enter_queries(int count, bool uneven, out int batch) {
    const int BAND = 32;
    batch = GROUP_INDEX;
    int tiles = ceil_div(rows, count), tile = take_coordinate(batch, uneven ? BAND * tiles : tiles);
    if (uneven) batch = batch * BAND + take_coordinate(tile, min(BAND, batches - batch * BAND));
    enter_batch(batch);
    return (tiles - 1 - tile) * count;
}

// Without a mask, scores count in doublings.
#define SCORE_SCALE (UNMASKED ? scale * LOG2_E : scale)

int mask_position(int slot, int query, int key) {
    return row_start(slot, min(query, rows - 1)) + min(key, keys - 1) * column_strides[slot];
}

bool is_visible(int query, int key) { return visible_raw(mask_position(VISIBLE, query, key)).x != 0; }
float mask_at(int query, int key) { return mask_load(mask_position(MASK, query, key)); }

// What scores are lowered by, given the highest of them.
float shift_for(float highest) { return is_infinite(vec4(highest)).x ? 0.0 : highest; }

float weight_of(float score, float shift) {
    precise float lowered = score - shift;  // first, since a mask may be the lowest float there is
    return exp2(UNMASKED ? lowered : lowered * LOG2_E);
}

// With ZEROES_NAN only a row's total may become NaN, so that a factor of 0 can clear its results.
float usable(float weight) {
    uint at_most_one = min(floatBitsToUint(weight), floatBitsToUint(1.0));
    return ZEROES_NAN ? uintBitsToFloat(at_most_one) : weight;
}

// What turns a row's weighted sum into its result.
float final_factor(float total) {
    float factor = MAGNITUDE_BITS(vec4(total)).x == 0 ? when_masked : 1.0 / total;
    return ZEROES_NAN && !is_finite(vec4(factor)).x ? 0.0 : factor;
}

// A sum of products with weights of 0 is +0, which a negative sum times a factor of 0 is not.
void write_weighted(int row, int column, vec4 results) {
    write_result(row, column, mix(results, vec4(0.0), equal(MAGNITUDE_BITS(results), uvec4(0))));
}

// y = softmax(scale q kᵀ + mask) v in float16 on matrix units, without storing the scores.
//
// q, k and v have rows of HEAD_DEPTH aligned elements. A subgroup owns FRAGMENT_ROWS queries. The
// workgroup steps through the keys in blocks; each row keeps its running maximum and sum, and its
// partial result is rescaled whenever the maximum rises (the "flash attention" of Dao et al.).
#version 450
#extension GL_GOOGLE_include_directive : require

#include "fragments.glsl"
#define DEVICE_ROUNDING
#define EXTRA_PARAMS int keys, k_stride, v_stride; float scale, when_masked;
#include "frame.glsl"

const int MASK = 1, Q = 5, K = 6, V = 7;
INPUT(mask, 1)
INPUT(q, 5)
INPUT(k, 6)
INPUT(v, 7)

layout(local_size_x_id = 20) in;
layout(constant_id = 20) const int THREADS = 128;
layout(constant_id = 21) const int HEAD_DEPTH = 64;
layout(constant_id = 22) const int BLOCK = 64;
layout(constant_id = 23) const int SCRATCH_LINE = 17;
// lavapipe needs all subgroups to pass the same subgroup barriers.
layout(constant_id = 24) const bool SKIP_IDLE_SUBGROUPS = true;

const int QUERIES = THREADS / SUBGROUP_SIZE * FRAGMENT_ROWS;
const int DEPTH = (HEAD_DEPTH + 15) / 16 * 16, CHUNKS = DEPTH / 8, LINE = CHUNKS + 1;
const int LOADS = (BLOCK * CHUNKS + THREADS - 1) / THREADS;
const int SHARERS = SUBGROUP_SIZE / FRAGMENT_ROWS;  // invocations for each query
const int MY_QUADS = BLOCK / 4 / SHARERS;
const float LOG2_E = 1.442695041;

shared uvec4 key_block[BLOCK * LINE], value_block[BLOCK * LINE];
// A line for each query, which holds in turn the query, its scores, its weights and its result.
shared uvec4 scratch[QUERIES * SCRATCH_LINE];
shared float rescaling[QUERIES];

uvec4 next_keys[LOADS], next_values[LOADS];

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
        key_block[index / CHUNKS * LINE + index % CHUNKS] = next_keys[i];
        value_block[index / CHUNKS * LINE + index % CHUNKS] = next_values[i];
    }
}

void main() {
    int rest = GROUP_INDEX, first_query = take_coordinate(rest, ceil_div(rows, QUERIES)) * QUERIES;
    enter_batch(rest);
    int first_line = SUBGROUP * FRAGMENT_ROWS, strip = first_line * SCRATCH_LINE;
    int lane = THREAD % SUBGROUP_SIZE, share = lane / FRAGMENT_ROWS;
    int line = first_line + lane % FRAGMENT_ROWS, mine = line * SCRATCH_LINE;
    int query = min(first_query + line, rows - 1);
    bool has_queries = first_query + first_line < rows;

    fetch(0);
    [[unroll]] for (int i = 0; i < (CHUNKS + SHARERS - 1) / SHARERS; i++) {
        int chunk = i * SHARERS + share;
        uvec4 values = uvec4(0);
        if (chunk < HEAD_DEPTH / 8) {
            values = q_quads[(q_offset() + row_start(Q, query) >> 3) + chunk];
        }
        if (chunk < CHUNKS) scratch[mine + chunk] = values;
    }
    subgroupBarrier();
    LEFT queries[DEPTH / FRAGMENT_DEPTH];
    [[unroll]] for (int d = 0; d < DEPTH / FRAGMENT_DEPTH; d++) {
        coopMatLoad(queries[d], scratch, strip + d * FRAGMENT_DEPTH / 8, SCRATCH_LINE, BY_ROWS);
    }
    SUMS results[DEPTH / FRAGMENT_COLUMNS];
    [[unroll]] for (int j = 0; j < DEPTH / FRAGMENT_COLUMNS; j++) results[j] = SUMS(0.0);
    float highest = -INFINITY, total = 0.0;

    [[dont_unroll]] for (int first_key = 0; first_key < keys; first_key += BLOCK) {
        barrier();
        place();
        barrier();
        fetch(first_key + BLOCK);
        if (SKIP_IDLE_SUBGROUPS && !has_queries) continue;

        vec4 scores[MY_QUADS];
        int my_first_key = first_key + share * MY_QUADS * 4;
        [[unroll]] for (int i = 0; i < MY_QUADS; i++) {
            int key = min(my_first_key + 4 * i, keys - 1 & ~3);
            scores[i] = mask_type == ABSENT ? vec4(0.0) : READ_FLOATS(mask, MASK, query, key, keys);
        }
        [[unroll]] for (int j = 0; j < BLOCK / FRAGMENT_COLUMNS; j++) {
            SUMS products = SUMS(0.0);
            [[unroll]] for (int d = 0; d < DEPTH / FRAGMENT_DEPTH; d++) {
                RIGHT right;
                int start = j * FRAGMENT_COLUMNS * LINE + d * FRAGMENT_DEPTH / 8;
                coopMatLoad(right, key_block, start, LINE, BY_COLUMNS);
                products = coopMatMulAdd(queries[d], right, products);
            }
            int start = strip + j * FRAGMENT_COLUMNS / 4;
            coopMatStore(products, scratch, start, SCRATCH_LINE, BY_ROWS);
        }
        subgroupBarrier();

        vec4 maxima = vec4(highest);
        [[unroll]] for (int i = 0; i < MY_QUADS; i++) {
            scores[i] += scale * uintBitsToFloat(scratch[mine + share * MY_QUADS + i]);
            bvec4 exists = lessThan(4 * i + ivec4(0, 1, 2, 3), ivec4(keys - my_first_key));
            scores[i] = mix(vec4(-INFINITY), scores[i], exists);
            maxima = max(maxima, scores[i]);
        }
        float raised = max(max(maxima.x, maxima.y), max(maxima.z, maxima.w));
        [[unroll]] for (int step = FRAGMENT_ROWS; step < SUBGROUP_SIZE; step *= 2) {
            raised = max(raised, subgroupShuffleXor(raised, step));
        }
        float shift = is_infinite(vec4(raised)).x ? 0.0 : raised;
        float factor = exp(highest - shift);
        highest = raised;
        rescaling[line] = factor;
        subgroupBarrier();
        vec4 added = vec4(0.0);
        [[unroll]] for (int i = 0; i < MY_QUADS; i += 2) {
            precise vec4 first = scores[i] - shift, second = scores[i + 1] - shift;
            first = exp2(first * LOG2_E);
            second = exp2(second * LOG2_E);
            added += first + second;
            uvec4 weights = uvec4(pack_halves(first), pack_halves(second));
            scratch[mine + (share * MY_QUADS + i) / 2] = weights;
        }
        total = total * factor + added.x + added.y + added.z + added.w;
        subgroupBarrier();

        SUMS factors;
        coopMatLoad(factors, rescaling, first_line, 0, BY_COLUMNS);
        [[unroll]] for (int j = 0; j < DEPTH / FRAGMENT_COLUMNS; j++) {
            results[j] = results[j] * factors;
        }
        [[unroll]] for (int d = 0; d < BLOCK / FRAGMENT_DEPTH; d++) {
            LEFT weights;
            coopMatLoad(weights, scratch, strip + d * FRAGMENT_DEPTH / 8, SCRATCH_LINE, BY_ROWS);
            [[unroll]] for (int j = 0; j < DEPTH / FRAGMENT_COLUMNS; j++) {
                RIGHT right;
                int start = d * FRAGMENT_DEPTH * LINE + j * FRAGMENT_COLUMNS / 8;
                coopMatLoad(right, value_block, start, LINE, BY_ROWS);
                results[j] = coopMatMulAdd(weights, right, results[j]);
            }
        }
    }

    [[unroll]] for (int step = FRAGMENT_ROWS; step < SUBGROUP_SIZE; step *= 2) {
        total += subgroupShuffleXor(total, step);
    }
    subgroupBarrier();
    rescaling[line] = total == 0.0 ? when_masked : 1.0 / total;
    subgroupBarrier();
    SUMS factors;
    coopMatLoad(factors, rescaling, first_line, 0, BY_COLUMNS);
    [[unroll]] for (int j = 0; j < DEPTH / FRAGMENT_COLUMNS; j++) {
        HALVES rounded = HALVES(results[j] * factors);  // to halve the shared memory that it takes
        coopMatStore(rounded, scratch, strip + j * FRAGMENT_COLUMNS / 8, SCRATCH_LINE, BY_ROWS);
    }
    subgroupBarrier();
    [[unroll]] for (int i = 0; i < FRAGMENT_ROWS * DEPTH / 4; i += SUBGROUP_SIZE) {
        int row = first_line + (i + lane) / (DEPTH / 4), quad = (i + lane) % (DEPTH / 4);
        uvec4 chunk = scratch[row * SCRATCH_LINE + quad / 2];
        vec4 values = unpack_halves(quad % 2 == 0 ? chunk.xy : chunk.zw);
        write_result(first_query + row, 4 * quad, values);
    }
}

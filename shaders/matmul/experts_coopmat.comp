// The tiles of expert_tiles.glsl on matrix units, for a float16 x. A subgroup takes all rows of as many
// columns as it has invocations.
//
// Weights are expanded to float16 in shared memory, while the next step's are on their way.
#version 450
#extension GL_GOOGLE_include_directive : require

#define DEVICE_ROUNDING
#include "fragments.glsl"
#include "experts.glsl"
const int STEP = 64, CHUNKS = STEP / 8, PITCH = CHUNKS + 1;  // A chunk has eight halves.
#include "expert_tiles.glsl"

RANGE_FLAG(operand, 12)

const int DOWN = ROWS / FRAGMENT_ROWS, ACROSS = SUBGROUP_SIZE / FRAGMENT_COLUMNS;
const int FRAGMENT = FRAGMENT_ROWS * FRAGMENT_COLUMNS, X_LOADS = CHUNKS / ROW_THREADS;

shared uvec4 inputs[ROWS * PITCH], weights[COLUMNS * PITCH];
shared float results[THREADS / SUBGROUP_SIZE * FRAGMENT];

uvec4 chunks[X_LOADS];

void load_step(int start) {
    UNROLLED for (int i = 0; i < X_LOADS; i++) {
        int k = start + 8 * (i * ROW_THREADS + LOCAL_INDEX % ROW_THREADS);
        chunks[i] = k < depth ? x_quads[x_offset() + x_start + k >> 3] : uvec4(0);
    }
    load_spans(start);
}

uvec2 halves_of(Span span, int start, int quad) {
    vec4 values = weights_of(span, start, quad);
    if (BITS == 0 && b_type != F16) watch_operand(values, 4);
    return pack_halves(values);
}

void share_step(int start) {
    UNROLLED for (int i = 0; i < X_LOADS; i++) {
        inputs[LOCAL_INDEX / ROW_THREADS * PITCH + i * ROW_THREADS + LOCAL_INDEX % ROW_THREADS] = chunks[i];
    }
    UNROLLED for (int i = 0; i < LOADS; i++) {
        if (BITS != 0) watch_operand(vec4(spans[i].scale * CODE_MASK), 1);
        UNROLLED for (int chunk = 0; chunk < SPAN / 8; chunk++) {
            weights[LOADED_COLUMN(i) * PITCH + LOADED_DEPTH / 8 + chunk] =
                uvec4(halves_of(spans[i], start, 2 * chunk), halves_of(spans[i], start, 2 * chunk + 1));
        }
    }
}

void main() {
    if (!enter_tile()) return;
    int my_column = SUBGROUP * SUBGROUP_SIZE;
    SUMS sums[DOWN * ACROSS];
    UNROLLED for (int i = 0; i < DOWN * ACROSS; i++) sums[i] = SUMS(0.0);

    load_step(0);
    [[dont_unroll]] for (int start = 0; start < depth; start += STEP) {
        share_step(start);
        barrier();
        load_step(start + STEP);
        [[dont_unroll]] for (int chunk = 0; chunk < CHUNKS; chunk += FRAGMENT_DEPTH / 8) {
            RIGHT rights[ACROSS];
            UNROLLED for (int j = 0; j < ACROSS; j++) {
                coopMatLoad(rights[j], weights, (my_column + j * FRAGMENT_COLUMNS) * PITCH + chunk, PITCH, BY_COLUMNS);
            }
            UNROLLED for (int i = 0; i < DOWN; i++) {
                LEFT left;
                coopMatLoad(left, inputs, i * FRAGMENT_ROWS * PITCH + chunk, PITCH, BY_ROWS);
                UNROLLED for (int j = 0; j < ACROSS; j++) {
                    sums[i * ACROSS + j] = coopMatMulAdd(left, rights[j], sums[i * ACROSS + j]);
                }
            }
        }
        barrier();
    }

    // The sums move up at each turn, since indexing them here would keep them in memory throughout.
    [[dont_unroll]] for (int i = 0; i < DOWN * ACROSS; i++) {
        coopMatStore(sums[0], results, SUBGROUP * FRAGMENT, FRAGMENT_COLUMNS, BY_ROWS);
        UNROLLED for (int j = 1; j < DOWN * ACROSS; j++) sums[j - 1] = sums[j];
        barrier();
        [[dont_unroll]] for (int place = LANE; place < FRAGMENT; place += SUBGROUP_SIZE) {
            int row = i / ACROSS * FRAGMENT_ROWS + place / FRAGMENT_COLUMNS;
            int column = my_column + i % ACROSS * FRAGMENT_COLUMNS + place % FRAGMENT_COLUMNS;
            finish_in_tile(row, column, results[SUBGROUP * FRAGMENT + place]);
        }
        barrier();
    }
    report_operand();
}

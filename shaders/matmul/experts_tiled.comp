// The tiles of expert_tiles.glsl in float32. An invocation multiplies 4 rows by 8 columns.
//
// Weights are expanded into shared memory, while the next step's are on their way.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "experts.glsl"
const int STEP = 32, QUADS = STEP / 4;
#include "expert_tiles.glsl"

shared vec4 inputs[ROWS][QUADS + 1], weights[QUADS][COLUMNS + 1];

void main() {
    if (!enter_tile()) return;
    int my_row = LOCAL_INDEX / 16 * 4, my_column = LOCAL_INDEX % 16;
    vec4 sums[8];
    UNROLLED for (int j = 0; j < 8; j++) sums[j] = vec4(0.0);

    load_spans(0);
    [[dont_unroll]] for (int start = 0; start < depth; start += STEP) {
        UNROLLED for (int i = 0; i < QUADS / ROW_THREADS; i++) {
            int quad = i * ROW_THREADS + LOCAL_INDEX % ROW_THREADS, k = start + 4 * quad;
            inputs[LOCAL_INDEX / ROW_THREADS][quad] = k < depth ? x_load4(x_start + k) : vec4(0.0);
        }
        UNROLLED for (int i = 0; i < LOADS; i++) UNROLLED for (int quad = 0; quad < SPAN / 4; quad++) {
            weights[LOADED_DEPTH / 4 + quad][LOADED_COLUMN(i)] = weights_of(spans[i], start, quad);
        }
        barrier();
        load_spans(start + STEP);
        if (my_row < rows) [[dont_unroll]] for (int quad = 0; quad < QUADS; quad++) {
            mat4 factors = transpose(mat4(
                inputs[my_row][quad], inputs[my_row + 1][quad], inputs[my_row + 2][quad], inputs[my_row + 3][quad]
            ));
            UNROLLED for (int j = 0; j < 8; j++) {
                vec4 column = weights[quad][my_column + 16 * j];
                UNROLLED for (int k = 0; k < 4; k++) sums[j] = fma(factors[k], vec4(column[k]), sums[j]);
            }
        }
        barrier();
    }
    UNROLLED for (int i = 0; i < 4; i++) {
        UNROLLED for (int j = 0; j < 8; j++) finish_in_tile(my_row + i, my_column + 16 * j, sums[j][i]);
    }
}

// y = x @ weights.T for a few vectors x, straight from the packed weights of blocks.glsl. x is
// dense, and as long as the weights' rows.
//
// A workgroup multiplies one vector by four rows, so that each load of x serves four times.
// Neighbouring workgroups take the same rows, and find them in the cache.
#version 450
#extension GL_GOOGLE_include_directive : require

#define EXTRA_PARAMS int vectors, y_stride;
#include "blocks.glsl"

const int THREADS = 64, GATHERERS = 8;

layout(local_size_x = THREADS) in;

OUTPUT(y, 0)
INPUT(x, 4)

shared vec4 partial_sums[THREADS];

vec4 gather(int spacing, int count) {
    vec4 sum = vec4(0.0);
    [[unroll]] for (int i = 0; i < count; i++) sum += partial_sums[LOCAL_INDEX + i * spacing];
    return sum;
}

void main() {
    int group = GROUP_INDEX, vector = take_coordinate(group, vectors), first_row = 4 * group;
    int chunks = blocks * chunks_per_block;
    vec4 sums = vec4(0.0);
    for (int index = LOCAL_INDEX; index < chunks; index += THREADS) {
        vec4 inputs[4];
        [[unroll]] for (int quad = 0; quad < 4; quad++) {
            inputs[quad] = x_load4((vector * chunks + index) * CHUNK + 4 * quad);
        }
        [[unroll]] for (int row = 0; row < 4; row++) {
            Chunk chunk = load_chunk(min(first_row + row, rows - 1), index);
            float sum = 0.0;
            [[unroll]] for (int quad = 0; quad < 4; quad++) sum += dot(centred(chunk, quad), inputs[quad]);
            sums[row] += sum * chunk.scale;
        }
    }
    partial_sums[LOCAL_INDEX] = sums;
    barrier();
    if (LOCAL_INDEX < GATHERERS) partial_sums[LOCAL_INDEX] = gather(GATHERERS, THREADS / GATHERERS);
    barrier();
    if (LOCAL_INDEX == 0) {
        uvec4 raw = encode(y_type, gather(1, GATHERERS));
        y_put(STRIDED, vector * y_stride + first_row, 1, min(4, rows - first_row), quad_of(raw));
    }
}

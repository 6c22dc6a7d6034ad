// y = the weights that blocks.glsl describes, as dense floats. An invocation writes four.
#version 450
#extension GL_GOOGLE_include_directive : require

#define EXTRA_PARAMS
#include "blocks.glsl"

layout(local_size_x = 256) in;

OUTPUT(y, 0)

void main() {
    int row = GLOBAL_INDEX, quad = take_coordinate(row, blocks * chunks_per_block * CHUNK / 4);
    if (row >= rows) return;
    Chunk chunk = load_chunk(row, quad >> 2);
    y_store4(4 * GLOBAL_INDEX, centred(chunk, quad & 3) * chunk.scale);
}

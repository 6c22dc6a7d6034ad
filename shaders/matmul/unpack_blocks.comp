// y = the weights that block_weights.glsl describes, as dense floats. An invocation writes four.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "tensor.glsl"

OUTPUT(y, 0)
INPUT(b, 6)
#include "block_weights.glsl"

layout(local_size_x = 256) in;

PARAMS { int quads; };

void main() {
    if (GLOBAL_INDEX < quads) y_store4(4 * GLOBAL_INDEX, load_dequantized(GLOBAL_INDEX * BITS >> 1));
}

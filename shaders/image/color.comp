// Each of y's channels is a weighted sum of x's, plus a constant. Both are NHWC, with any strides and
// at most four channels. An invocation takes one pixel.
//
// With `chroma`, x is the luma of video: its channels 1 and 2 are there, at half the resolution.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "tensor.glsl"

const int IMAGE = 0, ROW = 1, COLUMN = 2, CHANNEL = 3;
const float VIDEO_BLACK = 16.0;

layout(local_size_x = 256) in;
layout(constant_id = 0) const int X_CHANNELS = 1;
layout(constant_id = 1) const int Y_CHANNELS = 1;

OUTPUT(y, 0)
INPUT(x, 1)
INPUT(chroma, 2)

PARAMS {
    ivec4 shape, y_strides, x_strides, chroma_strides;
    vec4 weights[4];  // of each of x's channels
    vec4 constants;
};

int index_of(ivec3 pixel, ivec4 strides) {
    return pixel[IMAGE] * strides[IMAGE] + pixel[ROW] * strides[ROW] + pixel[COLUMN] * strides[COLUMN];
}

void main() {
    int image = GLOBAL_INDEX;
    int column = take_coordinate(image, shape[COLUMN]), row = take_coordinate(image, shape[ROW]);
    if (image >= shape[IMAGE]) return;
    ivec3 pixel = ivec3(image, row, column);

    Quad raw = x_fetch(STRIDED, index_of(pixel, x_strides), x_strides[CHANNEL], X_CHANNELS);
    vec4 source = decode(x_type, raw.low);
    if (chroma_type != ABSENT) {
        int index = index_of(pixel >> ivec3(0, 1, 1), chroma_strides);
        source.x = max(source.x, VIDEO_BLACK);
        source.yz = vec2(chroma_load(index), chroma_load(index + chroma_strides[CHANNEL]));
    }
    vec4 result = constants;
    [[unroll]] for (int i = 0; i < (chroma_type == ABSENT ? X_CHANNELS : 3); i++) {
        // Skipping zeros keeps a NaN in its own channel.
        result = mix(result + weights[i] * source[i], result, equal(weights[i], vec4(0.0)));
    }
    Quad encoded = quad_of(encode(y_type, result));
    y_put(STRIDED, index_of(pixel, y_strides), y_strides[CHANNEL], Y_CHANNELS, encoded);
}

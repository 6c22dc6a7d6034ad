// Lays the taps that a convolution reads along x side by side, as the channels of one pixel.
//
// y[..., pixel, tap * CHANNELS + channel] = x[..., pixel * stride + tap * dilation - padding,
// channel], or zero outside x. Each pixel of y is padded to eights. An invocation writes four.
#version 450
#extension GL_GOOGLE_include_directive : require

#define EXTRA_PARAMS int quads, pixels, width, pixel_stride, stride, dilation, padding;
#include "batched_matrices.glsl"

const int X = 1;
INPUT(x, 1)

layout(local_size_x = 256) in;
layout(constant_id = 10) const int CHANNELS = 1;
layout(constant_id = 11) const int QUADS_EACH = 1;

void main() {
    int rest = GLOBAL_INDEX;
    if (rest >= quads) return;
    int first = 4 * take_coordinate(rest, QUADS_EACH), pixel = take_coordinate(rest, pixels);
    enter_batch(rest);
    vec4 values = vec4(0.0);
    [[unroll]] for (int i = 0; i < 4; i++) {
        int tap = first + i, channel = take_coordinate(tap, CHANNELS);
        int source = pixel * stride + tap * dilation - padding;
        if (first + i < columns && uint(source) < uint(width)) {
            values[i] = x_load(origins[X] + source * pixel_stride + channel * column_strides[X]);
        }
    }
    y_store4(origins[0] + pixel * ((QUADS_EACH + 1) / 2 * 8) + first, values);
}

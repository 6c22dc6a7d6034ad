// y = epilogue(a convolved with b), each channel with a kernel of its own.
//
// The image is channels-last as in matmul.glsl, and the weights lie tap by tap. An invocation
// computes four channels of RUN neighbouring pixels, which share most of the pixels they read.
#version 450
#extension GL_GOOGLE_include_directive : require

#define CHUNK 4
#include "matmul.glsl"

layout(local_size_x = 128) in;
layout(constant_id = 20) const int RUN = 4;
layout(constant_id = 21) const int STRIDE = 1;  // along x, as is DILATION
layout(constant_id = 22) const int DILATION = 1;
layout(constant_id = 23) const int UNROLLED_TAPS = 1;  // along x: all if few, or else one
layout(constant_id = 24) const int UNROLLED_LINES = 1;

const int SPAN = (RUN - 1) * STRIDE + (UNROLLED_TAPS - 1) * DILATION + 1;

void main() {
    int line = GLOBAL_INDEX;
    int channel = 4 * take_coordinate(line, ceil_div(columns, 4));
    int first_x = RUN * take_coordinate(line, ceil_div(out_size.x, RUN));
    int first_row = line * out_size.x + first_x;
    if (first_row >= rows) return;
    enter_batch(0);
    Row window = locate_row(first_row);
    vec4 sums[RUN];
    mat4 extras[RUN];
    [[unroll]] for (int i = 0; i < RUN; i++) {
        sums[i] = vec4(0.0);
        extras[i] = fetch_extras(first_row + i, channel);
    }

    for (int first_line = 0; first_line < KERNEL1 * KERNEL2; first_line += UNROLLED_LINES)
    for (int first_tap = 0; first_tap < KERNEL0; first_tap += UNROLLED_TAPS)
    [[unroll]] for (int next = 0; next < UNROLLED_LINES; next++) {
        int kernel_line = first_line + next;
        vec4 pixels[SPAN];
        [[unroll]] for (int i = 0; i < SPAN; i++) {
            ivec3 shift = ivec3(first_tap * DILATION + i, kernel_line % KERNEL1 * dilation.y,
                                kernel_line / KERNEL1 * dilation.z);
            ivec3 moved = shift * in_strides;
            int offset = channel + moved.x + moved.y + moved.z;
            pixels[i] = load_a(window, Chunk(offset, 0, shift, CHUNK));
        }
        [[unroll]] for (int tap = 0; tap < UNROLLED_TAPS; tap++) {
            int number = kernel_line * KERNEL0 + first_tap + tap;
            vec4 weights = b_load4(number * b_tap_stride + channel);
            [[unroll]] for (int i = 0; i < RUN; i++) {
                sums[i] = fma(pixels[i * STRIDE + tap * DILATION], weights, sums[i]);
            }
        }
    }
    [[unroll]] for (int i = 0; i < RUN; i++) {
        if (first_x + i < out_size.x) finish(first_row + i, channel, sums[i], extras[i]);
    }
}

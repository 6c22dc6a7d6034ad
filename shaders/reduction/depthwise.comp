// y = epilogue(x convolved with `filters`), each channel with a kernel of its own; see stencil.glsl.
//
// `filters` lie in rows of aligned quads, `filters_stride` apart: the channels of each tap, or if
// PLANAR the taps of each line of a kernel.
#version 450
#extension GL_GOOGLE_include_directive : require

#define STENCIL_PARAMS int filters_stride;
#define WEIGHTED true
#include "stencil.glsl"

const int FILTERS = 6;
INPUT(filters, 6)

vec4 padding_value() { return vec4(0.0); }
vec4 prepare(vec4 values) { return values; }

vec4 tap_weights(int kernel_line, int first_tap, int tap) {
    int start = filters_offset() + (PLANAR ? origins[FILTERS] : channel) >> 2, step = filters_stride >> 2;
    int quad = PLANAR ? start + kernel_line * step + (first_tap >> 2) + (tap >> 2)
                      : start + (kernel_line * KERNEL0 + first_tap) * step + tap * step;
    vec4 weights = IS_HALF(filters_type) ? unpack_halves(filters_type, filters_pairs[quad])
                                         : uintBitsToFloat(filters_quads[quad]);
    return PLANAR ? vec4(weights[tap & 3]) : weights;
}

vec4 combine(vec4 total, vec4 values, vec4 weights) { return fma(values, weights, total); }
vec4 complete(vec4 total, ivec3 pixel) { return total; }

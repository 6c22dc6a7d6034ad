// y = epilogue(x convolved with `filters`), each channel with a kernel of its own; see stencil.glsl.
//
// The taps of a kernel step evenly. Unless PLANAR, the channels of each tap are aligned quads.
#version 450
#extension GL_GOOGLE_include_directive : require

#define STENCIL_PARAMS int tap_stride;
#include "stencil.glsl"

const int FILTERS = 6;
INPUT(filters, 6)

vec4 start_value() { return vec4(0.0); }

vec4 tap_weights(int tap) {
    if (PLANAR) return vec4(filters_load(origins[FILTERS] + tap * tap_stride));
    return filters_load4(channel + tap * tap_stride);
}

vec4 combine(vec4 total, vec4 values, vec4 weights) { return fma(values, weights, total); }
vec4 complete(vec4 total, ivec3 pixel) { return total; }

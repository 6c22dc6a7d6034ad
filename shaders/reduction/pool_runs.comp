// y = the maximum or the mean of each window of x, for small windows of floats; see stencil.glsl.
#version 450
#extension GL_GOOGLE_include_directive : require

// A mean counts the taps from `counted_from` up to `counted_to`, unless it has a divisor.
#define STENCIL_PARAMS ivec3 counted_from, counted_to; float divisor;
#define WEIGHTED false
#include "stencil.glsl"

layout(constant_id = 30) const bool AVERAGES = false;

// Maxima are taken of integers in the order of the floats, with NaN of either sign at the top.
const int NEGATIVE_NANS = 0x7fffff;
ivec4 mirrored(ivec4 bits) { return bits ^ bits >> 31 & 0x7fffffff; }

vec4 padding_value() { return vec4(AVERAGES ? 0.0 : -INFINITY); }
vec4 tap_weights(int kernel_line, int first_tap, int tap) { return vec4(1.0); }

vec4 prepare(vec4 values) {
    return AVERAGES ? values : intBitsToFloat(mirrored(floatBitsToInt(values)) - NEGATIVE_NANS);
}

vec4 combine(vec4 total, vec4 values, vec4 weights) {
    return AVERAGES ? total + values : intBitsToFloat(max(floatBitsToInt(total), floatBitsToInt(values)));
}

vec4 complete(vec4 total, ivec3 pixel) {
    if (!AVERAGES) return intBitsToFloat(mirrored(floatBitsToInt(total) + NEGATIVE_NANS));
    vec4 counts;
    [[unroll]] for (int lane = 0; lane < 4; lane++) {
        ivec3 low = (pixel + ivec3(PLANAR ? lane : 0, 0, 0)) * stride - padding;
        ivec3 taps = min(low + ivec3(KERNEL0, KERNEL1, KERNEL2), counted_to) - max(low, counted_from);
        taps = max(taps, 1);
        counts[lane] = taps.x * taps.y * taps.z;
    }
    return total / (divisor != 0.0 ? vec4(divisor) : counts);
}

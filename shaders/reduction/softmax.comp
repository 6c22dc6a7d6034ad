// y = epilogue(softmax(x)) or its logarithm, along rows. See rows.glsl for the division of work.
#version 450
#extension GL_GOOGLE_include_directive : require

#define KERNEL_PARAMS float when_masked;  // the result for a row that is all minus infinity
#include "rows.glsl"

layout(constant_id = 30) const bool LOGARITHM = false;

// Accurate also for small x, which adding 1 would lose.
float log1p(float x) {
    float ratio = x / (2.0 + x), square = ratio * ratio;
    if (x >= 0.5) return log(1.0 + x);
    return ratio * (2.0 + square * (2.0 / 3.0 + square * (2.0 / 5.0 + square * (2.0 / 7.0))));
}

void main() {
    enter_row(-INFINITY);
    vec4 maxima = vec4(-INFINITY), sums = vec4(0.0), peaks = vec4(0.0);
    FOR_EACH_QUAD(-INFINITY, maxima = max(maxima, values))
    float highest = across_row(true, maxima);
    bool masked = floatBitsToUint(highest) == floatBitsToUint(-INFINITY);
    if (masked) highest = 0.0;
    // For the logarithm the maxima are counted apart, or they would swamp the small terms.
    FOR_EACH_QUAD(-INFINITY,
        precise vec4 shifted = values - highest;
        bvec4 is_peak = LOGARITHM ? equal(MAGNITUDE_BITS(shifted), uvec4(0)) : bvec4(false);
        peaks += vec4(is_peak);
        sums += mix(exp(shifted), vec4(0.0), is_peak))
    precise float total = across_row(false, sums);
    masked = masked && !is_nan(vec4(total)).x;  // The maximum passes over NaN.
    if (LOGARITHM) total += across_row(false, peaks) - 1.0;
    float inverse = 1.0 / total, logarithm = log1p(total);
    FOR_EACH_QUAD(-INFINITY,
        precise vec4 shifted = values - highest;
        precise vec4 results = LOGARITHM ? shifted - logarithm : exp(shifted) * inverse;
        finish(row, column, masked ? vec4(when_masked) : results, fetch_extras(row, column)))
}

// y = epilogue(softmax(x)) or its logarithm, along rows. See rows.glsl for the division of work.
#version 450
#extension GL_GOOGLE_include_directive : require

#define KERNEL_PARAMS float when_masked;  // the result for a row that is all minus infinity
#include "rows.glsl"

layout(constant_id = 30) const bool LOGARITHM = false;

void main() {
    enter_row(-INFINITY);
    vec4 maxima = vec4(-INFINITY), sums = vec4(0.0);
    FOR_EACH_QUAD(-INFINITY, maxima = max(maxima, values))
    float highest = across_row(true, maxima);
    bool masked = floatBitsToUint(highest) == floatBitsToUint(-INFINITY);
    FOR_EACH_QUAD(-INFINITY, precise vec4 shifted = values - highest; sums += exp(shifted))
    float total = across_row(false, sums), inverse = 1.0 / total, logarithm = log(total);
    FOR_EACH_QUAD(-INFINITY,
        precise vec4 shifted = values - highest;
        precise vec4 results = LOGARITHM ? shifted - logarithm : exp(shifted) * inverse;
        finish(row, column, masked ? vec4(when_masked) : results, fetch_extras(row, column)))
}

// Random numbers from Philox 4x32-10 (Salmon et al., 2011), which has no state: element i of a
// draw depends only on the seed, the draw's number and i. Each invocation makes four.
//
// Floats are uniform in [0, 1), or NORMAL. Integers are uniform in [lowest, lowest + span).
#version 450
#extension GL_GOOGLE_include_directive : require

#define WALKED 3
#define EXTRA_PARAMS uvec2 first; uvec2 skipped_draws; uvec2 lowest; uvec2 span;
#include "strided_iteration.glsl"
#include "long.glsl"

layout(constant_id = 2) const bool NORMAL = false;

OUTPUT(y, 0)
INPUT(seed, 1)
INPUT(draw, 2)

const float PI = 3.14159265;
const float UNIT = 1.0 / 16777216.0;  // float32 holds all its multiples below 1

uvec2 add64(uvec2 a, uvec2 b) {
    Quad sum = long_add(repeated(a), repeated(b));
    return uvec2(sum.low.x, sum.high.x);
}

uvec4 random_words(int element) {
    uvec4 words = uvec4(add64(first, uvec2(element, 0)), add64(draw_raw(0), skipped_draws));
    uvec2 key = seed_raw(0), high, low;
    [[unroll]] for (int round = 0; round < 10; round++) {
        umulExtended(words.xz, uvec2(0xd2511f53u, 0xcd9e8d57u), high, low);
        words = uvec4(high.y ^ words.y ^ key.x, low.y, high.x ^ words.w ^ key.y, low.x);
        key += uvec2(0x9e3779b9u, 0xbb67ae85u);
    }
    return words;
}

// The Box-Muller transform. Angles stay where GLSL's sine and cosine are accurate.
vec4 normal_from(vec4 uniforms) {
    vec2 radius = sqrt(max(-2.0 * log(1.0 - uniforms.xy), 0.0));
    vec2 angle = PI * (2.0 * uniforms.zw - 1.0);
    return vec4(radius * cos(angle), radius * sin(angle));
}

// The span times a 128-bit fraction, which leaves no bias that could be seen. Zero stands for 2^64.
uvec2 integer_from(uvec4 fraction) {
    if (span == uvec2(0)) return fraction.zw;
    uvec2 product = uvec2(0), high, low;
    [[unroll]] for (int word = 0; word < 4; word++) {
        umulExtended(uvec2(fraction[word]), span, high, low);
        uvec2 bottom = add64(uvec2(low.x, high.x), uvec2(product.x, 0));
        product = add64(add64(uvec2(low.y, high.y), uvec2(product.y, 0)), uvec2(bottom.y, 0));
    }
    return product;
}

void main() {
    if (!locate()) return;
    Quad result;
    if (IS_FLOAT(y_type)) {
        vec4 uniforms = vec4(random_words(coordinates[0]) >> 8) * UNIT;
        result = narrow(y_type, quad_of(NORMAL ? normal_from(uniforms) : uniforms));
    } else [[unroll]] for (int lane = 0; lane < 4; lane++) {
        uvec2 number = add64(lowest, integer_from(random_words(coordinates[0] + lane)));
        result.low[lane] = number.x;
        result.high[lane] = number.y;
    }
    WRITE(y, 0, result);
}

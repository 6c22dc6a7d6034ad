// Rounds each run of 32 floats of a dense `x` to signed bytes y and a scale, for block_dots.comp.
//
// An invocation takes one run. If INTERLEAVED, each eight bytes have the even elements first, as
// masking a word of 4-bit codes leaves them. In a run with an infinity or NaN only those count,
// and the scale carries them.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "tensor.glsl"

OUTPUT(y, 0)
INPUT(x, 1)
OUTPUT(scales, 2)

layout(local_size_x = 64) in;
layout(constant_id = 0) const bool INTERLEAVED = false;

PARAMS { int runs; };

const int QUADS = 8;
const float SMALLEST_PEAK = 1e-30;  // whose inverse is finite

void main() {
    if (GLOBAL_INDEX >= runs) return;
    vec4 values[QUADS];
    uvec4 highest = uvec4(floatBitsToUint(SMALLEST_PEAK));
    [[unroll]] for (int i = 0; i < QUADS; i++) {
        values[i] = x_load4(4 * (QUADS * GLOBAL_INDEX + i));
        highest = max(highest, MAGNITUDE_BITS(values[i]));
    }
    float peak = uintBitsToFloat(max(max(highest.x, highest.y), max(highest.z, highest.w)));
    uint words[QUADS];
    [[unroll]] for (int i = 0; i < QUADS; i++) {
        vec4 even = values[i & ~1], odd = values[i | 1];
        vec4 quad = !INTERLEAVED ? values[i] : i % 2 == 0 ? vec4(even.xz, odd.xz) : vec4(even.yw, odd.yw);
        vec4 codes = mix(copy_sign(vec4(1.0), quad), roundEven(quad * (127.0 / peak)), is_finite(quad));
        words[i] = join_bytes(uvec4(ivec4(codes)));
    }
    int first = (y_offset() >> 4) + 2 * GLOBAL_INDEX;
    y_quads[first] = uvec4(words[0], words[1], words[2], words[3]);
    y_quads[first + 1] = uvec4(words[4], words[5], words[6], words[7]);
    scales_store(GLOBAL_INDEX, peak / 127.0);
}

// y = the sum of overlapping patches, plus a bias for each channel: col2im. See sliding.glsl.
//
// x has one more axis, the taps of each patch. Each item gathers the taps that land on it.
#version 450
#extension GL_GOOGLE_include_directive : require

#define EXTRA_PARAMS int x_tap_stride, bias_stride;
#include "sliding.glsl"

layout(local_size_x = 256) in;

INPUT(bias, 2)

// The taps that may land on the item along one axis are first, first + skip, ... below end.
ivec3 first, skip, end;

void find_taps(int axis) {
    int at = position[axis] + pads_before[axis], last_patch = (x_size[axis] - 1) * steps[axis];
    first[axis] = ceil_div(max(at - last_patch, 0), dilations[axis]);
    end[axis] = at < 0 ? 0 : min(kernel[axis], quotient(at, dilations[axis]) + 1);
    skip[axis] = dilations[axis] == 1 ? steps[axis] : 1;
    if (dilations[axis] == 1) first[axis] += int(uint(at - first[axis]) % uint(steps[axis]));
}

void main() {
    if (GLOBAL_INDEX >= items) return;
    locate(GLOBAL_INDEX);
    [[unroll]] for (int axis = 0; axis < 3; axis++) find_taps(axis);
    vec4 sum = vec4(0.0);
    if (bias_type != ABSENT) {
        sum = decode(bias_type, bias_fetch(STRIDED, channel * bias_stride, bias_stride, lanes).low);
    }
    ivec3 tap;
    for (tap.x = first.x; tap.x < end.x; tap.x += skip.x) {
        for (tap.y = first.y; tap.y < end.y; tap.y += skip.y) {
            for (tap.z = first.z; tap.z < end.z; tap.z += skip.z) {
                ivec3 start = position + pads_before - tap * dilations;
                ivec3 source = ivec3(uvec3(start) / uvec3(steps));
                if (source * steps != start) continue;
                int flat_tap = (tap.x * kernel.y + tap.y) * kernel.z + tap.z;
                sum += read(weigh(source, x_strides) + flat_tap * x_tap_stride);
            }
        }
    }
    write(encode(y_type, sum, lanes));
}

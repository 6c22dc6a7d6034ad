// y = x as strips (see packed_weights.glsl). Each subgroup makes one fragment, by way of shared memory.
//
// x is a batch of matrices of halves, whose summed axis is made of taps and channels as in
// matmul.glsl. It lies in aligned chunks along its channels or, if TRANSPOSED, along its columns.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "packed_weights.glsl"
#define EXTRA_PARAMS int fragments, taps, channels, tap_stride, channel_stride;
#include "batched_matrices.glsl"

const int X = 1;
INPUT(x, 1)

layout(local_size_x_id = 20) in;
layout(constant_id = 20) const int THREADS = 256;
layout(constant_id = 21) const bool TRANSPOSED = false;

const int AT_ONCE = THREADS / SUBGROUP_SIZE;
const int LINE = (TRANSPOSED ? FRAGMENT_COLUMNS : FRAGMENT_DEPTH) / 8;

shared uvec4 staging[AT_ONCE * FRAGMENT_CHUNKS];

uvec4 load_chunk(int column, int depth) {
    int tap = depth, channel = take_coordinate(tap, ceil_div(channels, 8) * 8);
    if (column >= columns || tap >= taps || channel >= channels) return uvec4(0);
    int index = x_offset() + origins[X] + column * column_strides[X];
    index += tap * tap_stride + channel * channel_stride;
    return x_quads[index >> 3] & first_halves(TRANSPOSED ? columns - column : channels - channel);
}

void main() {
    // Neighbouring subgroups read neighbouring memory.
    const int ACROSS = TRANSPOSED ? AT_ONCE : 1, DEEP = AT_ONCE / ACROSS;
    int strips = ceil_div(columns, FRAGMENT_COLUMNS), rest = GROUP_INDEX;
    int fragment = take_coordinate(rest, ceil_div(fragments, DEEP)) * DEEP;
    int strip = take_coordinate(rest, ceil_div(strips, ACROSS)) * ACROSS;
    enter_batch(rest);
    if (TRANSPOSED) strip += SUBGROUP; else fragment += SUBGROUP;

    int mine = SUBGROUP * FRAGMENT_CHUNKS;
    for (int i = LANE; i < FRAGMENT_CHUNKS; i += SUBGROUP_SIZE) {
        ivec2 within = TRANSPOSED ? ivec2(i % LINE * 8, i / LINE) : ivec2(i / LINE, i % LINE * 8);
        staging[mine + i] = load_chunk(strip * FRAGMENT_COLUMNS + within.x,
                                       fragment * FRAGMENT_DEPTH + within.y);
    }
    subgroupBarrier();
    if (strip >= strips || fragment >= fragments) return;

    RIGHT right;
    if (TRANSPOSED) coopMatLoad(right, staging, mine, LINE, BY_ROWS);
    else coopMatLoad(right, staging, mine, LINE, BY_COLUMNS);
    int start = (y_offset() + origins[0] >> 3) + (strip * fragments + fragment) * FRAGMENT_CHUNKS;
    if (in_invocation_order()) y_quads[start + LANE] = my_chunk(right);
    else coopMatStore(right, y_quads, start, FRAGMENT_DEPTH / 8, BY_COLUMNS);
}

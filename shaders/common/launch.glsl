// What the runtime gives every built-in shader. Include this first.
//
// Grids are flat, and a large one arrives as several dispatches. A shader's own parameters go in a
// `PARAMS { ... };` block, which Python fills by member name.
#ifndef LAUNCH_GLSL
#define LAUNCH_GLSL

#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_scalar_block_layout : require
#ifdef NARROW
#extension GL_EXT_shader_8bit_storage : require
#extension GL_EXT_shader_16bit_storage : require
#endif

// Not push constants, which would be fixed when a schedule is recorded.
layout(std430, binding = 14) uniform Launch {
    int first_group;
    int offsets[13];  // by slot: where a tensor's element 0 lies in its binding
};

// The variant without features mostly serves SwiftShader, where unrolling multiplies compile time.
#ifdef NARROW
#define UNROLLED [[unroll]]
#else
#define UNROLLED
#endif

#define PARAMS layout(std430, binding = 15) uniform Params

#define GROUP_INDEX (first_group + int(gl_WorkGroupID.x))
#define LOCAL_INDEX int(gl_LocalInvocationID.x)
#define GLOBAL_INDEX (GROUP_INDEX * int(gl_WorkGroupSize.x) + LOCAL_INDEX)

// Unsigned division is several instructions cheaper, and sizes are never negative.
int quotient(int value, int divisor) { return int(uint(value) / uint(divisor)); }
int ceil_div(int value, int divisor) { return quotient(value + divisor - 1, divisor); }

// Splits the fastest-moving coordinate off a flat index.
int take_coordinate(inout int index, int size) {
    int rest = quotient(index, size);
    int coordinate = index - rest * size;
    index = rest;
    return coordinate;
}

#endif

// Reports how a workgroup is really divided into subgroups. For each invocation, y has the number
// that kernels would give it, the size of its subgroup, and the number of its opposite there.
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_shuffle : require

#include "launch.glsl"

layout(local_size_x = 256) in;
layout(constant_id = 40) const int SUBGROUP_SIZE = 32;
layout(constant_id = 200) const uint y_type = 0;
layout(binding = 0) writeonly buffer Y { int y[]; };

void main() {
    int number = int(gl_SubgroupID * SUBGROUP_SIZE + gl_SubgroupInvocationID);
    int first = offsets[0] + 3 * LOCAL_INDEX;
    y[first] = number;
    y[first + 1] = subgroupAdd(int(number >= 0));  // Not a constant, which needs no counting.
    y[first + 2] = subgroupShuffleXor(number, SUBGROUP_SIZE - 1);
}

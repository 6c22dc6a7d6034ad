// Sums within teams: runs of neighbouring invocations, a power of two of them. Declare THREADS first.
#ifndef THREAD
#ifdef SUBGROUPS
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_KHR_shader_subgroup_shuffle : require
layout(constant_id = 40) const int SUBGROUP_SIZE = 32;
#define THREAD int(gl_SubgroupID * SUBGROUP_SIZE + gl_SubgroupInvocationID & THREADS - 1u)
#else
const int SUBGROUP_SIZE = 1;
#define THREAD int(gl_LocalInvocationID.x & THREADS - 1u)
#endif
#endif

shared vec4 subgroup_sums[THREADS / SUBGROUP_SIZE];

// The sum over as much of the team as lies in this subgroup.
vec4 shuffled_sum(vec4 values, int team_size) {
#ifdef SUBGROUPS
    UNROLLED for (int gap = 1; gap < min(team_size, SUBGROUP_SIZE); gap *= 2) {
        values += subgroupShuffleXor(values, gap);
    }
#endif
    return values;
}

// Every member gets the sum. The whole workgroup must call this together.
vec4 team_sum(vec4 values, int team_size) {
    values = shuffled_sum(values, team_size);
    if (team_size <= SUBGROUP_SIZE) return values;
    barrier();
    if (THREAD % SUBGROUP_SIZE == 0) subgroup_sums[THREAD / SUBGROUP_SIZE] = values;
    barrier();
    int parts = team_size / SUBGROUP_SIZE, first = THREAD / team_size * parts;
    values = vec4(0.0);
    UNROLLED for (int part = 0; part < parts; part++) values += subgroup_sums[first + part];
    return values;
}

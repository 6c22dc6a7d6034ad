// Shares out work on the lines of a tensor: the runs of elements along one axis.
//
// A line is cut into parts, and a team of invocations, a power of two of them, takes one part. A
// workgroup holds as many teams as fit. Neighbouring invocations always touch neighbouring memory:
// they are members of one team if lines run ALONG memory, and of different teams otherwise.
// The other axes, at most three, are listed innermost first.
#include "tensor.glsl"

const int THREADS = 256;

layout(local_size_x = THREADS) in;
layout(constant_id = 0) const bool ALONG = true;
layout(constant_id = 1) const uint X_ACCESS = STRIDED;

PARAMS {
    ivec4 shape;      // the other axes, then the length of a line
    ivec4 x_strides;
    ivec4 y_strides;
    uvec2 neutral;    // the raw element that changes no result
    int team_size;
    int teams;        // for each part
    int part_length;
    EXTRA_PARAMS
};

int part;
int member;
int member_stride;  // between the local indices of a team
int lines;          // how many neighbouring lines this team has; 0 if it is idle
ivec3 line;         // the coordinates of the first

void join_team(int lines_per_team) {
    int teams_per_group = THREADS >> findLSB(team_size), local = LOCAL_INDEX;
    int fast = take_coordinate(local, ALONG ? team_size : teams_per_group);
    member = ALONG ? fast : local;
    member_stride = ALONG ? 1 : teams_per_group;
    part = GROUP_INDEX;
    int team = take_coordinate(part, ceil_div(teams, teams_per_group)) * teams_per_group;
    team += ALONG ? local : fast;
    bool idle = team >= teams;
    line.x = lines_per_team * take_coordinate(team, ceil_div(shape.x, lines_per_team));
    line.y = take_coordinate(team, shape.y);
    line.z = team;
    lines = idle ? 0 : min(lines_per_team, shape.x - line.x);
}

int line_start(ivec4 strides) {
    return line.x * strides.x + line.y * strides.y + line.z * strides.z;
}

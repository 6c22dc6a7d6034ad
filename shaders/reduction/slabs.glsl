// For kernels that need a statistic of the columns of a matrix x before they can write any of y.
//
// A slab is a WHOLE matrix, or all rows of QUADS quads of its columns, where each invocation keeps
// to one quad. It is read in `steps` of HELD quads for each invocation, which `parts` workgroups
// take in turns. Define SLAB_PARAMS first, and `finished` afterwards.
#define DEVICE_ROUNDING
#define KERNEL_PARAMS int slabs, steps, parts; SLAB_PARAMS
#include "epilogue.glsl"

const int X = 5, THREADS = 256;
INPUT(x, 5)

layout(local_size_x = THREADS) in;
layout(constant_id = 20) const bool WHOLE = false;
layout(constant_id = 21) const int QUADS = 8;
layout(constant_id = 23) const int HELD = 8;

const int LANES = THREADS / QUADS, WIDTH = 4 * QUADS;

vec4 finished(vec4 values, mat4 extras);

int slab, matrix, lane, quad, own_column = 0;
vec4 held[HELD];

// Returns the workgroup's part.
int enter_slab() {
    int part = GROUP_INDEX;
    matrix = slab = take_coordinate(part, slabs);
    lane = LOCAL_INDEX;
    quad = take_coordinate(lane, QUADS);
    if (!WHOLE) own_column = take_coordinate(matrix, ceil_div(columns, WIDTH)) * WIDTH + 4 * quad;
    enter_batch(matrix);
    return part;
}

// The row and the column of one of this invocation's quads. The row may lie past the end.
ivec2 locate(int step, int turn) {
    int index = (step * HELD + turn) * (WHOLE ? THREADS : LANES) + (WHOLE ? LOCAL_INDEX : lane);
    int column = WHOLE ? 4 * take_coordinate(index, columns + 3 >> 2) : own_column;
    return ivec2(lane < LANES ? index : rows, column);
}

// Clamped rather than skipped, so that all loads can be in flight together.
void hold(int step) {
    [[unroll]] for (int turn = 0; turn < HELD; turn++) {
        ivec2 at = min(locate(step, turn), ivec2(rows - 1, columns - 1 & ~3));
        held[turn] = READ_FLOATS(x, X, at.x, at.y, columns);
    }
}

vec4 if_inside(ivec2 at, vec4 values) {
    bvec4 inside = bvec4(at.x < rows);
    if (WHOLE && !WHOLE_QUADS) inside = both(inside, lessThan(ivec4(0, 1, 2, 3), ivec4(columns - at.y)));
    return mix(vec4(0.0), values, inside);
}

void write_held(int step, mat4 first_extras) {
    mat4 extras[HELD];
    [[unroll]] for (int turn = 0; turn < HELD; turn++) {
        ivec2 at = locate(step, turn);
        extras[turn] = fetch_extras(at.x, at.y, first_extras, !WHOLE);
    }
    [[unroll]] for (int turn = 0; turn < HELD; turn++) {
        ivec2 at = locate(step, turn);
        write_result(at.x, at.y, finished(held[turn], extras[turn]));
    }
}

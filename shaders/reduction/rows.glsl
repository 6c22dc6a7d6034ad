// For kernels that need a statistic of a whole row before they can write any of it.
//
// LANES invocations share a row of x. Each holds up to HELD quads in registers, so that all but
// very long rows are read from memory once. Define KERNEL_PARAMS first.
#ifdef SUBGROUPS
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_KHR_shader_subgroup_shuffle : require
#endif
#include "epilogue.glsl"

const int X = 5, THREADS = 256;
INPUT(x, 5)

layout(local_size_x = THREADS) in;
layout(constant_id = 20) const int LANES = 32;
layout(constant_id = 21) const int HELD = 4;
layout(constant_id = 22) const bool LONG_ROWS = false;  // longer than the registers hold

#ifdef SUBGROUPS
layout(constant_id = 40) const int SUBGROUP_SIZE = 32;
#define THREAD int(gl_SubgroupID * SUBGROUP_SIZE + gl_SubgroupInvocationID & THREADS - 1u)
#else
const int SUBGROUP_SIZE = 1;
#define THREAD int(gl_LocalInvocationID.x & THREADS - 1u)
#endif

shared float exchange[THREADS];

int row;
vec4 held[HELD];

int column_of(int turn) { return 4 * (turn * LANES + THREAD % LANES); }

// Four neighbours, with `filler` past the row's end.
vec4 read_quad(int column, float filler) {
    int clamped = min(column, columns - 1 & ~3);
    vec4 values = READ_FLOATS(x, X, min(row, rows - 1), clamped, columns);
    return mix(vec4(filler), values, lessThan(column + ivec4(0, 1, 2, 3), ivec4(columns)));
}

void enter_row(float filler) {
    const int ROWS_AT_ONCE = THREADS / LANES;
    row = GROUP_INDEX * ROWS_AT_ONCE + THREAD / LANES;
    int matrix = 0;
    // A workgroup runs on into the next matrix, as each may have only a few rows.
    if (BATCH_RANK > 0) {
        int matrices = 1;
        [[unroll]] for (int axis = 0; axis < BATCH_RANK; axis++) matrices *= batch_shape[axis];
        matrix = min(quotient(row, rows), matrices - 1);
        row -= matrix * rows;
    }
    enter_batch(matrix);
    [[unroll]] for (int turn = 0; turn < HELD; turn++) {
        held[turn] = read_quad(column_of(turn), filler);
    }
}

// Runs `body` with `column` and `values` for each quad that this invocation is in charge of.
#define FOR_EACH_QUAD(filler, body)                                                             \
    [[unroll]] for (int turn = 0; turn < HELD; turn++) {                                        \
        int column = column_of(turn);                                                           \
        vec4 values = held[turn];                                                               \
        body;                                                                                   \
    }                                                                                           \
    if (LONG_ROWS) for (int column = column_of(HELD); column < columns; column += 4 * LANES) {  \
        vec4 values = read_quad(column, filler);                                                \
        body;                                                                                   \
    }

float combine(bool maximum, float a, float b) { return maximum ? max(a, b) : a + b; }

// The sum or the maximum over all invocations of the row, in each of them.
float across_row(bool maximum, vec4 values) {
    float value = combine(maximum, combine(maximum, values.x, values.y),
                          combine(maximum, values.z, values.w));
#ifdef SUBGROUPS
    // Written out, since NVIDIA's compiler may leave a loop of shuffles rolled.
    #define ACROSS(gap) \
        if (gap < min(LANES, SUBGROUP_SIZE)) \
            value = combine(maximum, value, subgroupShuffleXor(value, gap));
    ACROSS(1) ACROSS(2) ACROSS(4) ACROSS(8) ACROSS(16) ACROSS(32) ACROSS(64)
#endif
    // Then eight partial results at a time, through shared memory.
    [[unroll]] for (int gap = SUBGROUP_SIZE; gap < LANES; gap *= 8) {
        barrier();
        exchange[THREAD] = value;
        barrier();
        int span = min(8 * gap, LANES), first = THREAD / span * span + THREAD % gap;
        value = exchange[first];
        [[unroll]] for (int other = 1; other < 8; other++) {
            if (other * gap < span) value = combine(maximum, value, exchange[first + other * gap]);
        }
    }
    return value;
}

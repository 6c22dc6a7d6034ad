// What the matrix-vector shaders share: y = epilogue(norm(a) b), for a few rows of `a`.
//
// Rows of `a` and columns of `b` are contiguous, aligned, and a multiple of eight long. The norm is
// optional, and so are its gain and shift; it costs less to repeat in each workgroup than a barrier
// would. If GATED, `b` has twice the columns of y, and the second half gives the epilogue's second input.
// Declare SPAN first: how many neighbours along the sum an invocation takes at a time.
#define DEVICE_ROUNDING
#define KERNEL_PARAMS int channels, b_column_stride; float epsilon;
#include "epilogue.glsl"

const int A = 5;
INPUT(a, 5)
INPUT(b, 6)
INPUT(gain, 9)
INPUT(shift, 10)
#include "block_weights.glsl"

const int NO_NORM = 0, RMS_NORM = 1, LAYER_NORM = 2;

layout(local_size_x_id = 20) in;
layout(constant_id = 20) const int THREADS = 128;
layout(constant_id = 21) const int ROWS = 1;  // of a workgroup; at most four with a norm
layout(constant_id = 22) const int NORM = NO_NORM;
layout(constant_id = 23) const bool GATED = false;
#include "teams.glsl"

int first_row;
vec4 means = vec4(0.0), factors = vec4(1.0);  // by row

// Returns the workgroup's first column. Neighbours take other rows, and find `b` in the cache.
int enter_columns(int width) {
    int rest = GROUP_INDEX;
    first_row = take_coordinate(rest, ceil_div(rows, ROWS)) * ROWS;
    int tile = BATCH_RANK == 0 ? rest : take_coordinate(rest, ceil_div(columns, width));
    enter_batch(rest);
    return tile * width;
}

// Rows past the edge repeat the last one; their results are never stored.
int position_in_a(int row, int depth) { return row_start(A, min(first_row + row, rows - 1)) + depth; }

// For each row, the mean of its deviations from `means`, or of their squares.
vec4 row_means(bool squared) {
    const int AT_ONCE = 4;
    vec4 sums = vec4(0.0);
    for (int first = 4 * THREAD; first < channels; first += 4 * THREADS * AT_ONCE) {
        UNROLLED for (int i = 0; i < AT_ONCE * min(ROWS, 4); i++) {
            int row = i / AT_ONCE, depth = first + i % AT_ONCE * 4 * THREADS;
            vec4 deviations = a_load4(position_in_a(row, min(depth, channels - 4))) - means[row];
            sums[row] += depth < channels ? dot(deviations, squared ? deviations : vec4(1.0)) : 0.0;
        }
    }
    return team_sum(sums, THREADS) / channels;
}

void find_statistics() {
    if (NORM == LAYER_NORM) means = row_means(false);
    if (NORM != NO_NORM) factors = inversesqrt(row_means(true) + epsilon);
}

// One quad of the SPAN elements from `first` on. Two quads of halves share a load.
#define LOAD_QUAD(T, first, quad) (IS_HALF(T##_type) && SPAN > 4                               \
    ? half_of(T##_type, T##_quads[(T##_offset() + (first) >> 3) + (quad) / 2], (quad) % 2)     \
    : T##_load4((first) + 4 * (quad)))

vec4 half_of(uint type, uvec4 chunk, int which) {
    return unpack_halves(type, which == 0 ? chunk.xy : chunk.zw);
}

vec4 normalised(vec4 values, int row, int depth, int quad) {
    if (NORM == NO_NORM) return values;
    values = (values - means[row & 3]) * factors[row & 3];
    if (gain_type != ABSENT) values *= LOAD_QUAD(gain, depth, quad);
    return shift_type == ABSENT ? values : values + LOAD_QUAD(shift, depth, quad);
}

void finish_quad(int row, int column, vec4 results, vec4 partners, mat4 extras) {
    if (GATED) extras[0] = partners;
    finish(first_row + row, column, results, extras);
}

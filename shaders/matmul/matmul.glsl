// The operands of y = a b, for matrix products and for convolutions as implicit products.
//
// Both are read along the summed axis in aligned chunks of CHUNK elements (define it first). For a
// convolution, a row of `a` is an output pixel, a column of `b` an output channel, and the sum runs
// over the kernel's taps and each tap's channels; `a` is the channels-last image itself. A plain
// product is the case of one tap. Spatial axes are ordered x, y, z.
#define DEVICE_ROUNDING
#define KERNEL_PARAMS                                       \
    int channels, b_column_stride, b_tap_stride;            \
    ivec3 in_size, in_strides, out_size, stride, dilation, padding;
int result_index(int row, int column);
#define RESULT_INDEX result_index
#include "epilogue.glsl"

const int A = 5, B = 6;
INPUT(a, 5)
INPUT(b, 6)
#if CHUNK < 16  // Integer products have other uses for its slots.
#include "block_weights.glsl"
#endif

layout(constant_id = 10) const int SPATIAL_RANK = 0;
layout(constant_id = 11) const int KERNEL0 = 1;
layout(constant_id = 12) const int KERNEL1 = 1;
layout(constant_id = 13) const int KERNEL2 = 1;
layout(constant_id = 14) const bool RAGGED = false;  // whether a tap's last chunk is partial
const int TAPS = KERNEL0 * KERNEL1 * KERNEL2;

// Unless SPREAD2 is 0, a pixel's results become a block of SPREAD0 by SPREAD1 pixels in a larger
// image, each with SPREAD2 channels.
layout(constant_id = 17) const uint SPREAD0 = 1;
layout(constant_id = 18) const uint SPREAD1 = 1;
layout(constant_id = 19) const uint SPREAD2 = 0;

int result_index(int row, int column) {
    if (SPREAD2 == 0) return row_start(0, row) + column;
    uint line = uint(row) / uint(out_size.x), place = uint(column) / max(SPREAD2, 1u);
    uint pixel = (row + (line * (SPREAD1 - 1) + place / SPREAD0) * out_size.x) * SPREAD0;
    return int((pixel + place % SPREAD0) * row_strides[0] + column - place * SPREAD2);
}

int chunks_per_tap() { return ceil_div(channels, CHUNK); }
int total_chunks() { return TAPS * chunks_per_tap(); }

struct Row {
    int start;
    ivec3 corner;  // of the pixel's window in the image
};

struct Chunk {
    int a_offset, b_offset;
    ivec3 shift;   // of its tap from the corner
    int elements;  // how many belong to the sum: none past the end, and CHUNK or more for all
};

// Rows and columns past the edge repeat the last one; their results are never stored.
Row locate_row(int row) {
    row = min(row, rows - 1);
    if (SPATIAL_RANK == 0) return Row(row_start(A, row), ivec3(0));
    Row located = Row(origins[A], ivec3(0));
    [[unroll]] for (int axis = 0; axis < SPATIAL_RANK; axis++) {
        located.corner[axis] = take_coordinate(row, out_size[axis]) * stride[axis] - padding[axis];
        located.start += located.corner[axis] * in_strides[axis];
    }
    located.start += row * column_strides[A];  // The frame passes the stride between images here.
    return located;
}

int locate_column(int column) { return origins[B] + min(column, columns - 1) * b_column_stride; }

Chunk locate_chunk(int index) {
    if (TAPS == 1) return Chunk(index * CHUNK, index * CHUNK, ivec3(0), channels - index * CHUNK);
    int tap = index, channel = take_coordinate(tap, max(chunks_per_tap(), 1)) * CHUNK;
    uvec3 cell = uvec3(tap) / uvec3(1, KERNEL0, KERNEL0 * KERNEL1);
    cell %= uvec3(KERNEL0, KERNEL1, KERNEL2);
    ivec3 shift = ivec3(cell) * dilation, moved = shift * in_strides;
    return Chunk(channel + moved.x + moved.y + moved.z, channel + tap * b_tap_stride, shift,
                 tap < TAPS ? channels - channel : 0);
}

// Whether the row has data in this chunk, rather than padding.
bool has_data(Row row, Chunk chunk) {
    bvec3 inside = lessThan(uvec3(row.corner + chunk.shift), uvec3(in_size));
    // Not a loop, which NVIDIA's compiler may leave rolled in a long shader.
    return chunk.elements > 0 && (SPATIAL_RANK < 1 || inside.x) && (SPATIAL_RANK < 2 || inside.y)
        && (SPATIAL_RANK < 3 || inside.z);
}

// The next tile for a workgroup, and its batch. Tiles that run together form a squarish patch, so
// that they share operands in the cache.
ivec2 enter_tile(ivec2 size) {
    const int BAND = 8;
    int down = ceil_div(rows, size.x), across = ceil_div(columns, size.y);
    int rest = GROUP_INDEX, tile = BATCH_RANK == 0 ? rest : take_coordinate(rest, down * across);
    enter_batch(rest);
    int within = take_coordinate(tile, BAND * across), first = tile * BAND;
    int row = first + take_coordinate(within, min(BAND, down - first));
    return ivec2(row, within) * size;
}

#if CHUNK == 4
// What lies beyond the last channel may be anything, NaN too.
vec4 trimmed(vec4 values, Chunk chunk) {
    bvec4 summed = lessThan(ivec4(0, 1, 2, 3), ivec4(chunk.elements));
    return RAGGED ? mix(vec4(0.0), values, summed) : values;
}

vec4 load_a(Row row, Chunk chunk) {
    return has_data(row, chunk) ? trimmed(a_load4(row.start + chunk.a_offset), chunk) : vec4(0.0);
}

vec4 load_b(int column_start, Chunk chunk) {
    if (chunk.elements <= 0) return vec4(0.0);
    if (BITS != 0) return load_dequantized(column_start + (chunk.b_offset * BITS >> 3));
    return trimmed(b_load4(column_start + chunk.b_offset), chunk);
}

// Adds one row's chunk times four columns' chunks to their four sums.
void accumulate(inout vec4 sums, vec4 row, mat4 four_columns) {
    mat4 by_depth = transpose(four_columns);
    [[unroll]] for (int k = 0; k < 4; k++) sums = fma(vec4(row[k]), by_depth[k], sums);
}
#endif

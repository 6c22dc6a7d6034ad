// A two-dimensional convolution without stride or dilation, in float16 on matrix units. The
// operands are those of matmul_coopmat.comp, with channels in whole steps and at most three taps along x.
//
// A workgroup owns TILE_LINES lines of FRAGMENT_ROWS pixels. The patch of the image under them goes
// to shared memory once for every TILE_DEPTH channels, and all taps read it there. A subgroup's
// turn takes one fragment of channels and one column of the window, so that each line of the patch
// is loaded into registers once for all the lines of results that it adds to.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "packed_weights.glsl"
#define CHUNK 8
#include "matmul.glsl"

layout(local_size_x_id = 20) in;
layout(constant_id = 20) const int THREADS = 128;
layout(constant_id = 21) const int TILE_LINES = 16;
layout(constant_id = 22) const int TILE_COLUMNS = 64;
layout(constant_id = 23) const int SPARE = 1;  // chunks after each pixel, which spread them over all banks
layout(constant_id = 24) const int DOWN = 8;  // a subgroup's lines
layout(constant_id = 25) const int PART_COLUMNS = 32;
layout(constant_id = 26) const int SLICES = 1;  // subgroups that share a part, and split the depth
layout(constant_id = 27) const int STAGES = 1;  // A second copy of the patch saves a barrier.
layout(constant_id = 28) const int SHARED_CHUNKS = 1;

const int TILE_DEPTH = SLICES * FRAGMENT_DEPTH, CHUNKS = TILE_DEPTH / CHUNK, PIXEL = CHUNKS + SPARE;
const int PATCH_WIDTH = FRAGMENT_ROWS + KERNEL0 - 1;
const int PIXELS = (TILE_LINES + KERNEL1 - 1) * PATCH_WIDTH;
const int PIXELS_AT_ONCE = THREADS / CHUNKS, LOADS = (PIXELS + PIXELS_AT_ONCE - 1) / PIXELS_AT_ONCE;
const int ACROSS = PART_COLUMNS / FRAGMENT_COLUMNS, WEIGHTS = KERNEL1 * ACROSS;

#define PART (SUBGROUP / SLICES)
#define PART_LINE (PART / (TILE_COLUMNS / PART_COLUMNS) * DOWN)
#define PART_COLUMN (PART % (TILE_COLUMNS / PART_COLUMNS) * PART_COLUMNS)
#define SLICE_DEPTH (SUBGROUP % SLICES * FRAGMENT_DEPTH)

shared uvec4 staging[SHARED_CHUNKS];

const int PADDING = -1;
int my_pixels[LOADS], my_strips[ACROSS];  // These count chunks from the binding's start.
uvec4 next_pixels[LOADS], next_weights[WEIGHTS];
RIGHT weights[WEIGHTS];
SUMS sums[DOWN * ACROSS];

int my_pixel(int i) { return THREAD / CHUNKS + i * PIXELS_AT_ONCE; }
int patch_start(int channel) { return int(uint(channel) / TILE_DEPTH % STAGES) * PIXELS * PIXEL; }

void locate_patch(int image, ivec2 corner) {
    int start = a_offset() + origins[A] + image * column_strides[A];
    [[unroll]] for (int i = 0; i < LOADS; i++) {
        ivec2 place = corner + ivec2(my_pixel(i) % PATCH_WIDTH, my_pixel(i) / PATCH_WIDTH);
        bool inside = my_pixel(i) < PIXELS && all(lessThan(uvec2(place), uvec2(in_size)));
        int chunk = start + place.x * in_strides.x + place.y * in_strides.y >> 3;
        my_pixels[i] = inside ? chunk + THREAD % CHUNKS : PADDING;
    }
}

void fetch_patch(int channel) {
    bool is_summed = channel < channels;
    [[unroll]] for (int i = 0; i < LOADS; i++) {
        next_pixels[i] = uvec4(0);
        if (is_summed && my_pixels[i] != PADDING) next_pixels[i] = a_quads[my_pixels[i] + (channel >> 3)];
    }
}

void place_patch(int channel) {
    int start = patch_start(channel) + THREAD % CHUNKS;
    [[unroll]] for (int i = 0; i < LOADS; i++) {
        bool is_in_patch = (i + 1) * PIXELS_AT_ONCE <= PIXELS || my_pixel(i) < PIXELS;
        if (is_in_patch) staging[start + my_pixel(i) * PIXEL] = next_pixels[i];
    }
}

int weights_start(int channel, int tap_x, int i) {
    int depth = (i / ACROSS * KERNEL0 + tap_x) * channels + channel;
    return my_strips[i % ACROSS] + depth * (FRAGMENT_COLUMNS / CHUNK);
}

void fetch_weights(int channel, int tap_x) {
    if (in_invocation_order() && channel < channels) [[unroll]] for (int i = 0; i < WEIGHTS; i++) {
        next_weights[i] = b_quads[weights_start(channel, tap_x, i) + LANE];
    }
}

void take_weights(int channel, int tap_x) {
    [[unroll]] for (int i = 0; i < WEIGHTS; i++) {
        if (in_invocation_order()) weights[i] = from_my_chunk(next_weights[i]);
        else coopMatLoad(weights[i], b_quads, weights_start(channel, tap_x, i), FRAGMENT_DEPTH / CHUNK, BY_COLUMNS);
    }
}

void multiply(int start) {
    LEFT pixels[DOWN + KERNEL1 - 1];
    [[unroll]] for (int line = 0; line < KERNEL1 - 1; line++) {
        coopMatLoad(pixels[line], staging, start + line * PATCH_WIDTH * PIXEL, PIXEL, BY_ROWS);
    }
    [[unroll]] for (int down = 0; down < DOWN; down++) {
        int last = down + KERNEL1 - 1;
        coopMatLoad(pixels[last], staging, start + last * PATCH_WIDTH * PIXEL, PIXEL, BY_ROWS);
        [[unroll]] for (int tap = 0; tap < KERNEL1; tap++) [[unroll]] for (int j = 0; j < ACROSS; j++) {
            int sum = down * ACROSS + j;
            sums[sum] = coopMatMulAdd(pixels[down + tap], weights[tap * ACROSS + j], sums[sum]);
        }
    }
}

// The subgroup barriers pin the wait for loads, as in matmul_coopmat.comp.
void take_turn(int channel, int tap_x) {
    int mine = channel + SLICE_DEPTH;
    take_weights(mine, tap_x);
    subgroupBarrier();
    if (tap_x == 0) {
        if (STAGES == 1) barrier();
        place_patch(channel);
        barrier();
        fetch_patch(channel + TILE_DEPTH);
    }
    if (tap_x + 1 < KERNEL0) fetch_weights(mine, tap_x + 1);
    else fetch_weights(mine + TILE_DEPTH, 0);
    subgroupBarrier();
    multiply(patch_start(channel) + (PART_LINE * PATCH_WIDTH + tap_x) * PIXEL + SLICE_DEPTH / CHUNK);
    subgroupBarrier();
}

int lines_left;
#define IS_STORED(band, row, last_row) (band < lines_left && row <= last_row)
#include "store_fragments.glsl"

void main() {
    // Tiles that share a patch run together.
    int rest = GROUP_INDEX, first_column = take_coordinate(rest, ceil_div(columns, TILE_COLUMNS));
    first_column = first_column * TILE_COLUMNS + PART_COLUMN;
    ivec2 corner;
    corner.x = take_coordinate(rest, ceil_div(out_size.x, FRAGMENT_ROWS)) * FRAGMENT_ROWS;
    corner.y = take_coordinate(rest, ceil_div(out_size.y, TILE_LINES)) * TILE_LINES;
    int image = take_coordinate(rest, quotient(rows, out_size.x * out_size.y));
    enter_batch(rest);
    locate_patch(image, corner - padding.xy);
    [[unroll]] for (int j = 0; j < ACROSS; j++) {
        int column = min(first_column + j * FRAGMENT_COLUMNS, columns - 1) & -FRAGMENT_COLUMNS;
        my_strips[j] = locate_column(column) + b_offset() >> 3;
    }
    [[unroll]] for (int i = 0; i < DOWN * ACROSS; i++) sums[i] = SUMS(0.0);

    fetch_patch(0);
    fetch_weights(SLICE_DEPTH, 0);
    [[dont_unroll]] for (int channel = 0; channel < channels; channel += TILE_DEPTH) {
        take_turn(channel, 0);
        if (KERNEL0 > 1) take_turn(channel, 1);
        if (KERNEL0 > 2) take_turn(channel, 2);
    }
    barrier();

    int line = corner.y + PART_LINE, first_row = (image * out_size.y + line) * out_size.x;
    lines_left = out_size.y - line;
    finish_part(ivec2(first_row + corner.x, first_column), out_size.x, first_row + out_size.x - 1, out_size.x);
}

// A small separable filter in one pass: Gaussian blur, and with other weights box and Sobel filters.
//
// A workgroup stages a tile of x and its surroundings in shared memory, which settles borders,
// strides and alignment. Each invocation then takes four neighbours of a line (see scanlines.glsl) in
// BAND rows: it filters each staged row horizontally, and adds that to the rows it belongs to.
//
// PACKED is for uint8 and weights in sixteenths, such as 1-4-6-4-1. Every sum then fits in 16 bits,
// so one 32-bit operation serves two elements, and nothing is converted to or from float.
#version 450
#extension GL_GOOGLE_include_directive : require

const int MOST_TAPS = 11;

#define FILTER_PARAMS \
    float row_weights[MOST_TAPS], column_weights[MOST_TAPS]; \
    uint row_sixteenths[MOST_TAPS], column_sixteenths[MOST_TAPS];
#include "neighbours.glsl"

layout(constant_id = 2) const int ROW_TAPS = 1;
layout(constant_id = 3) const int COLUMN_TAPS = 1;
layout(constant_id = 4) const int CHANNELS = 1;
layout(constant_id = 5) const int SKEW = 0;  // staged before the first tap, to start on a whole quad
layout(constant_id = 6) const int BAND = 1;
layout(constant_id = 7) const bool PACKED = false;

const int QUADS = 32, BANDS = THREADS / QUADS;  // of y, in a tile
const int QUADS_READ = (SKEW + (COLUMN_TAPS - 1) * CHANNELS + 3) / 4 + 1;  // by an invocation, per row
const int PITCH = QUADS + QUADS_READ - 1, STAGED_ROWS = BANDS * BAND + ROW_TAPS - 1;
const int STAGED = PITCH * STAGED_ROWS, LOADS = (STAGED + THREADS - 1) / THREADS;
const uint ALTERNATE_BYTES = 0x00ff00ffu;

shared uint staged_bytes[PACKED ? STAGED : 1];
shared vec4 staged_floats[PACKED ? 1 : STAGED];

void stage_interior(int first_index) {
    uvec4 raw[LOADS];
    [[unroll]] for (int i = 0; i < LOADS; i++) {
        int row = min(i * THREADS + LOCAL_INDEX, STAGED - 1), quad = take_coordinate(row, PITCH);
        int index = first_index + row * x_strides[ROW] + 4 * quad;
        raw[i] = PACKED ? uvec4(x[index + x_offset() >> 2]) : x_raw4(index).low;
    }
    [[unroll]] for (int i = 0; i < LOADS; i++) {
        int slot = i * THREADS + LOCAL_INDEX;
        if (slot >= STAGED) continue;
        if (PACKED) staged_bytes[slot] = raw[i].x;
        else staged_floats[slot] = decode(x_type, raw[i]);
    }
}

void stage_anywhere(int top_row, int first_element) {
    const int MARGIN = 16;  // more columns than a tile starts before the image, so none is negative
    for (int slot = LOCAL_INDEX; slot < STAGED; slot += THREADS) {
        int row = slot, quad = take_coordinate(row, PITCH);
        uvec4 elements = uvec4(first_element + 4 * quad + MARGIN * CHANNELS + LANES);
        ivec4 columns = ivec4(elements / CHANNELS) - MARGIN, channels = ivec4(elements % CHANNELS);
        vec4 values = gather_with_border(top_row + row, columns, channels);
        if (PACKED) staged_bytes[slot] = join_bytes(uvec4(values));
        else staged_floats[slot] = values;
    }
}

// The staged elements `at` and `at + 2` from the start of a slot, in the halves of a word.
uint byte_pair(int slot, int at) {
    int shift = (at & 3) * 8;
    uint bytes = staged_bytes[slot + (at >> 2)] >> shift;
    if (shift >= 16) bytes |= staged_bytes[slot + (at >> 2) + 1] << 32 - shift;
    return bytes & ALTERNATE_BYTES;
}

void filter_bytes(int first_slot) {
    uvec2 sums[BAND];  // of the even lanes and the odd ones
    [[unroll]] for (int row = 0; row < BAND; row++) sums[row] = uvec2(0x00800080u);  // for rounding
    [[unroll]] for (int source = 0; source < BAND + ROW_TAPS - 1; source++) {
        uvec2 across = uvec2(0);
        [[unroll]] for (int tap = 0; tap < COLUMN_TAPS; tap++) {
            int slot = first_slot + source * PITCH, at = SKEW + tap * CHANNELS;
            across += column_sixteenths[tap] * uvec2(byte_pair(slot, at), byte_pair(slot, at + 1));
        }
        [[unroll]] for (int row = 0; row < BAND; row++) {
            int tap = source - row;
            if (tap >= 0 && tap < ROW_TAPS) sums[row] += row_sixteenths[tap] * across;
        }
    }
    int index = image * y_strides[IMAGE] + first_row * y_strides[ROW] + element + y_offset();
    [[unroll]] for (int row = 0; row < BAND; row++) {
        uint word = sums[row].x >> 8 & ALTERNATE_BYTES | sums[row].y & ~ALTERNATE_BYTES;
        if (Y_ACCESS != VECTOR) write_raw(first_row + row, quad_of(split_bytes(word)));
        else if (first_row + row < y_shape[ROW]) y[index + row * y_strides[ROW] >> 2] = word;
    }
}

void filter_floats(int first_slot) {
    vec4 sums[BAND];
    [[unroll]] for (int row = 0; row < BAND; row++) sums[row] = vec4(delta);
    [[unroll]] for (int source = 0; source < BAND + ROW_TAPS - 1; source++) {
        vec4 quads[QUADS_READ], across = vec4(0.0);
        [[unroll]] for (int i = 0; i < QUADS_READ; i++) {
            quads[i] = staged_floats[first_slot + source * PITCH + i];
        }
        [[unroll]] for (int tap = 0; tap < COLUMN_TAPS; tap++) {
            ivec4 at = SKEW + tap * CHANNELS + LANES, quad = at >> 2, lane = at & 3;
            across += column_weights[tap] * vec4(quads[quad.x][lane.x], quads[quad.y][lane.y],
                                                 quads[quad.z][lane.z], quads[quad.w][lane.w]);
        }
        [[unroll]] for (int row = 0; row < BAND; row++) {
            int tap = source - row;
            if (tap >= 0 && tap < ROW_TAPS) sums[row] += row_weights[tap] * across;
        }
    }
    [[unroll]] for (int row = 0; row < BAND; row++) write(first_row + row, sums[row]);
}

void main() {
    image = GROUP_INDEX;
    int tile_element = 4 * QUADS * take_coordinate(image, ceil_div(line_length(), 4 * QUADS));
    int tile_row = BANDS * BAND * take_coordinate(image, ceil_div(y_shape[ROW], BANDS * BAND));

    int top_row = tile_row - top, first_element = tile_element - left * CHANNELS - SKEW;
    bool is_interior = top_row >= 0 && top_row + STAGED_ROWS <= x_shape[ROW]
        && first_element >= 0 && first_element + 4 * PITCH <= x_shape[COLUMN] * CHANNELS;
    if (X_ACCESS == VECTOR && is_interior) stage_interior(row_offset(top_row) + first_element);
    else stage_anywhere(top_row, first_element);
    barrier();

    int band = LOCAL_INDEX, quad = take_coordinate(band, QUADS);
    element = tile_element + 4 * quad;
    first_row = tile_row + band * BAND;
    if (element >= line_length()) return;
    if (PACKED) filter_bytes(band * BAND * PITCH + quad);
    else filter_floats(band * BAND * PITCH + quad);
}

// Two batches of images, x and y, whose axes are image, row, column and channel.
//
// A line is the columns and channels of one row, flattened. An invocation computes four neighbours
// of a line, so three-channel pixels are stored as whole words too. y's lines are contiguous,
// unless SPACED. Define EXTRA_PARAMS for any parameters of your own.
#include "tensor.glsl"

const int IMAGE = 0, ROW = 1, COLUMN = 2, CHANNEL = 3, THREADS = 256;
const ivec4 LANES = ivec4(0, 1, 2, 3);

layout(local_size_x = THREADS) in;
layout(constant_id = 0) const uint X_ACCESS = STRIDED;
layout(constant_id = 1) const uint Y_ACCESS = STRIDED;
layout(constant_id = 9) const bool SPACED = false;  // whether y's pixels are quads with gaps between

OUTPUT(y, 0)
INPUT(x, 1)

PARAMS {
    ivec4 x_shape, x_strides, y_shape, y_strides;
    EXTRA_PARAMS
};

// The first of the four elements that this invocation writes.
int image, first_row, element;

int line_length() { return y_shape[COLUMN] * y_shape[CHANNEL]; }

// Gives each invocation `rows` rows. False for those beyond the last image.
bool locate(int rows) {
    image = GLOBAL_INDEX;
    element = 4 * take_coordinate(image, ceil_div(line_length(), 4));
    first_row = rows * take_coordinate(image, ceil_div(y_shape[ROW], rows));
    return image < y_shape[IMAGE];
}

// Lanes beyond the end of the line repeat the last element.
void split_lanes(out ivec4 columns, out ivec4 channels) {
    ivec4 elements = min(element + LANES, line_length() - 1);
    columns = ivec4(uvec4(elements) / uint(y_shape[CHANNEL]));
    channels = elements - columns * y_shape[CHANNEL];
}

int row_offset(int row) { return image * x_strides[IMAGE] + row * x_strides[ROW]; }

// With VECTOR access, the four indices are consecutive and aligned.
Quad gather_raw(uint access, ivec4 indices) {
    if (access == VECTOR) return x_raw4(indices.x);
    Quad quad;
    [[unroll]] for (int lane = 0; lane < 4; lane++) {
        uvec2 bits = x_raw(indices[lane]);
        quad.low[lane] = bits.x;
        quad.high[lane] = bits.y;
    }
    return quad;
}

vec4 gather(uint access, ivec4 indices) { return decode(x_type, gather_raw(access, indices).low); }

void write_raw(int row, Quad quad) {
    if (row >= y_shape[ROW]) return;
    int count = Y_ACCESS == VECTOR ? 4 : min(4, line_length() - element);
    int gaps = SPACED ? quotient(element, y_shape[CHANNEL]) * (y_strides[COLUMN] - y_shape[CHANNEL]) : 0;
    y_put(Y_ACCESS, image * y_strides[IMAGE] + row * y_strides[ROW] + element + gaps, 1, count, quad);
}

// Integers are rounded half up, as OpenCV's fixed-point arithmetic does.
void write(int row, vec4 values) {
    int count = row < y_shape[ROW] ? line_length() - element : 0;
    write_raw(row, quad_of(encode(y_type, IS_FLOAT(y_type) ? values : floor(values + 0.5), count)));
}

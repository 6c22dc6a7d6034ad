// Samples x at arbitrary positions: y[image, channel, point] = x[image, channel] at that point.
//
// Positions come from a grid, or from a matrix applied to each point's column and row. Here they are
// in the order (column, row, depth), and x has size 1 along the axes that it lacks. An invocation
// takes four channels of one point.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "tensor.glsl"
#include "border.glsl"

const int IMAGE = 0, CHANNEL = 1, POINT = 2;
const ivec4 LANES = ivec4(0, 1, 2, 3);
const float FAR = 16777216.0;  // Beyond this, floats skip pixels.
const float ROUNDING = 1.0 / 4194304.0;  // of a mapped position, relative to the sum of its terms
const float MOST_TIE_ERROR = 1.0 / 64.0;  // Far from the origin, whole positions must stay no ties.

layout(local_size_x = 256) in;
layout(constant_id = 0) const int TAPS = 1;  // along each axis: nearest, linear or cubic
layout(constant_id = 1) const int RANK = 2;
layout(constant_id = 2) const uint X_ACCESS = STRIDED;
layout(constant_id = 3) const uint Y_ACCESS = STRIDED;
layout(constant_id = 4) const bool INVERT = false;

OUTPUT(y, 0)
INPUT(x, 1)
INPUT(grid, 2)
INPUT(matrix, 3)

PARAMS {
    ivec3 y_shape, y_strides;
    ivec2 x_strides;  // of images and channels
    ivec3 sizes, strides;  // of x's other axes
    ivec3 source_strides;  // of the grid or the matrix
    vec3 spans;  // A grid value g stands for the position ((g + shift) * span + bias) / 2.
    vec4 fill;
    float shift, bias;
    int first_point, width, matrix_rows;
};

vec3 grid_position(int image, int point) {
    vec3 given = vec3(0.0);
    [[unroll]] for (int axis = 0; axis < RANK; axis++) {
        ivec3 at = ivec3(image, point, axis) * source_strides;
        given[axis] = grid_load(at.x + at.y + at.z);
    }
    precise vec3 position = ((given + shift) * spans + bias) * 0.5;
    return position;
}

// Scales such as 6 put whole rows halfway between two pixels, which float32 misses by up to `error`.
// As in OpenCV, such ties go to the even pixel in a perspective warp. In an affine one they go up,
// except from the image's far edges into a constant border.
vec2 nearest_pixel(vec2 position, vec2 error) {
    vec2 below = floor(position), halfway = below + 0.5;
    vec2 up = below + (BORDER == CONSTANT ? vec2(notEqual(below, vec2(sizes.xy - 1))) : vec2(1.0));
    vec2 of_ties = matrix_rows == 3 ? roundEven(halfway) : up;
    bvec2 is_tie = lessThanEqual(abs(position - halfway), min(error, MOST_TIE_ERROR));
    return mix(roundEven(position), of_ties, is_tie);
}

vec3 mapped_position(int image, int point) {
    mat3 transform = mat3(1.0);
    [[unroll]] for (int i = 0; i < 9; i++) {
        ivec3 at = ivec3(image, i / 3, i % 3) * source_strides;
        if (i / 3 < matrix_rows) transform[i % 3][i / 3] = matrix_load(at.x + at.y + at.z);
    }
    int row = first_point + point, column = take_coordinate(row, width);
    if (INVERT) transform = inverse(transform);
    vec3 target = vec3(column, row, 1.0), mapped = transform * target;
    vec2 position = matrix_rows == 3 ? mapped.xy / mapped.z : mapped.xy;
    if (TAPS > 1) return vec3(position, 0.0);

    vec3 magnitudes = mat3(abs(transform[0]), abs(transform[1]), abs(transform[2])) * target;
    return vec3(nearest_pixel(position, ROUNDING * magnitudes.xy / abs(mapped.z)), 0.0);
}

// Keys's cubic with a slope of -0.75 at distance 1, as in OpenCV and PyTorch.
vec4 tap_weights(float fraction) {
    if (TAPS < 4) return TAPS == 1 ? vec4(1.0) : vec4(1.0 - fraction, fraction, 0.0, 0.0);
    vec2 near = vec2(fraction, 1.0 - fraction);
    vec2 inner = (1.25 * near - 2.25) * near * near + 1.0, outer = -0.75 * near * near.yx * near.yx;
    return vec4(outer.x, inner, outer.y);
}

struct Taps {
    ivec4 offsets;
    vec4 weights;
    bvec4 exist;
};

Taps taps_along(int axis, vec3 positions) {
    if (axis >= RANK) return Taps(ivec4(0), vec4(1.0), bvec4(true));
    float position = is_nan(vec4(positions[axis])).x ? -FAR : clamp(positions[axis], -FAR, FAR);
    float whole = TAPS == 1 ? roundEven(position) : floor(position);
    ivec4 indices = int(whole) - int(TAPS == 4) + min(LANES, TAPS - 1);
    bvec4 exist = BORDER == CONSTANT ? is_inside(indices, sizes[axis]) : bvec4(true);
    return Taps(fold(indices, sizes[axis]) * strides[axis], tap_weights(position - whole), exist);
}

void main() {
    // Neighbouring invocations write neighbouring memory.
    int image = GLOBAL_INDEX, quads = ceil_div(y_shape[CHANNEL], 4), channel = 0;
    bool channels_last = y_strides[CHANNEL] == 1;
    if (channels_last) channel = 4 * take_coordinate(image, quads);
    int point = take_coordinate(image, y_shape[POINT]);
    if (!channels_last) channel = 4 * take_coordinate(image, quads);
    if (image >= y_shape[IMAGE]) return;

    vec3 position = grid_type == ABSENT ? mapped_position(image, point) : grid_position(image, point);
    Taps across = taps_along(0, position), down = taps_along(1, position);
    Taps deep = taps_along(2, position);
    int count = min(4, y_shape[CHANNEL] - channel);
    int origin = image * x_strides[IMAGE] + channel * x_strides[CHANNEL];
    vec4 sum = vec4(0.0);
    for (int k = 0; k < (RANK > 2 ? TAPS : 1); k++) {
        [[unroll]] for (int j = 0; j < (RANK > 1 ? TAPS : 1); j++) {
            [[unroll]] for (int i = 0; i < TAPS; i++) {
                int index = origin + deep.offsets[k] + down.offsets[j] + across.offsets[i];
                vec4 values = decode(x_type, x_fetch(X_ACCESS, index, x_strides[CHANNEL], count).low);
                bool exists = deep.exist[k] && down.exist[j] && across.exist[i];
                sum += deep.weights[k] * down.weights[j] * across.weights[i] * (exists ? values : fill);
            }
        }
    }
    ivec3 at = ivec3(image, channel, point) * y_strides;
    Quad raw = quad_of(encode(y_type, sum, count));
    y_put(Y_ACCESS, at.x + at.y + at.z, y_strides[CHANNEL], count, raw);
}

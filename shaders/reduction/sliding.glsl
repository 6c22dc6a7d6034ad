// What shaders with a sliding window share. Tensors have a batch, channels and three spatial axes,
// in any strides, and the result is y. Vectors list the spatial axes outermost first.
//
// A work item is four channels at one position of y. Items follow y's order in memory.
// Define EXTRA_PARAMS for any parameters of your own.
#include "tensor.glsl"

layout(constant_id = 0) const bool CHANNELS_LAST = false;
layout(constant_id = 1) const uint X_ACCESS = STRIDED;
layout(constant_id = 2) const uint Y_ACCESS = STRIDED;

OUTPUT(y, 0)
INPUT(x, 1)

PARAMS {
    ivec3 kernel, steps, dilations, pads_before, pads_after;
    ivec3 x_size, x_strides, y_size, y_strides;
    ivec3 piece_start, piece_size;  // the part of y that is bound
    int x_shift;                    // from the start of x's planes to the part that is bound
    int x_batch_stride, x_channel_stride, y_batch_stride, y_channel_stride;
    int channels, items;
    EXTRA_PARAMS
};

int image, channel, lanes;
ivec3 position;

int weigh(ivec3 a, ivec3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
int volume(ivec3 size) { return size.x * size.y * size.z; }
bool within(ivec3 at, ivec3 size) { return all(lessThan(uvec3(at), uvec3(size))); }

ivec3 take_coordinates(inout int index, ivec3 size) {
    ivec3 result;
    [[unroll]] for (int axis = 2; axis >= 0; axis--) result[axis] = take_coordinate(index, size[axis]);
    return result;
}

void locate(int item) {
    if (CHANNELS_LAST) channel = 4 * take_coordinate(item, channels + 3 >> 2);
    position = piece_start + take_coordinates(item, piece_size);
    if (!CHANNELS_LAST) channel = 4 * take_coordinate(item, channels + 3 >> 2);
    image = item;
    lanes = min(4, channels - channel);
}

// The item's channels of x, `offset` elements into their planes.
vec4 read(int offset) {
    int index = image * x_batch_stride + channel * x_channel_stride + offset - x_shift;
    if (X_ACCESS == VECTOR) return x_load4(index);
    return decode(x_type, x_fetch(X_ACCESS, index, x_channel_stride, lanes).low);
}

void write(uvec4 raw) {
    int index = image * y_batch_stride + channel * y_channel_stride + weigh(position - piece_start, y_strides);
    y_put(Y_ACCESS, index, y_channel_stride, lanes, quad_of(raw));
}

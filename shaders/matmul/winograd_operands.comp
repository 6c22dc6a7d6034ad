// y = the 16 combinations of each 4 x 4 patch of an image, or of each 3 x 3 filter, that Winograd's
// F(2 x 2, 3 x 3) multiplies. See winograd_results.comp.
//
// `x` is (images or filters, height, width, channels), with channels in aligned quads. y is dense:
// (16, patches, channels). Patches overlap by two pixels. An invocation takes one quad of one patch.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "tensor.glsl"

OUTPUT(y, 0)
INPUT(x, 1)

layout(local_size_x = 128) in;
layout(constant_id = 0) const bool OF_FILTERS = false;

PARAMS {
    int patches, quads, image_stride;
    ivec2 size, strides, padding, grid;  // x, then y; `grid` counts the patches of one image
};

mat4 combined(mat4 line) {
    if (!OF_FILTERS) return mat4(line[0] - line[2], line[1] + line[2], line[2] - line[1], line[1] - line[3]);
    vec4 ends = line[0] + line[2];
    return mat4(line[0], 0.5 * (ends + line[1]), 0.5 * (ends - line[1]), line[2]);
}

void main() {
    int place = GLOBAL_INDEX, quad = take_coordinate(place, quads), image = place;
    if (place >= patches) return;
    ivec2 corner;
    corner.x = 2 * take_coordinate(image, grid.x) - padding.x;
    corner.y = 2 * take_coordinate(image, grid.y) - padding.y;
    mat4 lines[4];
    [[unroll]] for (int down = 0; down < 4; down++) {
        [[unroll]] for (int across = 0; across < 4; across++) {
            ivec2 pixel = corner + ivec2(across, down), moved = pixel * strides;
            bool inside = all(lessThan(uvec2(pixel), uvec2(size)));
            lines[down][across] = inside ? x_load4(image * image_stride + moved.x + moved.y + 4 * quad) : vec4(0.0);
        }
        lines[down] = combined(lines[down]);
    }
    [[unroll]] for (int across = 0; across < 4; across++) {
        mat4 column = combined(mat4(lines[0][across], lines[1][across], lines[2][across], lines[3][across]));
        [[unroll]] for (int down = 0; down < 4; down++) {
            y_store4(4 * ((4 * down + across) * patches * quads + GLOBAL_INDEX), column[down]);
        }
    }
}

// What filters share: reading x anywhere, within its edges or beyond.
//
// The kernel's first tap for y's pixel (0, 0) lies `top` rows above and `left` columns before x's.
#define EXTRA_PARAMS FILTER_PARAMS int top, left; float border_value, delta;
#include "scanlines.glsl"
#include "border.glsl"

vec4 gather_with_border(int row, ivec4 columns, ivec4 channels) {
    ivec4 indices = row_offset(fold(ivec4(row), x_shape[ROW]).x)
        + fold(columns, x_shape[COLUMN]) * x_strides[COLUMN] + channels * x_strides[CHANNEL];
    vec4 values = gather(STRIDED, indices);
    if (BORDER != CONSTANT) return values;
    bvec4 inside = both(is_inside(ivec4(row), x_shape[ROW]), is_inside(columns, x_shape[COLUMN]));
    return mix(vec4(border_value), values, inside);
}

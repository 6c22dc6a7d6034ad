// y = epilogue(a convolution with 3 x 3 filters), from the `products` of winograd_operands.comp's results.
//
// Winograd's F(2 x 2, 3 x 3) makes four pixels with 16 multiplications in place of 36. `products` is
// dense: (16, patches, columns). An invocation takes one quad of one patch. A result depends only on
// its own window, but the differences turn an infinity there into NaN, and may overflow. So what is
// not finite is summed again from `a` and `b`, as matmul.glsl has them.
#version 450
#extension GL_GOOGLE_include_directive : require

#define CHUNK 4
#include "matmul.glsl"

INPUT(products, 9)

layout(local_size_x = 128) in;

mat2x4 combined(mat4 line) { return mat2x4(line[0] + line[1] + line[2], line[1] - line[2] - line[3]); }

vec4 summed_directly(int row, int column) {
    Row pixel = locate_row(row);
    vec4 sums = vec4(0.0);
    [[dont_unroll]] for (int index = 0; index < total_chunks(); index++) {
        Chunk chunk = locate_chunk(index);
        mat4 right;
        [[unroll]] for (int j = 0; j < 4; j++) right[j] = load_b(locate_column(column + j), chunk);
        accumulate(sums, load_a(pixel, chunk), right);
    }
    return sums;
}

void main() {
    enter_batch(0);
    ivec2 grid = out_size.xy + 1 >> 1, corner;
    int images = quotient(rows, out_size.x * out_size.y), plane = images * grid.x * grid.y * columns;
    int image = GLOBAL_INDEX, column = 4 * take_coordinate(image, columns >> 2);
    corner.x = 2 * take_coordinate(image, grid.x);
    corner.y = 2 * take_coordinate(image, grid.y);
    if (image >= images) return;
    mat4 left, right;
    [[unroll]] for (int down = 0; down < 4; down++) {
        mat4 line;
        [[unroll]] for (int i = 0; i < 4; i++) line[i] = products_load4((4 * down + i) * plane + 4 * GLOBAL_INDEX);
        mat2x4 pair = combined(line);
        left[down] = pair[0];
        right[down] = pair[1];
    }
    mat2x4 first = combined(left), second = combined(right);
    mat4 waiting = mat4(first[0], second[0], first[1], second[1]);
    [[dont_unroll]] for (int i = 0; i < 4; i++) {
        vec4 sums = waiting[0];
        waiting = mat4(waiting[1], waiting[2], waiting[3], sums);
        ivec2 pixel = corner + ivec2(i & 1, i >> 1);
        if (any(greaterThanEqual(pixel, out_size.xy))) continue;
        int row = (image * out_size.y + pixel.y) * out_size.x + pixel.x;
        if (!all(is_finite(sums))) sums = summed_directly(row, column);
        finish(row, column, sums, fetch_extras(row, column));
    }
}

// One pass of Stockham's fast Fourier transform, with any radix, along the middle axis of
// (rows, points, 1 or 2). The last axis holds real and imaginary parts, and y is dense.
//
// Each invocation sums the terms of one point of y. Earlier passes have made transforms of length
// `done`, and this one joins `radix` of them.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "tensor.glsl"

layout(local_size_x = 256) in;

OUTPUT(y, 0)
INPUT(x, 1)
INPUT(roots, 2)  // of unity, as `points` pairs

PARAMS {
    int points, done, radix;
    int first_term, end_term;  // a long sum takes several dispatches, which add to y
    int x_points, x_parts, y_points, y_parts;
    int x_row_stride, x_point_stride, x_part_stride;
    int items;
    bool is_half_spectrum;  // x's second half is the conjugate of its first
    float scale;
};

vec2 read(int row, int point) {
    bool mirrored = is_half_spectrum && 2 * point > points;
    if (mirrored) point = points - point;
    if (point >= x_points) return vec2(0.0);
    int index = row * x_row_stride + point * x_point_stride;
    float imaginary = x_parts == 2 ? x_load(index + x_part_stride) : 0.0;
    return vec2(x_load(index), mirrored ? -imaginary : imaginary);
}

// (a * b) % points, where the product would overflow.
int multiply_modulo(int a, int b) {
    uint result = 0;
    for (int bit = findMSB(a); bit >= 0; bit--) {
        result = (2 * result % points + (a >> bit & 1) * b) % points;
    }
    return int(result);
}

void main() {
    if (GLOBAL_INDEX >= items) return;
    int row = GLOBAL_INDEX, block = take_coordinate(row, y_points);
    int frequency = take_coordinate(block, done * radix);
    int first = block * done + int(uint(frequency) % uint(done)), spacing = quotient(points, radix);
    int turn = frequency * quotient(spacing, done), angle = multiply_modulo(first_term, turn);

    // Compensated, since a large prime radix makes a long sum.
    precise vec2 sum = vec2(0.0), lost = vec2(0.0);
    for (int term = first_term; term < end_term; term++) {
        vec2 value = read(row, first + term * spacing);
        vec2 root = vec2(roots_load(2 * angle), roots_load(2 * angle + 1));
        precise vec2 product = fma(value.xx, root, fma(value.yy, vec2(-root.y, root.x), lost));
        precise vec2 total = sum + product;
        lost = product - (total - sum);
        sum = total;
        angle += angle + turn < points ? turn : turn - points;
    }
    for (int part = 0; part < y_parts; part++) {
        int index = GLOBAL_INDEX * y_parts + part;
        y_store(index, sum[part] * scale + (first_term > 0 ? y_load(index) : 0.0));
    }
}

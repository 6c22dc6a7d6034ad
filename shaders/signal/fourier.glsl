// One pass of Stockham's fast Fourier transform, with any radix, along the middle axis of
// (rows, points, 1 or 2). The last axis holds real and imaginary parts, and y is dense.
//
// Each invocation sums the terms of one point of y. Earlier passes have made transforms of length
// `done`, and this one joins `radix` of them.
#include "real.glsl"

layout(local_size_x = 256) in;

OUTPUT(y, 0)
INPUT(x, 1)
INPUT(roots, 2)  // of unity, as `points` pairs
INPUT(before, 3)  // optional: a complex factor for each point of x
INPUT(after, 4)  // likewise for y

PARAMS {
    int points, done, radix;
    int x_points, x_parts, y_points, y_parts;  // Points beyond those of x are zero.
    int x_row_stride, x_point_stride, x_part_stride;
    int items;
    int mirrored_points;  // If not 0, x is the first half of a real signal's spectrum this long.
    int divisor;
};

#define PAIR(T, index) real2(LOAD(T, 2 * (index)), LOAD(T, 2 * (index) + 1))

real2 times(real2 a, real2 b) { return a.x * b + a.y * real2(-b.y, b.x); }

real2 read(int row, int point) {
    bool is_mirrored = point < mirrored_points && 2 * point > mirrored_points;
    int stored = is_mirrored ? mirrored_points - point : point;
    if (stored >= x_points) return real2(0);
    int index = row * x_row_stride + stored * x_point_stride;
    real imaginary = x_parts == 2 ? LOAD(x, index + x_part_stride) : 0;
    real2 value = real2(LOAD(x, index), is_mirrored ? -imaginary : imaginary);
    if (before_type != ABSENT) value = times(value, PAIR(before, point));
    return value;
}

void main() {
    if (GLOBAL_INDEX >= items) return;
    int row = GLOBAL_INDEX, point = take_coordinate(row, y_points), block = point;
    int frequency = take_coordinate(block, done * radix);
    int first = block * done + int(uint(frequency) % uint(done)), spacing = quotient(points, radix);
    int turn = frequency * quotient(spacing, done), angle = 0;

    // Compensated, since a large prime radix makes a long sum.
    precise real2 sum = real2(0), lost = real2(0);
    for (int term = 0; term < radix; term++) {
        real2 value = read(row, first + term * spacing), root = PAIR(roots, angle);
        precise real2 product = fma(value.xx, root, fma(value.yy, real2(-root.y, root.x), lost));
        precise real2 total = sum + product;
        lost = product - (total - sum);
        sum = total;
        angle += angle + turn < points ? turn : turn - points;
    }
    real2 result = sum / real(divisor);
    if (after_type != ABSENT) result = times(result, PAIR(after, point));
    for (int part = 0; part < y_parts; part++) STORE(y, GLOBAL_INDEX * y_parts + part, result[part]);
}

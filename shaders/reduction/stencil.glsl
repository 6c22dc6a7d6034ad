// y = epilogue(what `combine` makes of each window of x), one channel at a time.
//
// An invocation computes ROWS x RUN quads of results, whose windows share most of what they read.
// A quad is four channels of a channels-last image, where y is a batch of (pixel, channel). If
// PLANAR, it is four neighbours along x, and y is a batch of planes. Axes are ordered x, y, z.
//
// Define STENCIL_PARAMS and WEIGHTED first, and the functions declared below afterwards.
#define DEVICE_ROUNDING
#define KERNEL_PARAMS                                               \
    ivec3 in_size, in_strides, out_size, stride, dilation, padding; \
    int items, abreast, channel_blocks;                                            \
    STENCIL_PARAMS
#include "epilogue.glsl"

const int X = 5;
INPUT(x, 5)

layout(local_size_x = 128) in;
layout(constant_id = 10) const bool PLANAR = false;
layout(constant_id = 11) const int KERNEL0 = 1;
layout(constant_id = 12) const int KERNEL1 = 1;
layout(constant_id = 13) const int KERNEL2 = 1;
layout(constant_id = 14) const int RUN = 4;
layout(constant_id = 15) const int ROWS = 1;
// Along x and y, where results or taps share what is read. Otherwise 1.
layout(constant_id = 16) const int STRIDE0 = 1;
layout(constant_id = 17) const int STRIDE1 = 1;
layout(constant_id = 18) const int DILATION = 1;  // along x
layout(constant_id = 19) const int UNROLLED_TAPS = 1;
layout(constant_id = 20) const int UNROLLED_LINES = 1;
// Whether the lines of planes are whole aligned quads, and then how far into one windows start.
layout(constant_id = 21) const bool ALIGNED = true;
layout(constant_id = 22) const int SKEW = 0;

layout(constant_id = 23) const bool PREFETCH = false;

const int PIXELS = PLANAR ? 4 : 1;  // in a quad
const int LINES = (ROWS - 1) * STRIDE1 + KERNEL1;
const int SPAN = (SKEW + (RUN * PIXELS - 1) * STRIDE0 + (UNROLLED_TAPS - 1) * DILATION) / PIXELS + 1;
// Then each invocation's columns of padding are the same in every line, and are filled only once.
const bool LINE_BY_LINE = UNROLLED_LINES > 1 ? false : UNROLLED_TAPS == KERNEL0;

vec4 padding_value();
vec4 prepare(vec4 values);  // once for each element that is read
vec4 tap_weights(int kernel_line, int first_tap, int tap);
vec4 combine(vec4 total, vec4 values, vec4 weights);
vec4 complete(vec4 total, ivec3 pixel);

int channel;  // the first of four, or 0 if PLANAR
uvec4 words[SPAN];  // as loaded, since converting within a condition would wait for each load
vec4 line[SPAN];

void fill_with_padding() {
    uvec4 raw = raw_of(x_type, quad_of(padding_value())).low;
    [[unroll]] for (int i = 0; i < SPAN; i++) {
        words[i] = ALIGNED && IS_HALF(x_type) ? join_shorts(raw).xyxy : raw;
    }
}

bool has_line(ivec3 at) { return uint(at.y) < uint(in_size.y) && uint(at.z) < uint(in_size.z); }

void load_line(ivec3 first, uint width) {
    int start = x_offset() + origins[X] + channel + first.y * in_strides.y + first.z * in_strides.z;
    first.x -= SKEW;
    start += first.x * (PLANAR ? 1 : in_strides.x);
    [[unroll]] for (int i = 0; i < SPAN; i++) {
        int at = first.x + i * PIXELS, quad = (start >> 2) + i * (PLANAR ? 1 : in_strides.x >> 2);
        if (!ALIGNED) [[unroll]] for (int lane = 0; lane < 4; lane++) {
            if (uint(at + lane) < width) words[i][lane] = x_raw(start - x_offset() + 4 * i + lane).x;
        } else if (uint(at) < width) {
            if (IS_HALF(x_type)) words[i].xy = x_pairs[quad];
            else words[i] = x_quads[quad];
        }
    }
}

void unpack_line() {
    [[unroll]] for (int i = 0; i < SPAN; i++) {
        bool is_packed = ALIGNED && IS_HALF(x_type);
        line[i] = prepare(is_packed ? unpack_halves(x_type, words[i].xy) : decode(x_type, words[i]));
    }
}

// What one of the unrolled taps covers for the i-th quad of a run.
vec4 under(int i, int tap) {
    if (!PLANAR) return line[i * STRIDE0 + tap * DILATION];
    vec4 values;
    [[unroll]] for (int lane = 0; lane < 4; lane++) {
        int at = SKEW + (4 * i + lane) * STRIDE0 + tap * DILATION;
        values[lane] = line[at >> 2][at & 3];
    }
    return values;
}

// The invocation's first result. Neighbours read neighbouring memory, and then the rows below, so
// that a workgroup's windows overlap in its own cache.
ivec3 locate(int item) {
    int runs = ceil_div(out_size.x, RUN * PIXELS), bands = ceil_div(out_size.y, ROWS);
    ivec3 first;
    if (PLANAR) {
        channel = 0;
        first.x = take_coordinate(item, runs);
        first.y = take_coordinate(item, bands);
    } else {
        channel = 4 * take_coordinate(item, abreast);
        first.y = take_coordinate(item, bands);
        channel += 4 * abreast * take_coordinate(item, channel_blocks);
        first.x = take_coordinate(item, runs);
    }
    first.z = take_coordinate(item, out_size.z);
    enter_batch(item);
    return first * ivec3(RUN * PIXELS, ROWS, 1);
}

// The row and the column of y.
ivec2 place(ivec3 pixel) {
    int row = pixel.z * out_size.y + pixel.y;
    return PLANAR ? ivec2(row, pixel.x) : ivec2(row * out_size.x + pixel.x, channel);
}

void main() {
    if (GLOBAL_INDEX >= items) return;
    ivec3 first = locate(GLOBAL_INDEX), corner = first * stride - padding;
    mat4 first_extras = fetch_extras(place(first).x, place(first).y);
    vec4 totals[ROWS * RUN];
    [[unroll]] for (int i = 0; i < ROWS * RUN; i++) totals[i] = prepare(padding_value());
    fill_with_padding();

    for (int z = 0; z < KERNEL2; z++)
    for (int first_line = 0; first_line < LINES; first_line += UNROLLED_LINES)
    for (int first_tap = 0; first_tap < KERNEL0; first_tap += UNROLLED_TAPS)
    [[unroll]] for (int next = 0; next < UNROLLED_LINES; next++) {
        ivec3 at = corner + ivec3(first_tap, first_line + next, z) * dilation;
        bool inside = has_line(at);
        if (PREFETCH && LINE_BY_LINE && KERNEL1 > 1) {
            if (first_line == 0 && inside) load_line(at, in_size.x);
            unpack_line();
            at.y += dilation.y;
            if (first_line + 1 < LINES && has_line(at)) load_line(at, in_size.x);
            if (!inside) continue;
        } else {
        if (LINE_BY_LINE && KERNEL1 > 1 && !inside) continue;
        if (!LINE_BY_LINE || KERNEL1 == 1) fill_with_padding();
        load_line(at, inside ? in_size.x : 0);
        unpack_line();
        }
        #define FOR_EACH_TAP(first) [[unroll]] for (int tap = first; tap < UNROLLED_TAPS; tap++) \
            if (tap < KERNEL0 % UNROLLED_TAPS || first_tap + tap < KERNEL0)

        vec4 across[RUN];  // Without weights, all rows share what this line gives.
        if (!WEIGHTED) [[unroll]] for (int i = 0; i < RUN; i++) {
            across[i] = under(i, 0);
            FOR_EACH_TAP(1) across[i] = combine(across[i], under(i, tap), vec4(1.0));
        }
        [[unroll]] for (int row = 0; row < ROWS; row++) {
            int kernel_line = first_line + next - row * STRIDE1, own = row * RUN;
            if (ROWS > 1 && uint(kernel_line) >= uint(KERNEL1)) continue;
            if (!WEIGHTED) [[unroll]] for (int i = 0; i < RUN; i++) {
                totals[own + i] = combine(totals[own + i], across[i], vec4(1.0));
            } else FOR_EACH_TAP(0) {
                vec4 weights = tap_weights(z * KERNEL1 + kernel_line, first_tap, tap);
                [[unroll]] for (int i = 0; i < RUN; i++) {
                    totals[own + i] = combine(totals[own + i], under(i, tap), weights);
                }
            }
        }
    }

    [[unroll]] for (int row = 0; row < ROWS; row++) {
        mat4 extras[RUN];
        [[unroll]] for (int i = 0; i < RUN; i++) {
            ivec2 at = place(first + ivec3(i * PIXELS, row, 0));
            extras[i] = fetch_extras(at.x, at.y, first_extras, !PLANAR);
        }
        [[unroll]] for (int i = 0; i < RUN; i++) {
            ivec3 pixel = first + ivec3(i * PIXELS, row, 0);
            vec4 results = apply_epilogue(complete(totals[row * RUN + i], pixel), extras[i]);
            ivec2 at = place(pixel);
            if (pixel.x < out_size.x && pixel.y < out_size.y) write_inside(at.x, at.y, results);
        }
    }
}

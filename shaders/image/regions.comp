// Pools rectangles of NCHW feature maps into bins: y[region, channel, bin row, bin column].
//
// A box is (x1, y1, x2, y2), and `images` says which map it lies in. An invocation takes one element
// of y, and goes through its bin four columns at a time.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "tensor.glsl"
#include "basic_ops.glsl"

// Of bilinear samples: their mean, or the largest of their weighted corners. Or the largest pixel.
const uint SAMPLE_MEAN = 0, CORNER_MAXIMUM = 1, PIXEL_MAXIMUM = 2;
const int IMAGE = 0, CHANNEL = 1, ROW = 2, COLUMN = 3;
const vec4 LANES = vec4(0.0, 1.0, 2.0, 3.0);

layout(local_size_x = 256) in;
layout(constant_id = 0) const uint POOLING = SAMPLE_MEAN;

OUTPUT(y, 0)
INPUT(x, 1)
INPUT(boxes, 2)
INPUT(images, 3)

PARAMS {
    ivec4 y_shape, y_strides, x_shape, x_strides;
    ivec2 boxes_strides;
    int images_stride;
    float scale, shift, smallest_side;
    int samples;  // along each side of a bin, or 0 for about one to a pixel
};

// All pairs below are (column, row).
vec2 map_size() { return vec2(x_shape[COLUMN], x_shape[ROW]); }
vec2 exact_quotient(vec2 a, vec2 b) { return divide(a.xyxy, b.xyxy).xy; }

int plane;  // where this invocation's channel of its map starts

// Coordinates are clamped to the map.
vec4 pixels(float row, vec4 columns) {
    ivec4 at = plane + clamp(int(row), 0, x_shape[ROW] - 1) * x_strides[ROW]
        + clamp(ivec4(columns), 0, x_shape[COLUMN] - 1) * x_strides[COLUMN];
    return vec4(x_load(at.x), x_load(at.y), x_load(at.z), x_load(at.w));
}

float largest(vec4 values) { return max(max(values.x, values.y), max(values.z, values.w)); }

float pool_pixels(vec4 box, vec2 bin, vec2 bins) {
    box = sign(box) * floor(abs(box) + 0.5);
    vec2 side = exact_quotient(max(box.zw - box.xy + 1.0, 1.0), bins);
    vec2 first = clamp(box.xy + floor(bin * side), vec2(0.0), map_size());
    vec2 end = clamp(box.xy + ceil((bin + 1.0) * side), vec2(0.0), map_size());
    vec4 best = vec4(-INFINITY);
    for (float row = first.y; row < end.y; row++) {
        for (float column = first.x; column < end.x; column += 4.0) {
            best = max(best, pixels(row, min(column + LANES, end.x - 1.0)));
        }
    }
    return all(lessThan(first, end)) ? largest(best) : 0.0;
}

// Four samples of a row. Those more than a pixel outside the map are 0.
vec4 sample_row(float row, vec4 columns) {
    bvec4 counts = both(greaterThanEqual(columns, vec4(-1.0)), lessThanEqual(columns, map_size().xxxx));
    if (row < -1.0 || row > map_size().y) counts = bvec4(false);
    row = clamp(row, 0.0, map_size().y - 1.0);
    columns = clamp(columns, 0.0, map_size().x - 1.0);
    float down = fract(row);
    vec4 right = fract(columns);
    vec4 a = (1.0 - down) * (1.0 - right) * pixels(row, columns);
    vec4 b = (1.0 - down) * right * pixels(row, columns + 1.0);
    vec4 c = down * (1.0 - right) * pixels(row + 1.0, columns);
    vec4 d = down * right * pixels(row + 1.0, columns + 1.0);
    return mix(vec4(0.0), POOLING == SAMPLE_MEAN ? a + b + c + d : max(max(a, b), max(c, d)), counts);
}

float pool_samples(vec4 box, vec2 bin, vec2 bins) {
    vec2 side = exact_quotient(max(box.zw - box.xy, smallest_side), bins);
    vec2 counts = samples > 0 ? vec2(samples) : ceil(side), step = side / max(counts, 1.0);
    vec2 origin = box.xy - shift + bin * side + 0.5 * step, first = vec2(0.0);
    ivec2 visited = ivec2(samples);
    if (samples == 0) {
        // However large the box, visit only the samples within the map and a few zeros around it.
        first = clamp(floor((-2.0 - origin) / step), vec2(0.0), max(counts - 1.0, 0.0));
        visited = ivec2(clamp(counts - first, vec2(0.0), 2.0 * map_size() + 12.0));
    }
    vec4 result = vec4(POOLING == SAMPLE_MEAN ? 0.0 : -INFINITY);
    for (int j = 0; j < visited.y; j++) {
        float row = origin.y + (first.y + j) * step.y;
        for (int i = 0; i < visited.x; i += 4) {
            vec4 values = sample_row(row, origin.x + (first.x + i + LANES) * step.x);
            vec4 updated = POOLING == SAMPLE_MEAN ? result + values : max(result, values);
            result = mix(result, updated, lessThan(i + LANES, vec4(visited.x)));
        }
    }
    if (min(visited.x, visited.y) <= 0) return 0.0;
    return POOLING == SAMPLE_MEAN ? dot(result, vec4(1.0)) / (counts.x * counts.y) : largest(result);
}

void main() {
    // Neighbouring invocations write neighbouring memory.
    int region = GLOBAL_INDEX, channel = 0;
    bool channels_last = y_strides[CHANNEL] == 1;
    if (channels_last) channel = take_coordinate(region, y_shape[CHANNEL]);
    int column = take_coordinate(region, y_shape[COLUMN]), row = take_coordinate(region, y_shape[ROW]);
    if (!channels_last) channel = take_coordinate(region, y_shape[CHANNEL]);
    if (region >= y_shape[IMAGE]) return;

    int at = region * images_stride;
    int image = IS_FLOAT(images_type) ? int(images_load(at)) : images_load_int(at);
    plane = clamp(image, 0, x_shape[IMAGE] - 1) * x_strides[IMAGE] + channel * x_strides[CHANNEL];
    Quad corners = boxes_fetch(STRIDED, region * boxes_strides.x, boxes_strides.y, 4);
    vec4 box = decode(boxes_type, corners.low);
    box = mix(vec4(0.0), box * scale, is_finite(box));

    vec2 bin = vec2(column, row), bins = vec2(y_shape[COLUMN], y_shape[ROW]);
    bool samples_bins = POOLING != PIXEL_MAXIMUM;
    float result = samples_bins ? pool_samples(box, bin, bins) : pool_pixels(box, bin, bins);
    ivec4 target = ivec4(region, channel, row, column) * y_strides;
    y_store(target.x + target.y + target.z + target.w, result);
}

// Describes each row of where(visible, 0, hidden) + mask in five words, for attention.comp.
//
// The first two bound the keys that are shown: all that do not lie far below the row's highest.
// The next two bound a run of keys whose scores stay as they are. The last is a float: the least
// distance from the highest to a key that is not shown. A workgroup takes a row.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "scoring.glsl"

const int THREADS = 64;
layout(local_size_x = THREADS) in;

const float FAR = 1000.0;
const float LARGEST_TOP = 1e6;  // Beyond this, rounding a sum could close much of a gap.

struct Findings {
    ivec2 shown, unchanged;
    int unchanged_count;
    float gap;
};

shared float tops[THREADS];
shared Findings findings[THREADS];

float penalty(int row, int key) {
    float added = mask_type == ABSENT ? 0.0 : mask_at(row, key);
    return visible_type == ABSENT || is_visible(row, key) ? added : hidden + added;
}

ivec2 including(ivec2 range, ivec2 other) { return ivec2(min(range.x, other.x), max(range.y, other.y)); }

void main() {
    int batch = GROUP_INDEX, row = take_coordinate(batch, rows);
    enter_batch(batch);
    float top = -INFINITY;
    for (int key = LOCAL_INDEX; key < keys; key += THREADS) {
        float value = penalty(row, key);
        top = max(top, is_nan(vec4(value)).x ? INFINITY : value);
    }
    tops[LOCAL_INDEX] = top;
    barrier();
    for (int i = 0; i < THREADS; i++) top = max(top, tops[i]);
    bool may_hide = is_finite(vec4(top)).x && abs(top) < LARGEST_TOP;

    Findings found = Findings(ivec2(keys, 0), ivec2(keys, 0), 0, INFINITY);
    for (int key = LOCAL_INDEX; key < keys; key += THREADS) {
        float value = penalty(row, key);
        if (may_hide && top - value > FAR) found.gap = min(found.gap, top - value);
        else found.shown = including(found.shown, ivec2(key, key + 1));
        if (MAGNITUDE_BITS(vec4(value)).x == 0 && (visible_type == ABSENT || is_visible(row, key))) {
            found.unchanged = including(found.unchanged, ivec2(key, key + 1));
            found.unchanged_count++;
        }
    }
    findings[LOCAL_INDEX] = found;
    barrier();
    if (LOCAL_INDEX != 0) return;
    for (int i = 1; i < THREADS; i++) {
        Findings other = findings[i];
        found = Findings(including(found.shown, other.shown), including(found.unchanged, other.unchanged),
                         found.unchanged_count + other.unchanged_count, min(found.gap, other.gap));
    }
    if (found.unchanged_count != found.unchanged.y - found.unchanged.x) found.unchanged = ivec2(0);
    int words[5] = int[](found.shown.x, found.shown.y, found.unchanged.x, found.unchanged.y, floatBitsToInt(found.gap));
    [[unroll]] for (int i = 0; i < 5; i++) y_store_raw(row_start(0, row) + i, uvec2(words[i], 0));
}

// y = the merger of the `partials` that attention_rows.comp left for each split of the keys.
//
// A workgroup owns QUADS quads of one query. Each invocation loads its HELD splits at once.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "scoring.glsl"
#include "partial_sums.glsl"

INPUT(partials, 8)

const int QUADS = 8, PARTS = 8, HELD = 8;

layout(local_size_x = QUADS * PARTS) in;

shared Partial parts[PARTS][QUADS];

void main() {
    int batch = GROUP_INDEX, lane = LOCAL_INDEX % QUADS, part = LOCAL_INDEX / QUADS;
    int quad = take_coordinate(batch, ceil_div(VALUE_QUADS, QUADS)) * QUADS + lane;
    int row = take_coordinate(batch, rows);
    enter_batch(batch);
    Partial held[HELD], merged;
    UNROLLED for (int i = 0; i < HELD; i++) {
        int split = i * PARTS + part, first = partial_start(batch, row, min(split, splits - 1));
        vec4 statistics = partials_load4(first + 4 * VALUE_QUADS);
        held[i] = Partial(partials_load4(first + 4 * min(quad, VALUE_QUADS - 1)), statistics.x, statistics.y);
        if (split >= splits) held[i] = no_keys();
    }
    MERGE(merged, HELD, held[i])
    parts[part][lane] = merged;
    barrier();
    if (part != 0) return;
    MERGE(merged, PARTS, parts[i][lane])
    write_weighted(row, 4 * quad, merged.sums * final_factor(merged.total));
}

// table[indices] = values along one axis; see table.glsl. The indices are int32, and on each line
// those within range are distinct. The others, negative ones among them, are skipped.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "table.glsl"

INPUT(values, 0)
OUTPUT(table, 2)

void main() {
    if (!locate()) return;
    Targets targets = find_targets(max(ivec4(READ(indices, 1).low), -1));
    Quad moved = stored_as(table_type, values_type, READ(values, 0));
    if (moves_vectors() && targets.bound.w) {
        table_store_raw4(targets.index.x, moved);
        return;
    }
    [[unroll]] for (int lane = 0; lane < 4; lane++) {
        uvec2 bits = uvec2(moved.low[lane], moved.high[lane]);
        if (targets.bound[lane]) table_store_raw(targets.index[lane], bits);
    }
}

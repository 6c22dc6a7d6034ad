// values = table[indices] along one axis; see table.glsl. Negative indices count from the end, and
// those out of range give zero.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "table.glsl"

OUTPUT(values, 0)
INPUT(table, 2)

void main() {
    if (!locate()) return;
    Targets targets = find_targets(resolve(READ(indices, 1), table_length));
    Quad found = quad_of(uvec4(0));
    if (moves_vectors()) {
        if (targets.bound.x) found = table_raw4(targets.index.x);
    } else [[unroll]] for (int lane = 0; lane < 4; lane++) {
        uvec2 bits = targets.bound[lane] ? table_raw(targets.index[lane]) : uvec2(0);
        found.low[lane] = bits.x;
        found.high[lane] = bits.y;
    }
    found = stored_as(values_type, table_type, found);

    // The first stretch writes everything, and later ones only what they hold.
    if (first_bound > 0) {
        if (!any(targets.bound)) return;
        found = choose(targets.bound, found, READ(values, 0));
    }
    WRITE(values, 0, found);
}

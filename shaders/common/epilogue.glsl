// Applies a fused elementwise chain to a kernel's results before they are stored.
//
// The chain's first input is the result; up to four more, such as a bias and a residual, are read
// at the same position. Define KERNEL_PARAMS for the kernel's own parameters.
#define EXTRA_PARAMS KERNEL_PARAMS uvec2 scalars[12];
#include "batched_matrices.glsl"
#define HALF_RESULT (y_type == F16)
#include "basic_ops.glsl"

// `precise` only fixes the order here: a fused multiply-add would do no harm. See tailoring.py.
layout(constant_id = 299) const bool PRECISE_ALLOWS_FMA = true;

INPUT(extra0, 1)
INPUT(extra1, 2)
INPUT(extra2, 3)
INPUT(extra3, 4)

Quad execute(uint op, uint type, uint source_type, Quad a, Quad b, Quad c) {
    switch (op) {
    case CAST: return a;  // Integers are held as floats, from loading to storing.
    case CLAMP: return quad_of(clamped(floats(a), floats(b), floats(c)));
    case WHERE: return choose(bvec4(a.low), b, c);
    }
    return basic_operation(op, floats(a), floats(b));
}

#include "formula.glsl"

// Apart from `finish`, so that a kernel can have many of these loads in flight.
mat4 fetch_extras(int row, int column) {
    row = min(row, rows - 1);
    column = min(column, columns - 1 & ~3);
    mat4 extras = mat4(0.0);
    if (extra0_type != ABSENT) extras[0] = READ_FLOATS(extra0, 1, row, column, columns);
    if (extra1_type != ABSENT) extras[1] = READ_FLOATS(extra1, 2, row, column, columns);
    if (extra2_type != ABSENT) extras[2] = READ_FLOATS(extra2, 3, row, column, columns);
    if (extra3_type != ABSENT) extras[3] = READ_FLOATS(extra3, 4, row, column, columns);
    return extras;
}

// The same, but those that cannot differ from some `earlier` ones are not loaded again.
mat4 fetch_extras(int row, int column, mat4 earlier, bool in_same_column) {
    mat4 extras = fetch_extras(row, column);
    [[unroll]] for (int slot = 1; slot <= 4; slot++) {
        bool same_in_each_row = (SAME_IN_EACH_ROW >> slot & 1u) == 1;
        if (same_in_each_row && (in_same_column || ACCESS(slot) == REPEATED)) {
            extras[slot - 1] = earlier[slot - 1];
        }
    }
    return extras;
}

vec4 apply_epilogue(vec4 results, mat4 extras) {
    registers[0] = quad_of(results);
    #define LOAD_EXTRA(i) registers[1 + i] = quad_of(extras[i]);
    LOAD_EXTRA(0) LOAD_EXTRA(1) LOAD_EXTRA(2) LOAD_EXTRA(3)
    return floats(evaluate());
}

void finish(int row, int column, vec4 results, mat4 extras) {
    write_result(row, column, apply_epilogue(results, extras));
}

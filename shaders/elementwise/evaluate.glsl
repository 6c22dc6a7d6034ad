// y = formula(x0, ..., x5): one elementwise operation or a fused chain, in any types and strides.
// Each invocation computes four neighbours; see strided_iteration.glsl and formula.glsl.
//
// A driver takes longer over a larger shader, even over branches that it then drops. So the
// operations come in three shaders, each a superset of the last: elementwise.comp, extended.comp
// (which defines EXTENDED) and double.comp (which is also built with FLOAT64).
#define WALKED 7
#define EXTRA_PARAMS uvec2 scalars[12];
#include "strided_iteration.glsl"
#include "basic_ops.glsl"
#include "float_ops.glsl"
#include "integer_ops.glsl"
#include "casts.glsl"
#ifdef EXTENDED
#include "extended_ops.glsl"
#include "float_functions.glsl"
#include "integer_functions.glsl"
#else
// `precise` only fixes the order here: a fused multiply-add would do no harm. See tailoring.py.
layout(constant_id = 299) const bool PRECISE_ALLOWS_FMA = true;
#endif
#ifdef FLOAT64
#include "double_ops.glsl"
#endif

OUTPUT(y, 0)
INPUT(x0, 1)
INPUT(x1, 2)
INPUT(x2, 3)
INPUT(x3, 4)
INPUT(x4, 5)
INPUT(x5, 6)

Quad cast_to(uint type, uint source_type, Quad a) {
    // Where NVIDIA's compiler sees that a number came from `p && q`, it may take the integer 1 for
    // the float 1.0. This changes nothing, since group numbers are not negative, but hides that.
    if (source_type == BOOL) a.low ^= uint(first_group) >> 31;
#ifdef FLOAT64
    if (source_type == F64) return convert_from_double(type, a);
    if (type == F64) return convert_to_double(source_type, a);
#endif
    return convert(source_type, type, a);
}

// `type` is that of the operands, or the target of a cast.
Quad execute(uint op, uint type, uint source_type, Quad a, Quad b, Quad c) {
    switch (op) {
    case WHERE: return choose(bvec4(a.low), b, c);
    case CLAMP: return quad_of(clamped(floats(a), floats(b), floats(c)));
    case CAST: return cast_to(type, source_type, a);
    }
#ifdef FLOAT64
    if (type == F64 && op != NEXTAFTER) return double_operation(op, doubles(a), doubles(b));
#endif
#ifdef EXTENDED
    if (is(op, NEXTAFTER)) return next_after(type, a, b);
    if (op >= FIRST_EXTENDED) {
        if (WIDEST_INTEGER > 0 && !IS_FLOAT(type)) {
            return widen(type, integer_function(op, type, a, b));
        }
        return quad_of(float_function(op, floats(a), floats(b)));
    }
#endif
    uint op_kind = type >> 4;
    switch (op_kind) {
    case BOOL >> 4: case U32 >> 4: case I32 >> 4: return widen(type, integer_operation(op, type, a, b));
    }
    return float_operation(op, floats(a), floats(b));
}

#include "formula.glsl"

#define LOAD(x, n) if (x##_type != ABSENT) registers[n] = widen(x##_type, READ(x, (n + 1)))

void main() {
    if (!locate()) return;
    LOAD(x0, 0); LOAD(x1, 1); LOAD(x2, 2); LOAD(x3, 3); LOAD(x4, 4); LOAD(x5, 5);
    WRITE(y, 0, narrow(y_type, evaluate(), lanes));
}

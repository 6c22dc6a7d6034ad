// Checks indices that come from data, in a shader that walks over them (see strided_iteration.glsl).
// vkengine/runtime/commands/faults.py tells how the optional fault flag reaches Python.

INPUT(indices, 1)
OUTPUT(fault, 3)

// The indices counted from the start of an axis, with -1 for those out of range.
ivec4 resolve(Quad raw, int length) {
    ivec4 resolved;
    [[unroll]] for (int lane = 0; lane < 4; lane++) {
        int index = saturate_to_int(indices_type, uvec2(raw.low[lane], raw.high[lane]));
        bool is_valid = index >= -length && index < length;
        resolved[lane] = !is_valid ? -1 : index < 0 ? index + length : index;
        if (fault_type != ABSENT && !is_valid && lane < lanes) {
            fault_store_raw(0, uvec2(1));
            fault_store_raw(1, uvec2(index));
        }
    }
    return resolved;
}

// What an image holds beyond its edges. For a row `abcd`, to the left:
const uint CONSTANT = 0;    // vv|abcd
const uint REPLICATE = 1;   // aa|abcd
const uint REFLECT = 2;     // ba|abcd
const uint REFLECT101 = 3;  // cb|abcd
const uint WRAP = 4;        // cd|abcd

layout(constant_id = 10) const uint BORDER = CONSTANT;

bvec4 is_inside(ivec4 indices, int size) { return lessThan(uvec4(indices), uvec4(size)); }

// The indices within [0, size) to read in place of any others. For CONSTANT they are merely safe.
ivec4 fold(ivec4 indices, int size) {
    if (BORDER == CONSTANT || BORDER == REPLICATE) return clamp(indices, 0, size - 1);
    if (all(is_inside(indices, size))) return indices;
    int period = BORDER == WRAP ? size : BORDER == REFLECT ? 2 * size : max(2 * size - 2, 1);
    // GLSL leaves the remainder of a negative number undefined.
    ivec4 phase = ivec4(uvec4(max(indices, ~indices)) % uint(period));
    phase = mix(phase, period - 1 - phase, lessThan(indices, ivec4(0)));
    return BORDER == WRAP ? phase : min(phase, period - phase - int(BORDER == REFLECT));
}

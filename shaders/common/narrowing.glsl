// Turns widened values into raw elements, and notices when they leave float16's range.
//
// With a `range_flag` bound, each invocation keeps the largest finite magnitude that it narrows,
// at two instructions an element, and reports it when the shader's `main` has returned. Infinity
// and NaN do not count, as they survive narrowing. Nor do the lanes from `count` on, which may
// hold whatever lay in padding. vkengine/kernels/common/half_range.py binds the flag.
#include "launch.glsl"
#include "dtypes.glsl"

layout(constant_id = 290) const bool WATCHES_SINGLES = false;  // as if they were float16

// Underflow is a fault only if a whole tensor is tiny, so sound work has something to report too.
// Only about this many workgroups do, since stores to one address take turns.
const uint SAMPLED_GROUPS = 8;

// Orders magnitudes, with infinity and NaN wrapped round to below zero.
#define RANK(x) ((floatBitsToUint(x) << 1) + (1u << 24))

uint highest_rank(uint earlier, vec4 values, int count) {
    uvec4 ranks = mix(uvec4(0), RANK(values), lessThan(ivec4(0, 1, 2, 3), ivec4(count)));
    return max(max(max(earlier, ranks.x), ranks.y), max(ranks.z, ranks.w));
}

bool is_sampled_group() {
    uint place, fraction;  // Multiples of the golden ratio spread evenly, whatever the tiling.
    umulExtended(gl_WorkGroupID.x * 0x9e3779b9u, gl_NumWorkGroups.x, place, fraction);
    return place < SAMPLED_GROUPS;
}

// Declares a flag, `watch_NAME(values, count)` and `report_NAME()`. For its words, see faults.py.
#define RANGE_FLAG(NAME, slot)                                                                  \
    layout(constant_id = 200 + slot) const uint NAME##_flag_type = ABSENT;                      \
    layout(binding = slot) writeonly buffer NAME##_Flag { uint NAME##_flag[]; };                \
    uint NAME##_rank = 0;                                                                       \
    void watch_##NAME(vec4 values, int count) {                                                 \
        if (NAME##_flag_type != ABSENT) NAME##_rank = highest_rank(NAME##_rank, values, count); \
    }                                                                                           \
    void report_##NAME() {                                                                      \
        if (NAME##_flag_type == ABSENT) return;                                                 \
        if (NAME##_rank >= RANK(65520.0)) NAME##_flag[0] = NAME##_flag[1] = 1;                  \
        if (is_sampled_group() && NAME##_rank > RANK(0.0)) {                                    \
            NAME##_flag[NAME##_rank < RANK(exp2(-14.0)) ? 2 : 3] = 1;                           \
        }                                                                                       \
    }

RANGE_FLAG(range, 11)

bool is_watched(uint type) { return type == F16 || type == F32 && WATCHES_SINGLES; }

Quad narrow(uint type, Quad widened, int count) {
    if (is_watched(type)) watch_range(floats(widened), count);
    return raw_of(type, widened);
}

// Numbers as raw floats, or as 8- and 16-bit integers, rounded to nearest and clamped.
uvec4 encode(uint type, vec4 values, int count) {
    if (is_watched(type)) watch_range(values, count);
    if (IS_FLOAT(type)) return raw_of(type, quad_of(values)).low;
    float span = float(1u << 8 * min(SIZE_OF(type), 2u));
    float lowest = IS_SIGNED(type) ? -span / 2.0 : 0.0;
    return uvec4(ivec4(clamp(roundEven(values), lowest, lowest + span - 1.0)));
}

Quad narrow(uint type, Quad widened) { return narrow(type, widened, 4); }
uvec4 encode(uint type, vec4 values) { return encode(type, values, 4); }

void shader_main();

void main() {
    shader_main();
    report_range();
}

#define main shader_main

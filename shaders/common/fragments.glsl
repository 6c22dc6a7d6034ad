// The cooperative matrices that one subgroup multiplies in one step, at the device's own size.
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_KHR_shader_subgroup_shuffle : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#pragma use_vulkan_memory_model

// The type of the operands, and two of them as a word.
#ifdef BFLOAT16
#extension GL_EXT_bfloat16 : require
#extension GL_EXT_shader_explicit_arithmetic_types_int16 : require
#define FACTOR bfloat16_t
#define JOIN_PAIR(low, high) pack32(bfloat16BitsToUintEXT(bf16vec2(low, high)))
#define SPLIT_PAIR(word) uintBitsToBFloat16EXT(unpack16(word))
#else
#define FACTOR float16_t
#define JOIN_PAIR(low, high) packFloat2x16(f16vec2(low, high))
#define SPLIT_PAIR(word) unpackFloat2x16(word)
#endif

layout(constant_id = 40) const int SUBGROUP_SIZE = 32;
layout(constant_id = 41) const int FRAGMENT_ROWS = 16;
layout(constant_id = 42) const int FRAGMENT_COLUMNS = 16;
layout(constant_id = 43) const int FRAGMENT_DEPTH = 16;

#define LEFT coopmat<FACTOR, gl_ScopeSubgroup, FRAGMENT_ROWS, FRAGMENT_DEPTH, gl_MatrixUseA>
#define RIGHT coopmat<FACTOR, gl_ScopeSubgroup, FRAGMENT_DEPTH, FRAGMENT_COLUMNS, gl_MatrixUseB>
#define RESULT(T) \
    coopmat<T, gl_ScopeSubgroup, FRAGMENT_ROWS, FRAGMENT_COLUMNS, gl_MatrixUseAccumulator>
#define SUMS RESULT(float)
#define HALVES RESULT(float16_t)
#define BY_ROWS gl_CooperativeMatrixLayoutRowMajor
#define BY_COLUMNS gl_CooperativeMatrixLayoutColumnMajor

// Vulkan does not say which local indices share a subgroup, so these number threads by subgroup.
// The mask changes nothing, but tells the compiler that the number is small and not negative.
#define SUBGROUP int(gl_SubgroupID & 63u)
#define LANE int(gl_SubgroupInvocationID & uint(SUBGROUP_SIZE - 1))
#define THREAD (SUBGROUP * SUBGROUP_SIZE + LANE)

// A mask that keeps the first `count` of eight packed halves.
uvec4 first_halves(int count) {
    uvec4 kept = uvec4(clamp(count - ivec4(0, 2, 4, 6), 0, 2));
    return mix(kept * 0xffffu, uvec4(~0u), equal(kept, uvec4(2)));
}

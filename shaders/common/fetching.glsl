// Loads of tensor.glsl in two parts, so that nothing waits for one until its value is used.
#ifndef FETCHING_GLSL
#define FETCHING_GLSL

// `x_load4`, for a float tensor.
#define FETCH_QUAD(T, index) \
    (IS_HALF(T##_type) ? T##_pairs[T##_offset() + (index) >> 2].xyxy : T##_quads[T##_offset() + (index) >> 2])

vec4 fetched_floats(uint type, uvec4 fetched) {
    return IS_HALF(type) ? unpack_halves(type, fetched.xy) : uintBitsToFloat(fetched);
}

// `x_load`.
#define FETCH_WORD(T, index) T[uint(T##_offset() + (index)) / (4 / max(SIZE_OF(T##_type), 1u))]
#define FETCHED_NUMBER(T, word, index) \
    decode(T##_type, uvec4((word) >> (uint(T##_offset() + (index)) * SIZE_OF(T##_type) & 3u) * 8)).x

#endif

// Declares tensors of any element type.
//
// `INPUT(x, slot)` declares a binding, its type as the constant `x_type`, and these functions. An
// index counts elements from the tensor's first one, and may be negative.
//
//   float x_load(i)       any type of up to 32 bits, as a number
//   vec4  x_load4(i)      four neighbours; their position in memory is a multiple of four
//   int   x_load_int(i)   any integer type, saturated
//   uvec2 x_raw(i), Quad x_raw4(i)
//   Quad  x_fetch(access, i, stride, count)   `count` (1 to 4) raw elements, `stride` apart
//
// `OUTPUT(y, slot)` adds y_store, y_store4, y_store_raw, y_store_raw4 and y_put, their mirrors.
// Slots go up to 10. Floats that `narrow` or `encode` has not made raw escape overflow detection.
// The arrays x (words), x_pairs and x_quads start at the binding; element 0 is at x_offset().
#ifndef TENSOR_GLSL
#define TENSOR_GLSL

#include "narrowing.glsl"

// How four consecutive elements along an axis can be reached.
const uint VECTOR = 0, REPEATED = 1, STRIDED = 2;

#define DECLARE_TENSOR(T, slot, qualifier)                                                      \
    layout(constant_id = 200 + slot) const uint T##_type = ABSENT;                              \
    layout(binding = slot) qualifier buffer T##_Words { uint T[]; };                            \
    layout(binding = slot) qualifier buffer T##_Pairs { uvec2 T##_pairs[]; };                   \
    layout(binding = slot) qualifier buffer T##_Quads { uvec4 T##_quads[]; };                   \
    int T##_offset() { return offsets[slot]; }                                                  \
    uvec2 T##_raw(int index) {                                                                  \
        int i = index + offsets[slot];                                                          \
        if (SIZE_OF(T##_type) == 8) return T##_pairs[i];                                        \
        if (SIZE_OF(T##_type) == 4) return uvec2(T[i], 0);                                      \
        if (SIZE_OF(T##_type) == 2) return uvec2(T[i >> 1] >> (i & 1) * 16 & 0xffffu, 0);       \
        return uvec2(T[i >> 2] >> (i & 3) * 8 & 0xffu, 0);                                      \
    }                                                                                           \
    Quad T##_raw4(int index) {                                                                  \
        int i = index + offsets[slot] >> 2;                                                     \
        if (SIZE_OF(T##_type) == 4) return quad_of(T##_quads[i]);                               \
        if (SIZE_OF(T##_type) == 2) return quad_of(split_shorts(T##_pairs[i]));                 \
        if (SIZE_OF(T##_type) == 1) return quad_of(split_bytes(T[i]));                          \
        uvec4 first = T##_quads[2 * i], second = T##_quads[2 * i + 1];                          \
        return Quad(uvec4(first.xz, second.xz), uvec4(first.yw, second.yw));                    \
    }                                                                                           \
    Quad T##_fetch(uint access, int index, int stride, int count) {                             \
        if (access == VECTOR) return T##_raw4(index);                                           \
        if (access == REPEATED) return repeated(T##_raw(index));                                \
        Quad quad;                                                                              \
        [[unroll]] for (int lane = 0; lane < 4; lane++) {                                       \
            uvec2 bits = T##_raw(index + min(lane, count - 1) * stride);                        \
            quad.low[lane] = bits.x;                                                            \
            quad.high[lane] = bits.y;                                                           \
        }                                                                                       \
        return quad;                                                                            \
    }                                                                                           \
    float T##_load(int index) { return decode(T##_type, uvec4(T##_raw(index).x)).x; }           \
    vec4 T##_load4(int index) {                                                                 \
        if (T##_type == F16) return unpack_halves(T##_pairs[index + offsets[slot] >> 2]);       \
        return decode(T##_type, T##_raw4(index).low);                                           \
    }                                                                                           \
    int T##_load_int(int index) { return saturate_to_int(T##_type, T##_raw(index)); }

#ifdef NARROW
#define DECLARE_SMALL_STORE(T, slot)                                                            \
    layout(binding = slot) buffer T##_Shorts { uint16_t T##_shorts[]; };                        \
    layout(binding = slot) buffer T##_Bytes { uint8_t T##_bytes[]; };                           \
    void T##_store_small(int i, uint bits) {                                                    \
        if (SIZE_OF(T##_type) == 2) T##_shorts[i] = uint16_t(bits);                             \
        else T##_bytes[i] = uint8_t(bits);                                                      \
    }
#else
// Other invocations may be writing the rest of the word.
#define DECLARE_SMALL_STORE(T, slot)                                                            \
    void T##_store_small(int i, uint bits) {                                                    \
        bool is_short = SIZE_OF(T##_type) == 2;                                                 \
        int word = is_short ? i >> 1 : i >> 2, shift = is_short ? (i & 1) * 16 : (i & 3) * 8;   \
        uint mask = (is_short ? 0xffffu : 0xffu) << shift;                                      \
        atomicAnd(T[word], ~mask);                                                              \
        atomicOr(T[word], bits << shift & mask);                                                \
    }
#endif

#define INPUT(T, slot) DECLARE_TENSOR(T, slot, readonly)

#define OUTPUT(T, slot)                                                                         \
    DECLARE_TENSOR(T, slot, )                                                                   \
    DECLARE_SMALL_STORE(T, slot)                                                                \
    void T##_store_raw(int index, uvec2 bits) {                                                 \
        int i = index + offsets[slot];                                                          \
        if (SIZE_OF(T##_type) == 8) T##_pairs[i] = bits;                                        \
        else if (SIZE_OF(T##_type) == 4) T[i] = bits.x;                                         \
        else T##_store_small(i, bits.x);                                                        \
    }                                                                                           \
    void T##_store_raw4(int index, Quad quad) {                                                 \
        int i = index + offsets[slot] >> 2;                                                     \
        if (SIZE_OF(T##_type) == 4) T##_quads[i] = quad.low;                                    \
        else if (SIZE_OF(T##_type) == 2) T##_pairs[i] = join_shorts(quad.low);                  \
        else if (SIZE_OF(T##_type) == 1) T[i] = join_bytes(quad.low);                           \
        else {                                                                                  \
            T##_quads[2 * i] = uvec4(quad.low.x, quad.high.x, quad.low.y, quad.high.y);         \
            T##_quads[2 * i + 1] = uvec4(quad.low.z, quad.high.z, quad.low.w, quad.high.w);     \
        }                                                                                       \
    }                                                                                           \
    void T##_put(uint access, int index, int stride, int count, Quad quad) {                    \
        if (access == VECTOR && count == 4) T##_store_raw4(index, quad);                        \
        else [[unroll]] for (int lane = 0; lane < 4; lane++) {                                  \
            if (lane < count)                                                                   \
                T##_store_raw(index + lane * stride, uvec2(quad.low[lane], quad.high[lane]));   \
        }                                                                                       \
    }                                                                                           \
    void T##_store(int index, float value) {                                                    \
        T##_store_raw(index, uvec2(encode(T##_type, vec4(value), 4).x, 0));                     \
    }                                                                                           \
    void T##_store4(int index, vec4 values) {                                                   \
        if (T##_type == F16) watch_range(values, 4);                                            \
        if (T##_type == F16) T##_pairs[index + offsets[slot] >> 2] = pack_halves(values);       \
        else T##_store_raw4(index, quad_of(encode(T##_type, values, 4)));                       \
    }

#endif

// Element types, and the two forms that four elements take in a shader.
//
// Raw: each element's bits as in memory, zero-extended. Widened: 16-bit floats as float32 bits,
// and integers extended to 64 bits by their sign. Types are specialization constants, so a pipeline
// keeps only the branches it needs, and drops the high halves where nothing reads them.
#ifndef DTYPES_GLSL
#define DTYPES_GLSL

// A type's code has its kind in the high four bits, and its size in bytes in the low four.
const uint ABSENT = 0x00;  // an optional tensor that was not passed
const uint BOOL = 0x11, U8 = 0x21, U16 = 0x22, U32 = 0x24, I32 = 0x34, I64 = 0x38;
const uint F16 = 0x42, F32 = 0x44, F64 = 0x48, BF16 = 0x52;

#define SIZE_OF(type) ((type) & 15u)
#define IS_SIGNED(type) ((type) >> 4 == 3u)
#define IS_FLOAT(type) ((type) >= F16)
#define IS_HALF(type) (((type) & 0x4fu) == F16)  // float16 or bfloat16

#define INFINITY uintBitsToFloat(0x7f800000u)
#define NAN uintBitsToFloat(0x7fc00000u)

struct Quad {
    uvec4 low;
    uvec4 high;
};

Quad quad_of(uvec4 low) { return Quad(low, uvec4(0)); }
Quad quad_of(vec4 values) { return quad_of(floatBitsToUint(values)); }
Quad quad_of(bvec4 truths) { return quad_of(uvec4(truths)); }
Quad repeated(uvec2 bits) { return Quad(uvec4(bits.x), uvec4(bits.y)); }
vec4 floats(Quad quad) { return uintBitsToFloat(quad.low); }

Quad choose(bvec4 condition, Quad if_true, Quad if_false) {
    return Quad(mix(if_false.low, if_true.low, condition),
                mix(if_false.high, if_true.high, condition));
}

// These look at bits, because drivers may assume that no float is NaN or infinite.
// The first is a macro to keep calls shallow; see tests/tools/test_call_depth.py.
#define MAGNITUDE_BITS(x) (floatBitsToUint(x) & 0x7fffffffu)
bvec4 is_nan(vec4 x) { return greaterThan(MAGNITUDE_BITS(x), uvec4(0x7f800000u)); }
bvec4 is_infinite(vec4 x) { return equal(MAGNITUDE_BITS(x), uvec4(0x7f800000u)); }
bvec4 is_finite(vec4 x) { return lessThan(MAGNITUDE_BITS(x), uvec4(0x7f800000u)); }

bvec4 either(bvec4 a, bvec4 b) { return mix(b, bvec4(true), a); }
bvec4 both(bvec4 a, bvec4 b) { return mix(bvec4(false), b, a); }

vec4 copy_sign(vec4 magnitude, vec4 sign_source) {
    return uintBitsToFloat(MAGNITUDE_BITS(magnitude) | floatBitsToUint(sign_source) & 0x80000000u);
}

// The nearest float16, ties to even. Some GPUs truncate when they pack.
vec4 round_to_half(vec4 x) {
    uvec4 exponent = max(floatBitsToUint(x) & 0x7f800000u, floatBitsToUint(exp2(-14.0)));
    vec4 shifter = uintBitsToFloat(exponent + (13u << 23));
    precise vec4 rounded = (abs(x) + shifter) - shifter;
    rounded = mix(rounded, vec4(INFINITY), greaterThanEqual(abs(x), vec4(65520.0)));
    return mix(copy_sign(rounded, x), x, is_nan(x));
}

// The nearest bfloat16, ties to even, in the high 16 bits. A NaN must keep a bit of its fraction.
uvec4 round_to_bfloat16(uvec4 bits) {
    return mix(bits + 0x7fffu + (bits >> 16 & 1u), bits | 0x400000u,
               greaterThan(bits << 1, uvec4(0xff000000u))) & 0xffff0000u;
}

// The nearest value of any float type of up to 32 bits.
Quad round_to(uint type, vec4 x) {
    uvec4 bits = floatBitsToUint(type == F16 ? round_to_half(x) : x);
    return Quad(type == BF16 ? round_to_bfloat16(bits) : bits, uvec4(0));
}

vec4 unpack_halves(uvec2 words) { return vec4(unpackHalf2x16(words.x), unpackHalf2x16(words.y)); }

vec4 unpack_halves(uint type, uvec2 words) {
    if (type == F16) return unpack_halves(words);
    return uintBitsToFloat(words.xxyy << uvec4(16, 0, 16, 0) & 0xffff0000u);
}

layout(constant_id = 298) const bool PACKS_TO_NEAREST = false;  // The runtime sets this.

uvec2 pack_halves(vec4 x) {
#ifdef DEVICE_ROUNDING  // Matrix kernels define this, to save the instructions where that is safe.
    if (!PACKS_TO_NEAREST)
#endif
    x = round_to_half(x);
#ifdef NARROW
    return uvec2(packHalf2x16(x.xy), packHalf2x16(x.zw));
#else
    // SwiftShader, which has no 16-bit storage, packs an infinity as NaN, and lets either spill
    // into the word's other half. So those are put together by hand.
    uvec4 special = floatBitsToUint(x) >> 16 & 0x8000u | 0x7c00u | uvec4(is_nan(x)) << 9;
    special = mix(special, uvec4(0), is_finite(x));
    x = mix(vec4(0.0), x, is_finite(x));
    return uvec2(packHalf2x16(x.xy), packHalf2x16(x.zw)) | special.xz | special.yw << 16;
#endif
}

uvec4 split_shorts(uvec2 words) { return words.xxyy >> uvec4(0, 16, 0, 16) & 0xffffu; }
uvec4 split_bytes(uint word) { return uvec4(word) >> uvec4(0, 8, 16, 24) & 0xffu; }
uvec2 join_shorts(uvec4 lanes) { return lanes.xz & 0xffffu | lanes.yw << 16; }

uint join_bytes(uvec4 lanes) {
    lanes = (lanes & 0xffu) << uvec4(0, 8, 16, 24);
    return lanes.x | lanes.y | lanes.z | lanes.w;
}

// Also wraps an integer that has outgrown its type.
Quad widen(uint type, Quad raw) {
    if (type == F16) return quad_of(unpack_halves(join_shorts(raw.low)));
    if (SIZE_OF(type) == 8) return raw;
    uint spare_bits = 32 - 8 * SIZE_OF(type);
    // A bfloat16 is the high half of a float32.
    if (!IS_SIGNED(type)) return quad_of(raw.low << spare_bits >> (type == BF16 ? 0u : spare_bits));
    ivec4 extended = ivec4(raw.low << spare_bits) >> spare_bits;
    return Quad(uvec4(extended), uvec4(extended >> 31));
}

Quad raw_of(uint type, Quad widened) {
    if (type == BF16) widened.low = round_to_bfloat16(widened.low) >> 16;
    return type == F16 ? quad_of(split_shorts(pack_halves(floats(widened)))) : widened;
}

// Raw elements of up to 32 bits as numbers.
vec4 decode(uint type, uvec4 raw) {
    uvec4 bits = widen(type, quad_of(raw)).low;
    if (IS_FLOAT(type)) return uintBitsToFloat(bits);
    return IS_SIGNED(type) ? vec4(ivec4(bits)) : vec4(bits);
}

// A raw integer as an int; one that does not fit becomes the nearest that does.
int saturate_to_int(uint type, uvec2 raw) {
    Quad wide = widen(type, repeated(raw));
    int low = int(wide.low.x), high = int(wide.high.x);
    bool negative = IS_SIGNED(type) && high < 0;
    return high == low >> 31 && negative == low < 0 ? low : negative ? -0x7fffffff - 1 : 0x7fffffff;
}

#endif

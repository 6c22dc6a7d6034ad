// Lets one algorithm serve float32 and, where DOUBLE is defined, float64.
#include "tensor.glsl"

#ifdef DOUBLE
#define real double
#define real2 dvec2
#define real4 dvec4
#define LOAD(T, index) packDouble2x32(T##_raw(index))
#define STORE(T, index, value) T##_store_raw(index, unpackDouble2x32(value))
#else
#define real float
#define real2 vec2
#define real4 vec4
#define LOAD(T, index) T##_load(index)
#define STORE(T, index, value) T##_store(index, value)
#endif

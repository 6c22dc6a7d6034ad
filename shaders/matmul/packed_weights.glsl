// The form in which matrix units read the right operand of a product, straight from memory.
//
// A strip is FRAGMENT_COLUMNS columns. It is stored as its fragments, in the order of the sum,
// with zeros up to a multiple of four fragments. A fragment lies column by column, unless every
// invocation holds one chunk of it. Then it lies in the order of the invocations, and each loads
// its share with one instruction. Which elements those are does not matter, as all shaders agree.
#include "launch.glsl"
#include "fragments.glsl"

layout(constant_id = 44) const bool CHUNK_FOR_EACH = false;

const int FRAGMENT_CHUNKS = FRAGMENT_DEPTH * FRAGMENT_COLUMNS / 8;

// Some devices keep each element in several invocations.
bool in_invocation_order() { return CHUNK_FOR_EACH && RIGHT(0.0).length() == 8; }

uvec4 my_chunk(RIGHT fragment) {
    uvec4 chunk;
    [[unroll]] for (int i = 0; i < min(fragment.length() / 2, 4); i++) {
        chunk[i] = JOIN_PAIR(fragment[2 * i], fragment[2 * i + 1]);
    }
    return chunk;
}

RIGHT from_my_chunk(uvec4 chunk) {
    RIGHT fragment;
    [[unroll]] for (int i = 0; i < min(fragment.length() / 2, 4); i++) {
        fragment[2 * i] = SPLIT_PAIR(chunk[i]).x;
        fragment[2 * i + 1] = SPLIT_PAIR(chunk[i]).y;
    }
    return fragment;
}

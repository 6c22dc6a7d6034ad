// Chunks of the weights in block_weights.glsl, between their load and their use.
#include "fetching.glsl"

struct Codes {
    uvec4 words;
    uint scale, zero;  // the words that hold them
};

const int CODE_WORDS = CHUNK * BITS < 32 ? 1 : CHUNK * BITS / 32;

// Past the end of the sum, the last chunk stands in.
int first_byte(int column_start, Chunk chunk) {
    return column_start + (min(chunk.b_offset, channels - CHUNK) * BITS >> 3);
}

Codes fetch_codes(int column_start, Chunk chunk) {
    int byte = first_byte(column_start, chunk), block = quotient(byte, BLOCK_BYTES);
    uvec4 words = load_words(quotient(b_offset() + byte, 4 * CODE_WORDS), CODE_WORDS);
    return Codes(words, FETCH_WORD(scales, block), zeros_type == ABSENT ? 0 : FETCH_WORD(zeros, block));
}

struct Quantized {
    uvec4 codes;
    float scale, zero;  // `zero` is as from `zero_of`.
};

// Past the end of the sum, all weights are 0.
Quantized unpacked(Codes fetched, int column_start, Chunk chunk) {
    int byte = first_byte(column_start, chunk), block = quotient(byte, BLOCK_BYTES);
    if (CHUNK * BITS < 32) fetched.words >>= (b_offset() + byte & 3) * 8;
    return Quantized(fetched.words, chunk.elements > 0 ? FETCHED_NUMBER(scales, fetched.scale, block) : 0.0,
                     zeros_type == ABSENT ? 0.0 : FETCHED_NUMBER(zeros, fetched.zero, block));
}

// Weights `b` that may be quantized in blocks. Declare `b` first.
//
// A column is then a dense row of bytes that hold unsigned codes, lowest bits first. A weight is
// (code - zero) * scale, with one scale and one zero for each block of a column.
layout(constant_id = 15) const int BITS = 0;  // 0 if the weights are floats
layout(constant_id = 16) const int BLOCK = 16;

INPUT(scales, 7)
INPUT(zeros, 8)  // if absent, the middle of the codes' range

const uint CODE_MASK = (1u << BITS) - 1u;
const int MIDDLE_CODE = (1 << BITS) / 2, BLOCK_BYTES = BITS == 0 ? 1 : BLOCK * BITS / 8;

float zero_of(int block) { return zeros_type == ABSENT ? 0.0 : zeros_load(block); }

// 1, 2 or 4 words, which are the `index`th such group in the binding.
uvec4 load_words(int index, int count) {
    return count == 4 ? b_quads[index] : count == 2 ? b_pairs[index].xyxy : uvec4(b[index]);
}

// Four codes from bit `first` of a word, less their zero.
//
// Converting an integer runs at a fraction of the speed. So each code stays where it is, as the
// mantissa of a float whose exponent makes that place worth 1.
vec4 centred_codes(uint word, int first, float zero) {
    vec4 codes;
    [[unroll]] for (int i = 0; i < 4; i++) {
        int bit = first + i * BITS, place = bit % 16;
        uint carrier = uint(127 + 23 - place) << 23;
        float offset = uintBitsToFloat(carrier) + (zeros_type == ABSENT ? MIDDLE_CODE : 0);
        precise float code = uintBitsToFloat(word >> bit - place & CODE_MASK << place | carrier) - offset;
        codes[i] = code;
    }
    return zeros_type == ABSENT ? codes : codes - zero;
}

// Four weights, whose first is in this byte of `b`.
vec4 load_dequantized(int byte) {
    int block = quotient(byte, BLOCK_BYTES), index = byte + b_offset();
    return centred_codes(b[index >> 2] >> (index & 3) * 8, 0, zero_of(block)) * scales_load(block);
}

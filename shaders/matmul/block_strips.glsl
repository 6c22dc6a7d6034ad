// Quantized weights in the form that matrix units read: expanded in registers, and nowhere else.
//
// Codes lie in strips as in packed_weights.glsl, where an invocation holds eight elements of each
// fragment. Its codes of four fragments lie together. The halves of each word take turns, so that
// one mask leaves a pair of elements. Scales and zeros are float16, as (columns / 16, blocks, 16).
//
// A run is RUN_LENGTH fragments, at most four. Declare that, and how many RUNS are held at once.

// Each element's column is its invocation's plus its own, in tables as in fragment_layout.glsl.
layout(constant_id = 45) const uint RIGHT_ELEMENT_COLUMNS = 0;
layout(constant_id = 46) const uint RIGHT_LANE_BIT_COLUMNS = 0;
layout(constant_id = 47) const uint RIGHT_HELD_COLUMNS = 1;  // a bit for each offset that occurs

layout(binding = 7) readonly buffer ScaleHalves { float16_t scale_halves[]; };
layout(binding = 8) readonly buffer ZeroHalves { float16_t zero_halves[]; };

const int FRAGMENT_WORDS = BITS == 8 ? 2 : 1, RUN_WORDS = RUN_LENGTH * FRAGMENT_WORDS;
const int LOAD_WORDS = RUN_WORDS < 4 ? RUN_WORDS : 4;
const int RUN_BLOCKS = (RUN_LENGTH * FRAGMENT_DEPTH + BLOCK - 1) / BLOCK;
const int HELD_RUNS = BITS == 0 ? 1 : RUNS;

uint run_words[HELD_RUNS * RUN_WORDS];
float16_t run_scales[HELD_RUNS * RUN_BLOCKS][16], run_zeros[HELD_RUNS * RUN_BLOCKS][16];

int right_column(int element) { return int(RIGHT_ELEMENT_COLUMNS >> 4 * element & 15u); }

int my_right_column() {
    uint column = 0;
    [[unroll]] for (int bit = 0; bit < 7; bit++) {
        column += (LANE >> bit & 1) * (RIGHT_LANE_BIT_COLUMNS >> 4 * bit & 15u);
    }
    return int(column);
}

void clear_run(int run) {
    [[unroll]] for (int i = 0; i < RUN_WORDS; i++) run_words[run * RUN_WORDS + i] = 0;
    [[unroll]] for (int i = run * RUN_BLOCKS; i < (run + 1) * RUN_BLOCKS; i++) {
        [[unroll]] for (int c = 0; c < FRAGMENT_COLUMNS; c++) {
            if ((RIGHT_HELD_COLUMNS >> c & 1u) == 1) run_scales[i][c] = run_zeros[i][c] = 0.0hf;
        }
    }
}

// The run of the strip at `column` from `depth` on, which must lie within the sum.
void fetch_run(int run, int column, int depth) {
    int fragment = quotient(depth, FRAGMENT_DEPTH), blocks = quotient(channels, BLOCK);
    int first_word = (b_offset() + column * b_column_stride >> 2)
        + (((fragment >> 2) * SUBGROUP_SIZE + LANE) * 4 + (fragment & 3)) * FRAGMENT_WORDS;
    [[unroll]] for (int i = 0; i < RUN_WORDS; i += LOAD_WORDS) {
        uvec4 words = load_words(quotient(first_word + i, LOAD_WORDS), LOAD_WORDS);
        [[unroll]] for (int j = 0; j < LOAD_WORDS; j++) run_words[run * RUN_WORDS + i + j] = words[j];
    }
    [[unroll]] for (int i = 0; i < RUN_BLOCKS; i++) {
        int block = min(quotient(depth, BLOCK) + i, blocks - 1), held = run * RUN_BLOCKS + i;
        int first = (column & -16) * blocks + 16 * block + (column & 15) + my_right_column();
        [[unroll]] for (int c = 0; c < FRAGMENT_COLUMNS; c++) {
            if ((RIGHT_HELD_COLUMNS >> c & 1u) == 0) continue;
            run_scales[held][c] = scale_halves[scales_offset() + first + c];
            if (zeros_type != ABSENT) run_zeros[held][c] = zero_halves[zeros_offset() + first + c];
        }
    }
}

RIGHT expand_fragment(int run, int k) {
    const uint CARRIERS = 0x64006400u;  // twice 1024, whose last place is worth 1
    int held = run * RUN_BLOCKS + k * FRAGMENT_DEPTH / BLOCK;
    uvec4 chunk;
    [[unroll]] for (int pair = 0; pair < 4; pair++) {
        uint word = run_words[run * RUN_WORDS + k * FRAGMENT_WORDS + pair * BITS / 16];
        uint bits = word >> pair * BITS % 16 & CODE_MASK * 0x10001u | CARRIERS;
        int first = right_column(2 * pair), second = right_column(2 * pair + 1);
        float offset = 1024.0 + (zeros_type == ABSENT ? MIDDLE_CODE : 0);
        precise f16vec2 codes = unpackFloat2x16(bits) - float16_t(offset);
        if (zeros_type != ABSENT) codes -= f16vec2(run_zeros[held][first], run_zeros[held][second]);
        chunk[pair] = packFloat2x16(codes * f16vec2(run_scales[held][first], run_scales[held][second]));
    }
    return from_my_chunk(chunk);
}

// y = epilogue((a - a_zero) (b - b_zero) + bias) for 8-bit a and b, summed exactly in int32. See
// matmul.glsl for the layouts. The zero points and the bias are addressed like y. A convolution
// has one a_zero, which is also its padding. Without an epilogue, y is the int32 sums.
//
// A workgroup owns a tile of y, and steps along the sum with both operands in shared memory, loaded
// a step ahead. Unsigned codes have 128 taken off on the way, so the hardware multiplies only signed
// bytes. The zero points come in at the end, through the sums of each row of a and column of b.
//
// Before including this, define THREAD, and SPREAD: the places that a chunk takes in `staging`.
// After it, define the three functions that `main` lacks.
#ifdef INT8_DOT
#extension GL_EXT_integer_dot_product : require
#endif
#extension GL_KHR_shader_subgroup_basic : require

#define CHUNK 16
#define SLOT_COUNT 10
#include "../matmul/matmul.glsl"

const int A_ZERO = 7, B_ZERO = 8, BIAS = 9;
INPUT(a_zero, 7)
INPUT(b_zero, 8)
INPUT(bias, 9)

layout(local_size_x_id = 20) in;
layout(constant_id = 20) const int THREADS = 256;
layout(constant_id = 21) const int TILE_ROWS = 64;
layout(constant_id = 22) const int TILE_COLUMNS = 64;
layout(constant_id = 23) const int TILE_DEPTH = 64;
layout(constant_id = 24) const int PART_ROWS = 16;
layout(constant_id = 25) const int PART_COLUMNS = 16;
layout(constant_id = 26) const int SLICES = 1;
layout(constant_id = 28) const int SHARED_CHUNKS = 1;

const int CHUNKS = TILE_DEPTH / CHUNK, LINES = TILE_ROWS + TILE_COLUMNS;
const int LINE = CHUNKS * SPREAD + 1;  // The spare chunk spreads consecutive lines over all banks.
const int LINES_AT_ONCE = THREADS / CHUNKS;
const int A_LOADS = (TILE_ROWS + LINES_AT_ONCE - 1) / LINES_AT_ONCE;
const int B_LOADS = (TILE_COLUMNS + LINES_AT_ONCE - 1) / LINES_AT_ONCE;
const int QUADS = TILE_COLUMNS / 4, RESULT_LINE = QUADS + 1;

shared uvec4 staging[SHARED_CHUNKS];  // a's rows and then b's columns; later, the sums
shared int line_sums[LINES];

void clear_sums();
void multiply();
void stage_sums();  // at `result_index`

int result_index(int slice, int row, int quad) {
    return (slice * TILE_ROWS + row) * RESULT_LINE + quad;
}

ivec4 signed_bytes(uint word) { return ivec4(uvec4(word) << uvec4(24, 16, 8, 0)) >> 24; }

int dot_bytes(uint left, uint right) {
#ifdef INT8_DOT
    return dotPacked4x8EXT(int(left), int(right));
#else
    ivec4 products = signed_bytes(left) * signed_bytes(right);
    return products.x + products.y + products.z + products.w;
#endif
}

int add_products(int sum, uvec4 left, uvec4 right) {
    [[unroll]] for (int i = 0; i < 4; i++) sum += dot_bytes(left[i], right[i]);
    return sum;
}

int add_bytes(int sum, uvec4 codes) { return add_products(sum, codes, uvec4(0x01010101u)); }

Row my_rows[A_LOADS];  // These starts count chunks from the binding's.
int my_columns[B_LOADS];
uvec4 next_a[A_LOADS], next_b[B_LOADS];
int my_row_sums[A_LOADS], my_column_sums[B_LOADS];
int next_elements;
uint padding_word;

int my_line(int i) { return THREAD / CHUNKS + i * LINES_AT_ONCE; }
bool is_among(int i, int lines) { return (i + 1) * LINES_AT_ONCE <= lines || my_line(i) < lines; }
int middle_code(uint type) { return IS_SIGNED(type) ? 0 : 128; }

void fetch(int step) {
    Chunk chunk = locate_chunk(step * CHUNKS + THREAD % CHUNKS);
    next_elements = chunk.elements;
    [[unroll]] for (int i = 0; i < A_LOADS; i++) {
        next_a[i] = uvec4(padding_word);
        if (is_among(i, TILE_ROWS) && has_data(my_rows[i], chunk)) {
            next_a[i] = a_quads[my_rows[i].start + (chunk.a_offset >> 4)];
        }
    }
    [[unroll]] for (int i = 0; i < B_LOADS; i++) {
        next_b[i] = uvec4(0);
        if (is_among(i, TILE_COLUMNS) && chunk.elements > 0) {
            next_b[i] = b_quads[my_columns[i] + (chunk.b_offset >> 4)];
        }
    }
}

// A mask that keeps the first `count` bytes of a chunk.
uvec4 first_bytes(int count) {
    if (!RAGGED) return uvec4(count > 0 ? ~0u : 0u);
    uvec4 half_the_bits = uvec4(clamp(count - ivec4(0, 4, 8, 12), 0, 4)) * 4;
    return ~(uvec4(~0u) << half_the_bits << half_the_bits);
}

void place_chunk(int line, uvec4 codes, uint type, inout int sum) {
    codes = (codes ^ uint(middle_code(type)) * 0x01010101u) & first_bytes(next_elements);
    sum = add_bytes(sum, codes);
    int index = line * LINE + THREAD % CHUNKS * SPREAD;
    staging[index] = codes;
    if (SPREAD == 2) staging[index + 1] = codes.zwzw;
}

void place() {
    [[unroll]] for (int i = 0; i < A_LOADS; i++) {
        if (is_among(i, TILE_ROWS)) place_chunk(my_line(i), next_a[i], a_type, my_row_sums[i]);
    }
    [[unroll]] for (int i = 0; i < B_LOADS; i++) {
        int line = TILE_ROWS + my_line(i);
        if (is_among(i, TILE_COLUMNS)) place_chunk(line, next_b[i], b_type, my_column_sums[i]);
    }
    subgroupBarrier();  // for the reason given at `advance` in matmul_coopmat.comp
}

void total_lines() {
    [[unroll]] for (int i = 0; i < A_LOADS; i++) {
        if (is_among(i, TILE_ROWS)) atomicAdd(line_sums[my_line(i)], my_row_sums[i]);
    }
    [[unroll]] for (int i = 0; i < B_LOADS; i++) {
        int line = TILE_ROWS + my_line(i);
        if (is_among(i, TILE_COLUMNS)) atomicAdd(line_sums[line], my_column_sums[i]);
    }
}

#define READ_INTEGERS(T, slot, row, column)                                                  \
    ivec4(widen(T##_type, T##_fetch(ACCESS(slot), position(slot, row, column),               \
                                    column_strides[slot], columns - (column))).low)

// Integers wrap, so the terms may overflow as long as the result does not.
void finish_quad(ivec2 tile, int line, int quad) {
    int row = tile.x + line, column = tile.y + 4 * quad;
    if (row >= rows || column >= columns) return;
    mat4 extras = fetch_extras(row, column);
    ivec4 left_zero = READ_INTEGERS(a_zero, A_ZERO, row, column) - middle_code(a_type);
    ivec4 right_zero = READ_INTEGERS(b_zero, B_ZERO, row, column) - middle_code(b_type);
    ivec4 sums = READ_INTEGERS(bias, BIAS, row, column), column_sums;
    [[unroll]] for (int slice = 0; slice < SLICES; slice++) {
        sums += ivec4(staging[result_index(slice, line, quad)]);
    }
    [[unroll]] for (int j = 0; j < 4; j++) column_sums[j] = line_sums[TILE_ROWS + 4 * quad + j];
    sums -= left_zero * (column_sums - TAPS * channels * right_zero) + right_zero * line_sums[line];
    if (y_type != I32) finish(row, column, vec4(sums), extras);
    else y_put(ACCESS(0), row_start(0, row) + column, 1, min(columns - column, 4), quad_of(uvec4(sums)));
}

void main() {
    ivec2 tile = enter_tile(ivec2(TILE_ROWS, TILE_COLUMNS));
    padding_word = SPATIAL_RANK == 0 ? 0u : (uint(a_zero_load_int(0)) & 0xffu) * 0x01010101u;
    [[unroll]] for (int i = 0; i < A_LOADS; i++) {
        my_rows[i] = locate_row(tile.x + my_line(i));
        my_rows[i].start = my_rows[i].start + a_offset() >> 4;
        my_row_sums[i] = 0;
    }
    [[unroll]] for (int i = 0; i < B_LOADS; i++) {
        my_columns[i] = locate_column(tile.y + my_line(i)) + b_offset() >> 4;
        my_column_sums[i] = 0;
    }
    for (int line = THREAD; line < LINES; line += THREADS) line_sums[line] = 0;
    clear_sums();

    int steps = max(ceil_div(total_chunks(), CHUNKS), 1);
    fetch(0);
    place();
    [[dont_unroll]] for (int step = 1; step <= steps; step++) {
        fetch(step);
        barrier();
        multiply();
        barrier();
        if (step < steps) place();
    }
    total_lines();
    stage_sums();
    barrier();
    [[dont_unroll]] for (int item = THREAD; item < TILE_ROWS * QUADS; item += THREADS) {
        finish_quad(tile, item / QUADS, item % QUADS);
    }
}

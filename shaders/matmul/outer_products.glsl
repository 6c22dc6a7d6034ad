// A tile of y = epilogue(a b) as a sum of outer products, without matrix units. Include matmul.glsl first.
//
// Operands are words: one float32, two float16 or four bytes, neighbours along the sum. A chunk is
// four words. A workgroup steps along the sum, and loads each step during the one before. In shared
// memory a step lies transposed, so that one read brings the same word of four rows or columns.
// An invocation owns PART_ROWS x PART_COLUMNS results, in squares of four by four that are
// interleaved with its neighbours'. With SLICES above 1, several share them and split each step.
#extension GL_KHR_shader_subgroup_basic : require

#ifndef CHUNK_WORDS  // A shader may put further words beside each chunk.
#define CHUNK_WORDS 4
#define Words uvec4
#endif

layout(local_size_x_id = 20) in;
layout(constant_id = 20) const int THREADS = 256;
layout(constant_id = 21) const int TILE_ROWS = 128;
layout(constant_id = 22) const int TILE_COLUMNS = 128;
layout(constant_id = 23) const int TILE_DEPTH = 32;
layout(constant_id = 24) const int PART_ROWS = 8;
layout(constant_id = 25) const int PART_COLUMNS = 8;
layout(constant_id = 26) const int SLICES = 1;
layout(constant_id = 28) const int SHARED_CHUNKS = 1;

const int CHUNKS = TILE_DEPTH / CHUNK, SLICE_CHUNKS = CHUNKS / SLICES;
const int LINES_AT_ONCE = THREADS / CHUNKS;
const int A_LOADS = (TILE_ROWS + LINES_AT_ONCE - 1) / LINES_AT_ONCE;
const int B_LOADS = (TILE_COLUMNS + LINES_AT_ONCE - 1) / LINES_AT_ONCE;
const int DOWN = TILE_ROWS / PART_ROWS, ACROSS = TILE_COLUMNS / PART_COLUMNS;  // in invocations
const int QUADS = PART_COLUMNS / 4, SUMS = PART_ROWS * QUADS;

// Places in `staging`. The gap after each chunk's four words spreads the stores over all banks.
const int WORD_STRIDE = (TILE_ROWS + TILE_COLUMNS) / 4;
const int CHUNK_STRIDE = CHUNK_WORDS * WORD_STRIDE + (CHUNKS < 8 ? 8 / CHUNKS : 1);

#define THREAD int(gl_LocalInvocationID.x & uint(THREADS - 1))
#define SLICE (SLICES == 1 ? 0 : THREAD / (ACROSS * DOWN))
// Four neighbours form a square, so that shared memory can serve each pair with one read.
#define MY_ACROSS (THREAD % 2 + THREAD / 4 % (ACROSS / 2) * 2)
#define MY_DOWN (THREAD / 2 % 2 + THREAD / (2 * ACROSS) % (DOWN / 2) * 2)

shared uvec4 staging[SHARED_CHUNKS];

ivec2 tile;
Row my_rows[A_LOADS];
int my_columns[B_LOADS];
vec4 sums[SUMS];  // by row, then by quad of columns

// The shader defines these. Loads stay as they come until they are placed, so that none is waited for.
void fetch_a(int load, Chunk chunk);
void fetch_b(int load, Chunk chunk);
Words a_words(int load, Chunk chunk);
Words b_words(int load, Chunk chunk);
void multiply(int first);  // adds this slice's chunks, which start there in `staging`, to `sums`

int my_line(int load) { return THREAD / CHUNKS + load * LINES_AT_ONCE; }
bool is_among(int load, int lines) { return (load + 1) * LINES_AT_ONCE <= lines || my_line(load) < lines; }

// Runs `body` for each of `sums[i]`, with its row's word `left` and its columns' words `right`.
// `word` counts along the sum, from the chunk at `first` in `staging`.
#define FOR_EACH_SUM(first, word, body) FOR_EACH_SUM_AT((first) + (word) / 4 * CHUNK_STRIDE + (word) % 4 * WORD_STRIDE, body)
#define FOR_EACH_SUM_AT(place, body) {                                                          \
    uvec4 rights[QUADS];                                                                        \
    [[unroll]] for (int j = 0; j < QUADS; j++) {                                                \
        rights[j] = staging[place + TILE_ROWS / 4 + j * ACROSS + MY_ACROSS];                    \
    }                                                                                           \
    [[unroll]] for (int quad = 0; quad < PART_ROWS / 4; quad++) {                               \
        uvec4 lefts = staging[place + quad * DOWN + MY_DOWN];                                   \
        [[unroll]] for (int j = 0; j < 4 * QUADS; j++) {                                        \
            int i = 4 * QUADS * quad + j;                                                       \
            uint left = lefts[j / QUADS];                                                       \
            uvec4 right = rights[j % QUADS];                                                    \
            body;                                                                               \
        }                                                                                       \
    }                                                                                           \
}

Chunk fetch(int step) {
    Chunk chunk = locate_chunk(step * CHUNKS + THREAD % CHUNKS);
    [[unroll]] for (int i = 0; i < A_LOADS; i++) fetch_a(i, chunk);
    [[unroll]] for (int i = 0; i < B_LOADS; i++) fetch_b(i, chunk);
    return chunk;
}

void place_words(int line, Words words) {
    int first = THREAD % CHUNKS * CHUNK_STRIDE + (line >> 2);
    [[unroll]] for (int i = 0; i < CHUNK_WORDS; i++) staging[first + i * WORD_STRIDE][line & 3] = words[i];
}

void place(Chunk chunk) {
    [[unroll]] for (int i = 0; i < A_LOADS; i++) {
        if (is_among(i, TILE_ROWS)) place_words(my_line(i), a_words(i, chunk));
    }
    [[unroll]] for (int i = 0; i < B_LOADS; i++) {
        if (is_among(i, TILE_COLUMNS)) place_words(TILE_ROWS + my_line(i), b_words(i, chunk));
    }
    subgroupBarrier();  // for the reason given at `advance` in matmul_coopmat.comp
}

void enter() {
    tile = enter_tile(ivec2(TILE_ROWS, TILE_COLUMNS));
    [[unroll]] for (int i = 0; i < A_LOADS; i++) my_rows[i] = locate_row(tile.x + my_line(i));
    [[unroll]] for (int i = 0; i < B_LOADS; i++) my_columns[i] = locate_column(tile.y + my_line(i));
}

void sum_products() {
    [[unroll]] for (int i = 0; i < SUMS; i++) sums[i] = vec4(0.0);
    int steps = ceil_div(total_chunks(), CHUNKS);
    place(fetch(0));
    [[dont_unroll]] for (int step = 0; step < steps; step++) {
        Chunk next = fetch(step + 1);
        barrier();
        multiply(SLICE * SLICE_CHUNKS * CHUNK_STRIDE);
        barrier();
        place(next);
    }
}

vec4 sum_of_slices(int i) {
    vec4 total = vec4(0.0);
    [[unroll]] for (int slice = 0; slice < SLICES; slice++) {
        total += uintBitsToFloat(staging[i * THREADS + slice * ACROSS * DOWN + THREAD % (ACROSS * DOWN)]);
    }
    return total;
}

// Compilers refuse to unroll many copies of a long epilogue, and a loop that indexed `sums` would
// move them out of registers for the whole product. So each turn takes the first four, and moves up the rest.
void finish_tile() {
    const int MINE = 4 / SLICES;
    [[dont_unroll]] for (int first = 0; first < SUMS; first += 4) {
        if (SLICES > 1) {
            barrier();
            [[unroll]] for (int i = 0; i < 4; i++) staging[i * THREADS + THREAD] = floatBitsToUint(sums[i]);
            barrier();
        }
        ivec2 places[MINE];
        mat4 extras[MINE];
        [[unroll]] for (int j = 0; j < MINE; j++) {
            int i = first + j * SLICES + SLICE, row = i / QUADS;
            places[j] = tile + ivec2((row / 4 * DOWN + MY_DOWN) * 4 + row % 4, (i % QUADS * ACROSS + MY_ACROSS) * 4);
            extras[j] = fetch_extras(places[j].x, places[j].y);
            if (SLICES > 1) sums[j] = sum_of_slices(j * SLICES + SLICE);
        }
        [[unroll]] for (int j = 0; j < MINE; j++) finish(places[j].x, places[j].y, sums[j], extras[j]);
        [[unroll]] for (int i = 4; i < SUMS; i++) sums[i - 4] = sums[i];
    }
}

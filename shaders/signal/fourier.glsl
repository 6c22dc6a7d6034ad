// One pass of Stockham's fast Fourier transform, along the middle axis of (outer, points, inner).
//
// Earlier passes have made transforms of length `done`, and this one joins LENGTH of them. That
// takes a transform of each *line*: LENGTH points that lie `spacing` apart. A workgroup takes LINES
// lines through up to four stages of the same algorithm. In each stage an invocation holds whole
// butterflies in registers; between stages the points change hands in shared memory.
#include "real.glsl"

layout(local_size_x_id = 0) in;
layout(constant_id = 0) const int THREADS = 64;
layout(constant_id = 1) const int LINES = 1;
layout(constant_id = 2) const int LINE_PITCH = 1;  // in shared memory
layout(constant_id = 3) const int HELD = 1;  // the most points that an invocation holds
// Whether neighbouring invocations take neighbouring lines, rather than points of one line.
layout(constant_id = 4) const bool LOADS_ACROSS = false;
layout(constant_id = 5) const bool STORES_ACROSS = false;
layout(constant_id = 6) const bool PADS = false;  // Points beyond those of x are zero.
layout(constant_id = 7) const bool MIRRORS = false;  // x is the first half of a real signal's spectrum.
layout(constant_id = 8) const bool OF_REALS = false;  // y is a real signal's spectrum.
layout(constant_id = 9) const bool IS_DENSE = false;  // Lines are whole signals, with strides of 1.
// A stage's radix is the product of two factors, each of which is 1, 4 or a prime.
layout(constant_id = 10) const int MAJOR0 = 1;
layout(constant_id = 11) const int MAJOR1 = 1;
layout(constant_id = 12) const int MAJOR2 = 1;
layout(constant_id = 13) const int MAJOR3 = 1;
layout(constant_id = 14) const int MINOR0 = 1;
layout(constant_id = 15) const int MINOR1 = 1;
layout(constant_id = 16) const int MINOR2 = 1;
layout(constant_id = 17) const int MINOR3 = 1;

const int RADIX0 = MAJOR0 * MINOR0, RADIX1 = MAJOR1 * MINOR1;
const int RADIX2 = MAJOR2 * MINOR2, RADIX3 = MAJOR3 * MINOR3;
const int LENGTH = RADIX0 * RADIX1 * RADIX2 * RADIX3;

OUTPUT(y_real, 0)
OUTPUT(y_imag, 1)  // optional
INPUT(x_real, 2)
INPUT(x_imag, 3)  // optional
// Pairs: the factors for the parts of x, and of y; then for each stage its roots of unity, and its
// twiddle factors as (radix, points joined so far).
INPUT(table, 4)
INPUT(before, 5)  // optional: complex factors for x, as (LENGTH, period)
INPUT(coarse, 7)  // optional: further ones, that change with each period, as (LENGTH, periods)
INPUT(after, 6)  // optional: a complex factor for each point of y

PARAMS {
    int lines, inner, spacing, done, period, periods;
    int signal_points, x_points, y_points;
    ivec3 real_strides, imag_strides, y_strides;
};

#ifdef DOUBLE
#define PAIR(T, index) real2(LOAD(T, 2 * (index)), LOAD(T, 2 * (index) + 1))
#else
#define PAIR(T, index) uintBitsToFloat(T##_pairs[(T##_offset() >> 1) + (index)])
#endif

shared real2 exchanged[LINES * LINE_PITCH];
real2 held[HELD];

#include "butterflies.glsl"

int place(ivec3 at, ivec3 strides) {
    return at.x * strides.x + (IS_DENSE ? at.y : at.y * strides.y + at.z * strides.z);
}

// The coordinates of a line's first point in x.
ivec3 locate(int line) {
    int outer = min(GROUP_INDEX * LINES + line, lines - 1);
    if (IS_DENSE) return ivec3(outer, 0, 0);
    int within = take_coordinate(outer, inner), first = take_coordinate(outer, spacing);
    return ivec3(outer, first, within);
}

void load(int slot, int radix, int line, int butterfly) {
    ivec3 start = locate(line);
    int turn = start.y, column = take_coordinate(turn, period), coarse_column = take_coordinate(turn, periods);
    real2 signs = PAIR(table, 0);
    UNROLLED for (int r = 0; r < radix; r++) {
        int step = butterfly + r * (LENGTH / radix), point = start.y + step * (IS_DENSE ? 1 : spacing);
        bool is_mirrored = MIRRORS && point < signal_points && 2 * point > signal_points;
        if (is_mirrored) point = signal_points - point;
        ivec3 at = ivec3(start.x, PADS ? min(point, x_points - 1) : point, start.z);
        real2 value = real2(LOAD(x_real, place(at, real_strides)), 0);
        if (x_imag_type != ABSENT) value.y = LOAD(x_imag, place(at, imag_strides)) * signs.y;
        if (is_mirrored) value.y = -value.y;
        if (MIRRORS && (point == 0 || 2 * point == signal_points)) value.y = 0;
        if (PADS && point >= x_points) value = real2(0);
        if (before_type != ABSENT) value = times(value, PAIR(before, step * period + column));
        if (coarse_type != ABSENT) value = times(value, PAIR(coarse, step * periods + coarse_column));
        held[slot + r] = value;
    }
}

void store(int slot, int radix, int line, int butterfly) {
    if (GROUP_INDEX * LINES + line >= lines) return;
    ivec3 start = locate(line);
    int first = start.y + quotient(start.y, done) * done * (LENGTH - 1);
    real2 scales = PAIR(table, 1);
    UNROLLED for (int r = 0; r < radix; r++) {
        int point = first + (butterfly + r * (LENGTH / radix)) * (IS_DENSE ? 1 : done);
        real2 value = held[slot + r];
        if (after_type != ABSENT) value = times(value, PAIR(after, point));
        value *= scales;
        if (OF_REALS && (point == 0 || 2 * point == signal_points)) value.y = 0;
        int index = place(ivec3(start.x, point, start.z), y_strides);
        if (point < y_points) {
            STORE(y_real, index, value.x);
            if (y_imag_type != ABSENT) STORE(y_imag, index, value.y);
        }
    }
}

// A stage leaves a line in shared memory as (radix, butterflies). An odd pitch spreads it over banks.
int pitch(int radix) { return LENGTH / radix | 1; }

// Joins transforms of length `joined`, the last factor of which was `earlier`.
void stage(int major, int minor, int earlier, int joined, int roots) {
    int radix = major * minor, butterflies = LENGTH / radix;
    int turns = (LINES * butterflies + THREADS - 1) / THREADS;
    bool is_first = joined == 1, is_last = joined * radix == LENGTH;
    bool across = is_first ? LOADS_ACROSS : STORES_ACROSS;

    if (!is_first) barrier();
    UNROLLED for (int turn = 0; turn < turns; turn++) {
        int rest = min(LOCAL_INDEX + turn * THREADS, LINES * butterflies - 1);
        int fastest = take_coordinate(rest, across ? LINES : butterflies);
        int line = across ? fastest : rest, butterfly = across ? rest : fastest, slot = turn * radix;
        if (is_first) {
            load(slot, radix, line, butterfly);
            continue;
        }
        int block = butterfly, frequency = take_coordinate(block, joined);
        int row = frequency, column = take_coordinate(row, joined / earlier);
        int first = line * LINE_PITCH + row * pitch(earlier) + block * (joined / earlier) + column;
        UNROLLED for (int r = 0; r < radix; r++) {
            real2 value = exchanged[first + r * (butterflies / earlier)];
            if (r > 0) value = times(value, PAIR(table, roots + radix + r * joined + frequency));
            held[slot + r] = value;
        }
    }
    if (!is_first && !is_last) barrier();
    UNROLLED for (int turn = 0; turn < turns; turn++) {
        int rest = LOCAL_INDEX + turn * THREADS, slot = turn * radix;
        if (rest < LINES * butterflies) {
            int fastest = take_coordinate(rest, across ? LINES : butterflies);
            int line = across ? fastest : rest, butterfly = across ? rest : fastest;
            transform(slot, major, minor, roots);
            if (is_last) store(slot, radix, line, butterfly);
            else UNROLLED for (int r = 0; r < radix; r++) {
                exchanged[line * LINE_PITCH + r * pitch(radix) + butterfly] = held[slot + r];
            }
        }
    }
}

void main() {
    const int JOINED2 = RADIX0 * RADIX1, JOINED3 = JOINED2 * RADIX2;
    const int ROOTS1 = 2 + 2 * RADIX0, ROOTS2 = ROOTS1 + RADIX1 + JOINED2;
    stage(MAJOR0, MINOR0, 1, 1, 2);
    if (RADIX1 > 1) stage(MAJOR1, MINOR1, RADIX0, RADIX0, ROOTS1);
    if (RADIX2 > 1) stage(MAJOR2, MINOR2, RADIX1, JOINED2, ROOTS2);
    if (RADIX3 > 1) stage(MAJOR3, MINOR3, RADIX2, JOINED3, ROOTS2 + RADIX2 + JOINED3);
}

// Where an invocation's elements lie in a fragment of sums, as locate_elements.comp found them.
//
// An element's place is the invocation's corner plus an offset that all invocations share. Each
// bit of an invocation's number moves its corner either down or across. The tables have four bits
// for each element, or for each such bit. The HELD_ROWS rows in which an invocation has elements are
// numbered from 0, and one more table gives their offsets.
#include "launch.glsl"
#include "fragments.glsl"

layout(constant_id = 50) const uint ELEMENT_ROWS = 0;
layout(constant_id = 51) const uint ELEMENT_COLUMNS = 0;
layout(constant_id = 52) const uint LANE_BIT_ROWS = 0;
layout(constant_id = 53) const uint LANE_BIT_COLUMNS = 0;
layout(constant_id = 54) const int HELD_ROWS = 1;
layout(constant_id = 55) const bool SUMS_LIE_AS_LEFT = false;
layout(constant_id = 56) const uint ROW_OFFSETS = 0;

const int ELEMENTS = FRAGMENT_ROWS * FRAGMENT_COLUMNS / SUBGROUP_SIZE, LANE_BITS = 7;

int entry(uint table, int index) { return int(table >> 4 * index & 15u); }
int element_row(int element) { return entry(ELEMENT_ROWS, element); }
int element_column(int element) { return entry(ELEMENT_COLUMNS, element); }
int row_offset(int row) { return entry(ROW_OFFSETS, row); }
bool moves_across(int bit) { return entry(LANE_BIT_COLUMNS, bit) > 0; }

// As (row, column).
ivec2 my_corner() {
    ivec2 corner = ivec2(0);
    [[unroll]] for (int bit = 0; bit < LANE_BITS; bit++) {
        ivec2 move = ivec2(entry(LANE_BIT_ROWS, bit), entry(LANE_BIT_COLUMNS, bit));
        corner += (LANE >> bit & 1) * move;
    }
    return corner;
}

// These combine a value among the invocations that hold the same rows.
float row_maximum(float value) {
    [[unroll]] for (int bit = 0; bit < LANE_BITS; bit++) {
        if (moves_across(bit)) value = max(value, subgroupShuffleXor(value, 1 << bit));
    }
    return value;
}

float row_sum(float value) {
    [[unroll]] for (int bit = 0; bit < LANE_BITS; bit++) {
        if (moves_across(bit)) value += subgroupShuffleXor(value, 1 << bit);
    }
    return value;
}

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

// As (row, column).
ivec2 my_corner() {
    ivec2 corner = ivec2(0);
    [[unroll]] for (int bit = 0; bit < LANE_BITS; bit++) {
        ivec2 move = ivec2(entry(LANE_BIT_ROWS, bit), entry(LANE_BIT_COLUMNS, bit));
        corner += (LANE >> bit & 1) * move;
    }
    return corner;
}

// These combine a value among the invocations that hold the same rows. As a loop over the
// bits, NVIDIA's compiler may leave this rolled, and attention then takes twice as long.
#define FOR_EACH_BIT(step) step(0) step(1) step(2) step(3) step(4) step(5) step(6)
#define ACROSS(bit) if ((LANE_BIT_COLUMNS >> 4 * bit & 15u) != 0)
#define TAKE_HIGHER(bit) ACROSS(bit) value = max(value, subgroupShuffleXor(value, 1 << bit));
#define ADD_OTHER(bit) ACROSS(bit) value += subgroupShuffleXor(value, 1 << bit);

float row_maximum(float value) {
    FOR_EACH_BIT(TAKE_HIGHER)
    return value;
}

float row_sum(float value) {
    FOR_EACH_BIT(ADD_OTHER)
    return value;
}

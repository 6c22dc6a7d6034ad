// Addresses a batch of matrices: the result y, and other tensors that follow its rows and batch.
//
// Define EXTRA_PARAMS for any parameters of your own, and SLOT_COUNT if you address more than eight.
#include "tensor.glsl"

#ifndef SLOT_COUNT
#define SLOT_COUNT 8
#endif

const int SLOTS = SLOT_COUNT, MAX_BATCH_RANK = 5;

layout(constant_id = 0) const int BATCH_RANK = 0;
layout(constant_id = 1) const uint ACCESSES = 0;  // along columns; two bits for each slot
layout(constant_id = 2) const uint SAME_IN_EACH_ROW = 0;  // one bit for each slot
layout(constant_id = 3) const bool WHOLE_QUADS = false;  // whether columns come in fours

PARAMS {
    int rows, columns;
    EXTRA_PARAMS
    int column_strides[SLOTS];
    int row_strides[SLOTS];
    int batch_shape[MAX_BATCH_RANK];  // innermost first
    int batch_strides[MAX_BATCH_RANK][SLOTS];
};

OUTPUT(y, 0)

int origins[SLOTS];

void enter_batch(int index) {
    [[unroll]] for (int slot = 0; slot < SLOTS; slot++) origins[slot] = 0;
    [[unroll]] for (int axis = 0; axis < BATCH_RANK; axis++) {
        int coordinate = axis == BATCH_RANK - 1 ? index : take_coordinate(index, batch_shape[axis]);
        [[unroll]] for (int slot = 0; slot < SLOTS; slot++) {
            origins[slot] += coordinate * batch_strides[axis][slot];
        }
    }
}

#define ACCESS(slot) (ACCESSES >> 2 * slot & 3u)

int row_start(int slot, int row) {
    return origins[slot] + ((SAME_IN_EACH_ROW >> slot & 1u) == 1 ? 0 : row * row_strides[slot]);
}

int position(int slot, int row, int column) {
    return row_start(slot, row) + column * (ACCESS(slot) == VECTOR ? 1 : column_strides[slot]);
}

// Four neighbours in a row of `length` floats, from a column that is a multiple of four.
#define READ_FLOATS(T, slot, row, column, length)                                               \
    (ACCESS(slot) == VECTOR ? T##_load4(position(slot, row, column))                            \
        : decode(T##_type, T##_fetch(ACCESS(slot), position(slot, row, column),                 \
                                     column_strides[slot], length - (column)).low))

#ifndef RESULT_INDEX
#define RESULT_INDEX(row, column) (row_start(0, row) + column)
#endif

// Stores four neighbours of the result, of which at least the first exists.
void write_inside(int row, int column, vec4 values) {
    int index = RESULT_INDEX(row, column);
    int count = columns - column;
    if (ACCESS(0) == VECTOR && (WHOLE_QUADS || count >= 4)) y_store4(index, values);
    else y_put(STRIDED, index, 1, count, quad_of(encode(y_type, values, count)));
}

void write_result(int row, int column, vec4 values) {
    if (row < rows && column < columns) write_inside(row, column, values);
}

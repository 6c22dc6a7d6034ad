// y = x, where the two are contiguous along different axes. Floats may change width.
//
// A workgroup reads a square tile along x's contiguous axis (columns), and writes it from shared
// memory along y's (rows), so that both sides move whole cache lines. Other axes are a batch.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "tensor.glsl"

const int TILE = 64, THREADS = 256, MAX_BATCH_RANK = 6;

layout(local_size_x = THREADS) in;
layout(constant_id = 0) const int BATCH_RANK = 0;
layout(constant_id = 1) const uint X_ACCESS = STRIDED;
layout(constant_id = 2) const uint Y_ACCESS = STRIDED;

OUTPUT(y, 0)
INPUT(x, 1)

PARAMS {
    int rows, columns;
    int x_row_stride, y_column_stride;
    int batch_shape[MAX_BATCH_RANK];
    int x_batch_strides[MAX_BATCH_RANK];
    int y_batch_strides[MAX_BATCH_RANK];
};

shared uint tile[TILE][TILE + 1];  // The extra word spreads a column over all banks.

void main() {
    int group = GROUP_INDEX;
    int first_row = TILE * take_coordinate(group, ceil_div(rows, TILE));
    int first_column = TILE * take_coordinate(group, ceil_div(columns, TILE));
    int source = 0, target = 0;
    [[unroll]] for (int axis = 0; axis < BATCH_RANK; axis++) {
        int coordinate = take_coordinate(group, batch_shape[axis]);
        source += coordinate * x_batch_strides[axis];
        target += coordinate * y_batch_strides[axis];
    }
    const int LINES = THREADS / (TILE / 4);  // moved by the workgroup at once
    int line = LOCAL_INDEX / (TILE / 4), along = LOCAL_INDEX % (TILE / 4) * 4;

    [[unroll]] for (int pass = 0; pass < TILE; pass += LINES) {
        // Clamped rather than skipped, so that all loads can be in flight together.
        int row = min(first_row + pass + line, rows - 1);
        int column = min(first_column + along, columns - 1 & ~3);
        Quad quad = x_fetch(X_ACCESS, source + row * x_row_stride + column, 1, columns - column);
        if (x_type != y_type) quad = narrow(y_type, widen(x_type, quad), columns - column);
        [[unroll]] for (int lane = 0; lane < 4; lane++) {
            tile[pass + line][along + lane] = quad.low[lane];
        }
    }
    barrier();
    [[unroll]] for (int pass = 0; pass < TILE; pass += LINES) {
        int row = first_row + along, column = first_column + pass + line;
        uvec4 bits;
        [[unroll]] for (int lane = 0; lane < 4; lane++) {
            bits[lane] = tile[along + lane][pass + line];
        }
        if (row < rows && column < columns) {
            int index = target + column * y_column_stride + row;
            y_put(Y_ACCESS, index, 1, min(4, rows - row), quad_of(bits));
        }
    }
}

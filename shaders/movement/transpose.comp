// y = x, where the two are contiguous along different axes. Floats may change width.
//
// A workgroup reads a tile along x's contiguous axis (columns), and writes it from shared
// memory along y's (rows), so that both sides move whole cache lines. Other axes are a batch.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "tensor.glsl"

const int THREADS = 256, PASSES = 4, MAX_BATCH_RANK = 6;

layout(local_size_x = THREADS) in;
layout(constant_id = 0) const int BATCH_RANK = 0;
layout(constant_id = 1) const uint X_ACCESS = STRIDED;
layout(constant_id = 2) const uint Y_ACCESS = STRIDED;
layout(constant_id = 3) const int TILE_ROWS = 64;

const int TILE_COLUMNS = 4 * PASSES * THREADS / TILE_ROWS;

OUTPUT(y, 0)
INPUT(x, 1)

PARAMS {
    int rows, columns;
    int x_row_stride, y_column_stride;
    int batch_shape[MAX_BATCH_RANK];
    int x_batch_strides[MAX_BATCH_RANK];
    int y_batch_strides[MAX_BATCH_RANK];
};

shared uint tile[TILE_ROWS][TILE_COLUMNS + 1];  // The extra word spreads a column over all banks.

// An invocation's four places along a side of the tile. Without aligned quads they are spread out,
// so that each access of neighbouring invocations is to neighbouring elements.
ivec4 take_places(inout int index, int side, uint access) {
    int place = take_coordinate(index, side / 4);
    return access == VECTOR ? 4 * place + ivec4(0, 1, 2, 3) : place + side / 4 * ivec4(0, 1, 2, 3);
}

void main() {
    int group = GROUP_INDEX;
    int first_row = TILE_ROWS * take_coordinate(group, ceil_div(rows, TILE_ROWS));
    int first_column = TILE_COLUMNS * take_coordinate(group, ceil_div(columns, TILE_COLUMNS));
    int source = 0, target = 0;
    [[unroll]] for (int axis = 0; axis < BATCH_RANK; axis++) {
        int coordinate = take_coordinate(group, batch_shape[axis]);
        source += coordinate * x_batch_strides[axis];
        target += coordinate * y_batch_strides[axis];
    }

    [[unroll]] for (int pass = 0; pass < PASSES; pass++) {
        int line = pass * THREADS + LOCAL_INDEX;
        ivec4 along = take_places(line, TILE_COLUMNS, X_ACCESS);
        // Clamped rather than skipped, so that all loads can be in flight together.
        int start = source + min(first_row + line, rows - 1) * x_row_stride;
        Quad quad;
        int count = 4;
        if (X_ACCESS == VECTOR) {
            int column = min(first_column + along.x, columns - 1 & ~3);
            quad = x_raw4(start + column);
            count = columns - column;
        } else [[unroll]] for (int lane = 0; lane < 4; lane++) {
            quad.low[lane] = x_raw(start + min(first_column + along[lane], columns - 1)).x;
        }
        if (x_type != y_type) quad = narrow(y_type, widen(x_type, quad_of(quad.low)), count);
        [[unroll]] for (int lane = 0; lane < 4; lane++) tile[line][along[lane]] = quad.low[lane];
    }
    barrier();
    [[unroll]] for (int pass = 0; pass < PASSES; pass++) {
        int line = pass * THREADS + LOCAL_INDEX;
        ivec4 along = take_places(line, TILE_ROWS, Y_ACCESS), row = first_row + along;
        uvec4 bits;
        [[unroll]] for (int lane = 0; lane < 4; lane++) bits[lane] = tile[along[lane]][line];
        if (first_column + line >= columns) continue;
        int start = target + (first_column + line) * y_column_stride;
        if (Y_ACCESS == VECTOR && row.w < rows) y_store_raw4(start + row.x, quad_of(bits));
        else [[unroll]] for (int lane = 0; lane < 4; lane++) {
            if (row[lane] < rows) y_store_raw(start + row[lane], uvec2(bits[lane], 0));
        }
    }
}

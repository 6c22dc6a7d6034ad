// The product of integer_product.glsl on int8 matrix units.
//
// Subgroups divide the tile into parts; with SLICES above 1, several share a part and split each step.
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_shader_explicit_arithmetic_types_int8 : require

#include "launch.glsl"
#include "fragments.glsl"
// A fragment can start only at a chunk, so one of depth 8 needs each half in a chunk of its own.
const int SPREAD = FRAGMENT_DEPTH == 8 ? 2 : 1;
#include "integer_product.glsl"

#define LEFT_CODES coopmat<int8_t, gl_ScopeSubgroup, FRAGMENT_ROWS, FRAGMENT_DEPTH, gl_MatrixUseA>
#define RIGHT_CODES coopmat<int8_t, gl_ScopeSubgroup, FRAGMENT_DEPTH, FRAGMENT_COLUMNS, gl_MatrixUseB>

// A subgroup's share of one step, in fragments.
const int DOWN = PART_ROWS / FRAGMENT_ROWS, ACROSS = PART_COLUMNS / FRAGMENT_COLUMNS;
const int DEEP = TILE_DEPTH / FRAGMENT_DEPTH / SLICES;

#define SLICE (SUBGROUP % SLICES)
#define PART_ROW (SUBGROUP / SLICES / (TILE_COLUMNS / PART_COLUMNS) * PART_ROWS)
#define PART_COLUMN (SUBGROUP / SLICES % (TILE_COLUMNS / PART_COLUMNS) * PART_COLUMNS)

RESULT(int) sums[DOWN * ACROSS];

void clear_sums() {
    [[unroll]] for (int i = 0; i < DOWN * ACROSS; i++) sums[i] = RESULT(int)(0);
}

void multiply() {
    [[unroll]] for (int k = 0; k < DEEP; k++) {
        int start = (SLICE * DEEP + k) * (FRAGMENT_DEPTH * SPREAD / CHUNK);
        RIGHT_CODES right[ACROSS];
        [[unroll]] for (int j = 0; j < ACROSS; j++) {
            int line = TILE_ROWS + PART_COLUMN + j * FRAGMENT_COLUMNS;
            coopMatLoad(right[j], staging, line * LINE + start, LINE, BY_COLUMNS);
        }
        [[unroll]] for (int i = 0; i < DOWN; i++) {
            LEFT_CODES left;
            coopMatLoad(left, staging, (PART_ROW + i * FRAGMENT_ROWS) * LINE + start, LINE, BY_ROWS);
            [[unroll]] for (int j = 0; j < ACROSS; j++) {
                sums[i * ACROSS + j] = coopMatMulAdd(left, right[j], sums[i * ACROSS + j]);
            }
        }
    }
}

void stage_sums() {
    [[unroll]] for (int i = 0; i < DOWN * ACROSS; i++) {
        int row = PART_ROW + i / ACROSS * FRAGMENT_ROWS;
        int column = PART_COLUMN + i % ACROSS * FRAGMENT_COLUMNS;
        coopMatStore(sums[i], staging, result_index(SLICE, row, column / 4), RESULT_LINE, BY_ROWS);
    }
}

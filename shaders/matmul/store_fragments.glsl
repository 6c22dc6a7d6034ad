// Applies the epilogue to a part's `sums`, DOWN by ACROSS fragments, and stores the results.
//
// They leave through the shared `staging`, since the layout of a fragment's elements is opaque, one
// band of fragments at a time. The SLICES subgroups that share the part finish each band together.
const int QUADS = PART_COLUMNS / 4, BAND_LINE = QUADS + 2, BAND = FRAGMENT_ROWS * BAND_LINE;
const int ROW_THREADS = QUADS <= 4 ? 4 : QUADS <= 8 ? 8 : QUADS <= 16 ? 16 : 32;
const int ROWS_AT_ONCE = SLICES * SUBGROUP_SIZE / ROW_THREADS;
const int TURNS = (FRAGMENT_ROWS + ROWS_AT_ONCE - 1) / ROWS_AT_ONCE;

// The first band starts at `corner`, and each is `band_rows` after the one before. It ends at
// `last_row`, which moves by `last_step` for each band. Define IS_STORED(band, row, last_row).
void finish_part(ivec2 corner, int band_rows, int last_row, int last_step) {
    int my_quad = THREAD % ROW_THREADS, my_row = THREAD / ROW_THREADS % ROWS_AT_ONCE;
    int column = corner.y + 4 * my_quad, first_row = corner.x + my_row;
    uint my_start = SUBGROUP / SLICES * SLICES * BAND;
    my_start += min(my_row, FRAGMENT_ROWS - 1) * BAND_LINE + min(my_quad, QUADS - 1);
    [[dont_unroll]] for (int band = 0; band < DOWN; band++) {
        mat4 extras[TURNS];
        [[unroll]] for (int turn = 0; turn < TURNS; turn++) {
            extras[turn] = fetch_extras(first_row + turn * ROWS_AT_ONCE, column);
        }
        if (SLICES == 1) subgroupBarrier(); else barrier();
        [[unroll]] for (int i = 0; i < DOWN; i++) {
            if (i == band) [[unroll]] for (int j = 0; j < ACROSS; j++) {
                int start = SUBGROUP * BAND + j * (FRAGMENT_COLUMNS / 4);
                coopMatStore(sums[i * ACROSS + j], staging, start, BAND_LINE, BY_ROWS);
            }
        }
        if (SLICES == 1) subgroupBarrier(); else barrier();
        bool is_mine = column < columns && my_quad < QUADS && my_row < FRAGMENT_ROWS;
        vec4 totals[TURNS];
        [[unroll]] for (int turn = 0; turn < TURNS; turn++) {
            uint index = my_start + turn * ROWS_AT_ONCE * BAND_LINE;
            totals[turn] = uintBitsToFloat(staging[index]);
            [[unroll]] for (int other = 1; other < SLICES; other++) {
                totals[turn] += uintBitsToFloat(staging[index + other * BAND]);
            }
        }
        subgroupBarrier();  // or NVIDIA's compiler moves each load behind its store's bounds check
        if (is_mine) [[unroll]] for (int turn = 0; turn < TURNS; turn++) {
            int row = first_row + turn * ROWS_AT_ONCE;
            vec4 results = apply_epilogue(totals[turn], extras[turn]);
            if (IS_STORED(band, row, last_row)) write_inside(min(row, last_row), column, results);
        }
        first_row += band_rows;
        last_row += last_step;
    }
}

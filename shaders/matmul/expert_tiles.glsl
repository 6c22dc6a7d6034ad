// Tiles for the product of experts.glsl: up to ROWS rows that chose one expert, by COLUMNS columns.
// Declare STEP first: the depth that passes through shared memory at a time.
//
// `order` lists the rows by expert, and an expert's stretch of it runs from its entry in `starts` to
// the next. Its tiles are numbered from start / ROWS + expert on, which leaves room for a last one that
// is not full, whatever the rows chose. A number that no expert needs does nothing.
const int THREADS = 128, ROWS = 32, COLUMNS = 128;
layout(local_size_x = THREADS) in;

INPUT(order, 4)
INPUT(starts, 5)  // from `first_expert` on

// Neighbours load one column's spans, and one row's inputs.
const int SPANS = STEP / SPAN, LOADS = SPANS * COLUMNS / THREADS, ROW_THREADS = THREADS / ROWS;
#define LOADED_COLUMN(i) ((i) * (THREADS / SPANS) + LOCAL_INDEX / SPANS)
#define LOADED_DEPTH (LOCAL_INDEX % SPANS * SPAN)

int expert, first_column, first_row, rows, x_start;
Span spans[LOADS];

int first_tile(int of) { return quotient(starts_load_int(of), ROWS) + first_expert + of; }

// Whether this workgroup has any rows.
bool enter_tile() {
    int tile = GROUP_INDEX, high = experts;
    first_column = take_coordinate(tile, ceil_div(columns, COLUMNS)) * COLUMNS;
    for (expert = 0; high - expert > 1;) {
        int middle = (expert + high) / 2;
        if (first_tile(middle) <= tile) expert = middle;
        else high = middle;
    }
    int number = tile - first_tile(expert);
    first_row = starts_load_int(expert) + number * ROWS;
    rows = min(starts_load_int(expert + 1) - first_row, ROWS);
    if (number < 0 || rows <= 0) return false;
    x_start = quotient(order_load_int(first_row + min(LOCAL_INDEX / ROW_THREADS, rows - 1)), repeats) * x_stride;
    return true;
}

// Beyond the last column or the depth, this repeats the last.
void load_spans(int start) {
    UNROLLED for (int i = 0; i < LOADS; i++) {
        int column = expert * expert_columns + min(first_column + LOADED_COLUMN(i), columns - 1);
        spans[i] = load_span(column, min(start + LOADED_DEPTH, depth - SPAN));
    }
}

vec4 weights_of(Span span, int start, int quad) {
    return start + LOADED_DEPTH < depth ? unscaled(span, quad) * span.scale : vec4(0.0);
}

void finish_in_tile(int row, int column, float sum) {
    if (row < rows) finish(order_load_int(first_row + row), expert, first_column + column, sum);
}

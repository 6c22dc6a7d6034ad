// Rows that are sorted piecewise. Each run stands for `span` neighbours of the original row, and
// holds the order keys and the positions of the first `kept` of them in sorted order. Runs lie
// `kept` apart. Equal keys are ordered by position, so sorting is stable.
#include "tensor.glsl"
#include "order.glsl"

const int THREADS = 256;

layout(local_size_x = THREADS) in;

PARAMS {
    int rows;
    int row_length;
    int span;  // a power of two
    int kept;
    int y_width;  // of a row of the results
    EXTRA_PARAMS
};

OUTPUT(y_keys, 0)  // absent in the last pass
OUTPUT(y_positions, 1)

bool precedes(uvec2 a, uvec2 b) { return a.y == b.y ? a.x < b.x : a.y < b.y; }

void store(int row, int column, uvec2 key, uint position) {
    if (y_keys_type != ABSENT) y_keys_store_raw(row * y_width + column, key);
    y_positions_store_raw(row * y_width + column, uvec2(position, 0));
}

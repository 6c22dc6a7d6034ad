// Merges pairs of runs; see sorted_runs.glsl, whose parameters describe the input. An invocation
// moves one element, whose new rank is its old one plus a binary search in the other run.
#version 450
#extension GL_GOOGLE_include_directive : require

#define EXTRA_PARAMS int x_width; int y_kept;
#include "sorted_runs.glsl"

INPUT(x_keys, 2)
INPUT(x_positions, 3)

void main() {
    int row = GLOBAL_INDEX;
    int run = take_coordinate(row, x_width);
    if (row >= rows) return;
    int rank = take_coordinate(run, kept);
    uvec2 key = x_keys_raw(GLOBAL_INDEX);

    int other_start = (run ^ 1) * kept;
    bool wins_ties = (run & 1) == 0;
    int low = 0, high = min(kept, x_width - other_start);
    while (low < high) {
        int middle = low + high >> 1;
        uvec2 other = x_keys_raw(row * x_width + other_start + middle);
        if (wins_ties ? precedes(other, key) : !precedes(key, other)) low = middle + 1;
        else high = middle;
    }
    rank += low;
    if (rank < y_kept) store(row, (run >> 1) * y_kept + rank, key, x_positions_raw(GLOBAL_INDEX).x);
}

// Applies one Householder reflection to the rows from `first_row` on, a team to each.
//
// The reflection is the one that would clear row `pivot` after its diagonal. That row stays as it
// is, so each team derives the reflection from it. The value that its diagonal would get goes to
// the last column, which is spare.
#define OWN_PARAMS int pivot, first_row;
#include "rows.glsl"

void main() {
    join_team();
    int row = first_row + item, first = pivot + 1 + member, end = has_work ? columns - 1 : 0;
    real head = has_work ? at(pivot, pivot) : 0, own_head = has_work ? at(row, pivot) : 0;

    // Scaled, since the remains of dependent columns soon get too small to square.
    real largest = 0;
    for (int i = first; i < end; i += team_size) largest = max(largest, abs(at(pivot, i)));
    largest = team_result(real4(largest), false).x;
    bool is_clear = largest < SMALLEST;
    real scale = is_clear ? 1 : max(largest, abs(head));

    real4 sums = real4(0);
    for (int i = first; i < end; i += team_size) {
        real value = at(pivot, i) / scale;
        sums.xy += value * real2(value, at(row, i));
    }
    sums = team_result(sums, true);
    if (!has_work) return;

    head /= scale;
    real diagonal = is_clear ? head : (head < 0 ? 1 : -1) * refined_root(head * head + sums.x);
    if (row == pivot && member == 0) set(row, end, diagonal * scale);
    if (row == pivot || is_clear) return;

    real lead = head - diagonal;
    real amount = refined_quotient(lead * own_head + sums.y, diagonal * lead);
    if (member == 0) set(row, pivot, own_head + amount * lead);
    for (int i = first; i < end; i += team_size) {
        set(row, i, at(row, i) + amount * (at(pivot, i) / scale));
    }
}

// One step of Gaussian elimination, at the diagonal element `pivot`.
//
// With PIVOTS, a team brings up the row with the largest element in the pivot's column. It negates
// the row that goes down, which keeps both the determinant and the solution of a system.
// Otherwise each invocation updates one element of a block outside the pivot's row and column.
#define OWN_PARAMS int pivot, first_row, first_column; bool is_symmetric;
#include "rows.glsl"

layout(constant_id = 0) const bool PIVOTS = false;

void exchange_rows() {
    real4 best = real4(-1, pivot, 0, 0);
    for (int row = pivot + member; has_work && row < rows; row += team_size) {
        real size = abs(at(row, pivot));
        if (size > best.x) best.xy = real2(size, row);
    }
    int chosen = int(team_result(best, false).y);
    if (!has_work || chosen == pivot) return;
    for (int column = pivot + member; column < columns; column += team_size) {
        real upper = at(pivot, column);
        set(pivot, column, at(chosen, column));
        set(chosen, column, -upper);
    }
}

void update_element() {
    int row = item, column = first_column + take_coordinate(row, columns - first_column);
    row += first_row;
    if (!has_work || (is_symmetric && column < row)) return;
    real diagonal = at(pivot, pivot), leading = is_symmetric ? at(pivot, row) : at(row, pivot);
    if (diagonal == 0 && leading == 0) return;
    set(row, column, at(row, column) - refined_quotient(leading, diagonal) * at(pivot, column));
}

void main() {
    join_team();
    if (PIVOTS) exchange_rows();
    else update_element();
}

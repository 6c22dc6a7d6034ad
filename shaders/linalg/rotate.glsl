// One round of Jacobi rotations on disjoint pairs of rows, a team to each pair.
//
// A row holds a row of G, which starts as a square matrix A with elements up to about 1; perhaps a
// row of J, which starts as the identity, so that G = J A; and the round that last changed it.
// Rotations make the rows of G orthogonal, or for a symmetric A make G J' = J A J' diagonal.
#define OWN_PARAMS int turn; bool is_symmetric;
#include "rows.glsl"

void main() {
    join_team();
    // A round-robin tournament. The last seat stays put, and is empty if the rows are odd.
    int rounds = rows - 1 | 1, stamp = columns - 1;
    int p = (turn + item) % rounds, q = item == 0 ? rounds : (turn + rounds - item) % rounds;
    has_work = has_work && q < rows;
    if (has_work) has_work = max(at(p, stamp), at(q, stamp)) >= turn - rounds;

    real4 sums = real4(0);  // the pair's 2 x 2 matrix, as (pp, qq, pq), and its squared size
    for (int i = member; has_work && i < rows; i += team_size) {
        real2 g = real2(at(p, i), at(q, i));
        real2 other = is_symmetric ? real2(at(p, rows + i), at(q, rows + i)) : g;
        sums += real4(g * other, dot(g, other.yx) / 2, dot(g, g));
    }
    sums = team_result(sums, true);

    // What rounding alone leaves off the diagonal is not worth a rotation.
    real noise = is_symmetric ? max(2 * sqrt(sums.w), real(0.25))
                              : sqrt(real(rows + 8)) * sqrt(sums.x) * sqrt(sums.y);
    bool has_vanished = !is_symmetric && sqrt(min(sums.x, sums.y)) < EPSILON * EPSILON;
    if (!has_work || has_vanished || abs(sums.z) <= EPSILON * noise) return;

    real2 sides = real2(sums.y - sums.x, 2 * sums.z);
    sides /= max(abs(sides.x), abs(sides.y));
    real tangent = (sides.x < 0 ? -sides.y : sides.y) / (abs(sides.x) + sqrt(dot(sides, sides)));
    real secant = refined_root(1 + tangent * tangent);
    // Rutishauser's form adds a correction, so that a small rotation makes a small error.
    real sine = refined_quotient(tangent, secant);
    real half_tangent = refined_quotient(tangent, 1 + secant);
    for (int i = member; i < stamp; i += team_size) {
        real x = at(p, i), y = at(q, i);
        set(p, i, x - sine * (y + half_tangent * x));
        set(q, i, y + sine * (x - half_tangent * y));
    }
    if (member == 0) {
        set(p, stamp, real(turn));
        set(q, stamp, real(turn));
    }
}

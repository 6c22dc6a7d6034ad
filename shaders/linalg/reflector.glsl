// Householder's reflection I - u u', which clears a vector after its first element. The squared
// length of u is 2, or 0 if there is nothing to clear. The matrix has elements of up to about 1.

struct Reflector {
    number first;  // of u
    real scale;  // turns the vector's other elements into those of u
    number image;  // what the vector's first element becomes
};

// `tail` is the sum of the other elements' squares.
Reflector reflector(number head, real tail) {
    // The remains of dependent columns soon get too small to square.
    const real NEGLIGIBLE = EPSILON * EPSILON;
    if (!(tail > NEGLIGIBLE * NEGLIGIBLE)) return Reflector(ZERO, 0, head);
    real size = abs(head.x);
    number phase = head.x < 0 ? -ONE : ONE;
    if (COMPLEX && !is_zero(head)) {
        phase = head / largest_part(head);
        phase = divided_by_real(phase, refined_root(dot(phase, phase)));
        size = dot(phase, head);
    }
    real norm = refined_root(size * size + tail), scale = 1 / refined_root(norm * (norm + size));
    return Reflector(phase * (size + norm) * scale, scale, -phase * norm);
}

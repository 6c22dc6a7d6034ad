// Short transforms within `held`. Every argument is a constant, so the loops unroll into registers.
// `roots` is where `table` has the roots of unity of the stage's radix.

real2 times(real2 a, real2 b) { return a.x * b + a.y * real2(-b.y, b.x); }
real2 times_minus_i(real2 a) { return real2(a.y, -a.x); }

// Of `count` points, `stride` apart, where `count` is 1, 4 or a prime that divides `radix`.
void short_transform(int first, int stride, int count, int radix, int roots) {
    if (count == 2) {
        real2 a = held[first], b = held[first + stride];
        held[first] = a + b;
        held[first + stride] = a - b;
    } else if (count == 4) {
        real2 a = held[first], b = held[first + stride];
        real2 c = held[first + 2 * stride], d = held[first + 3 * stride];
        held[first] = (a + c) + (b + d);
        held[first + stride] = (a - c) + times_minus_i(b - d);
        held[first + 2 * stride] = (a + c) - (b + d);
        held[first + 3 * stride] = (a - c) - times_minus_i(b - d);
    } else if (count > 1) {
        // Points j and count - j meet conjugate roots, which halves the products.
        const int MOST_PAIRS = 6;
        real2 sums[MOST_PAIRS], differences[MOST_PAIRS], head = held[first];
        UNROLLED for (int j = 1; j <= count / 2; j++) {
            real2 a = held[first + j * stride], b = held[first + (count - j) * stride];
            sums[j - 1] = a + b;
            differences[j - 1] = a - b;
            held[first] += a + b;
        }
        UNROLLED for (int k = 1; k <= count / 2; k++) {
            real2 even = head, odd = real2(0);
            UNROLLED for (int j = 1; j <= count / 2; j++) {
                real2 root = PAIR(table, roots + j * k % count * (radix / count));
                even += root.x * sums[j - 1];
                odd += root.y * differences[j - 1];
            }
            held[first + k * stride] = even - times_minus_i(odd);
            held[first + (count - k) * stride] = even + times_minus_i(odd);
        }
    }
}

// Of major * minor neighbouring points, by one step of Cooley and Tukey's algorithm.
void transform(int first, int major, int minor, int roots) {
    int radix = major * minor;
    UNROLLED for (int j = 0; j < minor; j++) short_transform(first + j, minor, major, radix, roots);
    real2 results[HELD];
    UNROLLED for (int k = 0; k < major; k++) {
        int row = first + k * minor;
        UNROLLED for (int j = 1; j < minor; j++) {
            if (4 * j * k == radix) held[row + j] = times_minus_i(held[row + j]);
            else if (k > 0) held[row + j] = times(held[row + j], PAIR(table, roots + j * k));
        }
        short_transform(row, 1, minor, radix, roots);
        UNROLLED for (int j = 0; j < minor; j++) results[k + j * major] = held[row + j];
    }
    UNROLLED for (int r = 0; r < radix; r++) held[first + r] = results[r];
}

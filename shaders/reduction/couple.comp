// For each dense matrix Q in `forms`, the probabilities p that minimise p'Qp: Wu, Lin and Weng's
// coupling of pairwise classifiers. It stops where libsvm does, so that the results are libsvm's.
//
// A workgroup takes one matrix, and has an invocation for each class.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "tensor.glsl"

OUTPUT(y, 0)
INPUT(forms, 1)

layout(local_size_x_id = 20) in;
layout(constant_id = 20) const int THREADS = 2;

PARAMS {
    int most_sweeps;
    float tolerance;
};

shared float shares[THREADS], slopes[THREADS];  // p and Qp

float form(int row, int column) { return forms_load((GROUP_INDEX * THREADS + row) * THREADS + column); }

void main() {
    int own = LOCAL_INDEX;
    float share = 1.0 / THREADS;
    for (int sweep = 0; sweep < most_sweeps; sweep++) {
        shares[own] = share;
        barrier();
        float slope = 0.0, value = 0.0, lowest, highest;
        for (int i = 0; i < THREADS; i++) slope += form(own, i) * shares[i];
        lowest = highest = slopes[own] = slope;
        barrier();
        for (int i = 0; i < THREADS; i++) {
            value += shares[i] * slopes[i];
            lowest = min(lowest, slopes[i]);
            highest = max(highest, slopes[i]);
        }
        // At the minimum, every slope equals the value. All invocations decide alike.
        bool is_lost = !is_finite(vec4(value)).x;
        if (is_lost) share = NAN;
        if (is_lost || max(highest - value, value - lowest) < tolerance) break;
        barrier();

        for (int i = 0; i < THREADS; i++) {
            if (own == i) slopes[i] = slope;
            barrier();
            float change = (value - slopes[i]) / form(i, i), total = 1.0 + change;
            value = (value + change * (change * form(i, i) + 2.0 * slopes[i])) / total / total;
            slope = (slope + change * form(i, own)) / total;
            share = (own == i ? share + change : share) / total;
        }
    }
    y_store(GROUP_INDEX * THREADS + own, share);
}

// The two-loop recursion of L-BFGS: Nocedal and Wright, "Numerical Optimization", algorithm 7.4.
#include "vectors.h"

// A step s and its change in gradient y, with M⁻¹y for the first guess M, and s·y.
struct Secant {
    const double *s, *y, *guessed_y;
    double sy;
};

// Turn `step` from M⁻¹g into the same product for the BFGS update of `scale` × M⁻¹.
EXPORT Status two_loops(const Secant* pairs, Index n_pairs, Index size, const double* gradient,
                        double scale, double* step) {
    Scratch scratch;
    double *rest = scratch.take(size), *weights = scratch.take(n_pairs);
    if (scratch.failed()) return Status::kNoMemory;
    copy(rest, gradient, size);
    for (Index i = n_pairs - 1; i >= 0; --i) {
        weights[i] = dot(pairs[i].s, rest, size) / pairs[i].sy;
        add_scaled(rest, -weights[i], pairs[i].y, size);
        add_scaled(step, -weights[i], pairs[i].guessed_y, size);
    }
    for (Index j = 0; j < size; ++j) step[j] *= scale;
    for (Index i = 0; i < n_pairs; ++i) {
        add_scaled(step, weights[i] - dot(pairs[i].y, step, size) / pairs[i].sy, pairs[i].s, size);
    }
    return Status::kDone;
}

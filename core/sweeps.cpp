// Coordinate descent on a quadratic plus a penalty, and the sums that say how far off a point is.
//
// The method is that of Friedman, Hastie and Tibshirani (2010), "Regularization paths for
// generalized linear models via coordinate descent".
#include "lasso.h"
#include "matrix.h"

namespace {

// One class's view of how far the rows' activations have moved since the sweeps began.
struct ClassRows {
    const double *curvature, *shares;
    double* moved;       // This class's, times its curvature.
    double* mean_moved;  // That of all classes, by their shares.

    // How much those moves have added to the slope of a column's coefficient.
    [[nodiscard]] double pull(const Sparse& columns, Index j) const {
        double total = 0;
        columns.for_cells({j, 1}, [&](Index, Index i, double x) {
            total += x * (shares ? moved[i] - curvature[i] * mean_moved[i] : moved[i]);
        });
        return total;
    }

    void move(const Sparse& columns, Index j, double change) const {
        columns.for_cells({j, 1}, [&](Index, Index i, double x) {
            moved[i] += change * x * curvature[i];
            if (shares) mean_moved[i] += change * x * shares[i];
        });
    }
};

}  // namespace

// Update x, of shape (columns, width), from the compressed columns and the rows' curvature.
//
// A row's Hessian is diag(curvature) - curvature sharesᵀ. Both are (width, n), and `shares` is null
// for two classes. `slope` is that at the starting x. Coefficients with no `diagonal` stay.
EXPORT Status sweep_columns(const Sparse* columns, Index width, const double* curvature,
                            const double* shares, const double* l1, const double* low,
                            const double* high, const double* l2, const double* diagonal,
                            const double* slope, Index sweeps, double* x) {
    const Index n_rows = columns->n_columns, size = columns->n_lines;
    Scratch scratch;
    double *start = scratch.take(size, width), *moved = scratch.take(width, n_rows);
    double* mean_moved = scratch.take(shares ? n_rows : 0);
    if (scratch.failed()) return Status::kNoMemory;
    copy(start, x, size * width);
    const Lassos penalties{l1, low, high};
    for (Index turn = 0; turn < sweeps * width; ++turn) {
        const Index k = turn % width;
        const ClassRows rows{curvature + k * n_rows, shares ? shares + k * n_rows : nullptr,
                             moved + k * n_rows, mean_moved};
        for (Index j = 0, at = k; j < size; ++j, at += width) {
            if (diagonal[at] <= 0) continue;
            const double total = slope[at] + l2[j] * (x[at] - start[at]) + rows.pull(*columns, j);
            const double best = penalties.of(j, at).best(x[at], total, diagonal[at]);
            if (best != x[at]) rows.move(*columns, j, best - x[at]);
            x[at] = best;
        }
    }
    return Status::kDone;
}

EXPORT Status violation(Index size, Index width, const double* theta, const double* slope,
                        const double* l1, const double* curvature, double* result) {
    const Lassos penalties{l1, nullptr, nullptr};
    *result = squared_violation(size, width, penalties, theta, slope,
                                [=](Index i) { return curvature[i]; });
    return Status::kDone;
}

// The best shift of all classes, in each of the rows that can take one.
EXPORT Status best_shifts(Index size, Index width, const double* theta, const double* l1,
                          const double* l2, const bool* can_shift, double* shifts) {
    Scratch scratch;
    double* work = scratch.take(2 * width + 1);
    if (scratch.failed()) return Status::kNoMemory;
    for (Index j = 0; j < size; ++j) {
        if (can_shift[j])
            shifts[j] = Lasso{l1[j]}.best_shift(theta + j * width, width, l2[j], work);
    }
    return Status::kDone;
}

// The factor that scales the loss's gradient into the dual's domain, and then the penalty's part
// of the duality gap. The factor brings the gradient within l1 where there is no ridge or, if
// asked, wherever there is a lasso. `gradient` includes the ridge, and is known to within `slack`.
EXPORT Status penalty_gap(Index size, Index width, const double* theta, const double* gradient,
                          const double* slack, const double* l1, const double* l2, Index within_l1,
                          double* results) {
    double scale = 1, total = 0;
    for (Index j = 0; j < size; ++j) {
        if (within_l1 ? l1[j] <= 0 : l2[j] != 0) continue;
        for (Index at = j * width; at < (j + 1) * width; ++at) {
            const double pull = magnitude(gradient[at] - l2[j] * theta[at]) + slack[j];
            if (pull > l1[j]) scale = min(scale, l1[j] / pull);
        }
    }
    for (Index j = 0; j < size; ++j) {
        for (Index at = j * width; at < (j + 1) * width; ++at) {
            const double value = theta[at], pull = gradient[at] - l2[j] * value;
            const double own = l1[j] * magnitude(value) + l2[j] * value * value / 2;
            total += own + scale * (value * pull + magnitude(value) * slack[j]);
            const double excess = scale * (magnitude(pull) + slack[j]) - l1[j];
            if (excess > 0 && l2[j] > 0) total += excess * excess / (2 * l2[j]);
        }
    }
    results[0] = scale;
    results[1] = total;
    return Status::kDone;
}

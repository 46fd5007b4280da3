// The steps of minibatch SGD. A minibatch's gradient is the fused pass over its rows.
//
// src/logitry/solvers/sgd.py explains the parts, which are shaped like θ unless they say.
#include "families.h"

// Step t takes the rows from edges[t] up to edges[t + 1].
struct Schedule {
    const Index* edges;
    const double *rates, *shares, *scales;
    double momentum;
};

// The gradient is the minibatch's, less its own at the anchor if there is one, plus this drift and
// the ridge, which has one strength for each row of θ.
struct Correction {
    const double *anchor, *drift, *ridge;
};

// M⁻¹ is rootᵀ root, where the root is lower triangular. Without one, it is a centred diagonal.
struct Metric {
    const double *root, *means, *inverse;

    void solve(Index size, Index width, const double* gradient, double* step) const {
        const Index count = size * width;
        if (root) {
            clear(step, count);
            for (Index i = 0; i < count; ++i) {
                const double* row = root + i * count;
                add_scaled(step, dot(row, gradient, i + 1), row, i + 1);
            }
            return;
        }
        for (Index k = 0; k < width; ++k) {
            double shift = 0;
            for (Index at = k; at < count; at += width) {
                step[at] = (gradient[at] - means[at] * gradient[k]) * inverse[at];
                shift += means[at] * step[at];
            }
            step[k] -= shift;
        }
    }
};

struct Walk {
    double *theta, *velocity, *average;
};

// Take steps [first, first + count) of the schedule.
EXPORT Status descend(const Matrix* X, const Scaling* scaling, const int32_t* labels,
                      const double* weights, const double* offset, Index width,
                      const Schedule* schedule, const Correction* correction, const Metric* metric,
                      const Walk* walk, Index first, Index count) {
    const Index size = 1 + X->n_columns(), *edges = schedule->edges;
    if (!are_classes(labels + edges[first], edges[first + count] - edges[first], width)) {
        return Status::kBadLabel;
    }
    Scratch scratch;
    double *gradient = scratch.take(size, width), *step = scratch.take(size, width);
    Coefficients here(*X, width, *scaling, scratch), anchor(*X, width, *scaling, scratch);
    Sums G(*X, width, *scaling, gradient, scratch);
    Pass pass(*X, width, scratch);
    if (scratch.failed()) return Status::kNoMemory;
    if (correction->anchor) anchor.set(correction->anchor);

    const auto add_gradient = [&](Span rows, const Coefficients& at, bool is_subtracted) {
        pass.run(rows, at, offset, Zeros::kRead, [&](Tile tile) {
            with_family(width, [&](auto family) { family.loss(tile, labels, weights); });
            for (double* r = tile.A[0]; r < tile.A[tile.rows.count] && is_subtracted; ++r) *r = -*r;
            G.add(tile.rows, tile.A[0]);
        });
    };
    for (Index t = first; t < first + count; ++t) {
        const Span rows{edges[t], edges[t + 1] - edges[t]};
        here.set(walk->theta);
        G.reset();
        add_gradient(rows, here, false);
        if (correction->anchor) add_gradient(rows, anchor, true);
        G.finish();
        const double scale = schedule->scales[t], momentum = schedule->momentum;
        const double rate = schedule->rates[t], share = schedule->shares[t];
        for (Index j = 0; j < size; ++j) {
            for (Index at = j * width; at < (j + 1) * width; ++at) {
                gradient[at] = scale * gradient[at] + correction->drift[at] +
                               correction->ridge[j] * walk->theta[at];
            }
        }
        metric->solve(size, width, gradient, step);
        for (Index at = 0; at < size * width; ++at) {
            walk->velocity[at] = momentum * walk->velocity[at] - rate * step[at];
            walk->theta[at] += walk->velocity[at];
            walk->average[at] += share * (walk->theta[at] - walk->average[at]);
        }
    }
    return Status::kDone;
}

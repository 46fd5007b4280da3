// Dual coordinate ascent for a ridge: src/logitry/solvers/dual.py gives the method.
//
// Each row has dual probabilities q, and θ_j = -rate_j Σ w (q - y) z_j. A visit sets the row's q to
// the probabilities that θ will predict for it once θ has answered to that change.
#include "matrix.h"

// The arrays hold the rows of all blocks. Weights, offsets and `rates` may be null.
struct DualProblem {
    const Matrix* blocks;
    const Index* ends;  // Of each block's rows.
    const int32_t* labels;
    const double *weights, *offset;
    const double* stiffness;  // How far a row's activation falls for each unit of its own q.
    const double* rates;      // Of each column, as multiples of `rate`.
    Index width, step;        // `step` is the padded length of a row of θ and of the state.
    double rate, intercept_rate;
};

namespace {

// A Newton step this short leaves an error that the next visit can mend. Far out, more are needed.
constexpr double kShort = 0.2;
constexpr Index kMostSteps = 20;

struct Row {
    const Matrix* X;
    Index place;

    Row(const DualProblem& problem, Index row) : X(problem.blocks), place(row) {
        for (const Index* end = problem.ends; row >= *end; ++X) place = row - *end++;
    }

    // Call `function(j, z)` for each cell. Only dense columns are ever scaled.
    template <class Function>
    ALWAYS_INLINE void for_cells(Scaling scaling, Function function) const {
        const Index n_dense = X->dense.n_columns;
        if (n_dense) {
            X->dense.visit([&](const auto* values) {
                const auto cells = X->dense.rows_from(values, place);
                for (Index s = 0; s < n_dense; ++s) {
                    const Index j = X->column(s);
                    function(j, (*cells.from(0, s).values - scaling.center(j)) * scaling.unit(j));
                }
            });
        }
        if (!X->order) {
            return X->for_cells({place, 1},
                                [&](Index, Index s, double x) { function(n_dense + s, x); });
        }
        X->for_cells({place, 1},
                     [&](Index, Index s, double x) { function(X->order[n_dense + s], x); });
    }

    void fetch_start() const { __builtin_prefetch(X->sparse.starts + place); }

    void fetch_cells() const {
        if (!X->sparse.n_columns) return;
        X->sparse.visit([&](const auto* values, const auto* columns) {
            const Index end = X->sparse.starts[place + 1];
            for (Index cell = X->sparse.starts[place]; cell < end + 7; cell += 8) {
                __builtin_prefetch(values + min(cell, end));
                __builtin_prefetch(columns + min(cell, end));
            }
        });
    }
};

// The state is the wrong class's probability, and a guess at its log-odds. Returns the row's gap.
double visit_two(const DualProblem& problem, Scaling scaling, Index i, double* state,
                 double* theta) {
    const Row row(problem, i);
    const double sign = 1 - 2 * problem.labels[i], s = problem.stiffness[i];
    double a = theta[0] + (problem.offset ? problem.offset[i] : 0);
    row.for_cells(scaling, [&](Index j, double z) INLINED { a += z * theta[1 + j]; });

    // Solve t + s σ(t) = c on the side where that is convex, so that Newton cannot overshoot twice.
    const double old = state[0], miss = sign * a - state[1];
    const bool is_flipped = sign * a + s * old > s / 2;
    const double c = is_flipped ? s * (1 - old) - sign * a : sign * a + s * old;
    double t = min(is_flipped ? -state[1] : state[1], 0.0), q = 0;
    for (Index count = 0; count < kMostSteps; ++count) {
        const double odds = exp_of_negative(spread(t))[0];
        q = odds / (1 + odds);
        const double slope = q * (1 - q), move = (c - t - s * q) / (1 + s * slope);
        t = min(t + move, 0.0);
        if (magnitude(move) < kShort) {
            q += slope * move;
            break;
        }
    }
    state[0] = is_flipped ? 1 - q : q;
    state[1] = is_flipped ? -t : t;

    const double weight = problem.weights ? problem.weights[i] : 1;
    const double change = sign * weight * (old - state[0]), pull = change * problem.rate;
    theta[0] += change * problem.intercept_rate;
    row.for_cells(scaling, [&](Index j, double z) INLINED {
        theta[1 + j] += pull * z * (problem.rates ? problem.rates[j] : 1);
    });
    return weight * q * (1 - q) * miss * miss / 2;
}

// Make u the logarithms of probabilities, and write those to q.
void normalize(double* u, double* q, Index step) {
    Doubles tops = load(u), total{};
    for (Index k = kLanes; k < step; k += kLanes) tops = larger(tops, load(u + k));
    const double top = largest(tops);
    for (Index k = 0; k < step; k += kLanes) {
        const Doubles shares = exp_of_negative(load(u + k) - top);
        store(q + k, shares);
        total += shares;
    }
    const double whole = sum(total), shift = top + log1p_of_positive(spread(whole - 1))[0];
    for (Index k = 0; k < step; k += kLanes) {
        store(u + k, load(u + k) - shift);
        store(q + k, load(q + k) * (1 / whole));
    }
}

// Solve u + s q = c + a constant by Newton's method, where q = exp(u) adds up to one.
void settle(const double* c, double s, double* u, double* q, Index step) {
    constexpr double kTiny = 1e-300, kNegligible = -30;
    const auto lack = [&](Index k) INLINED { return load(c + k) - load(u + k) - s * load(q + k); };
    for (Index count = 0; count < kMostSteps; ++count) {
        Doubles says{}, pulls{}, longest{};
        for (Index k = 0; k < step; k += kLanes) {
            const Doubles say = load(q + k) / (1.0 + s * load(q + k));
            says += say;
            pulls += say * lack(k);
        }
        const double constant = sum(pulls) / sum(says);
        for (Index k = 0; k < step; k += kLanes) {
            const Doubles pull = lack(k) - constant, resistance = s * load(q + k);
            Doubles move = pull / (1.0 + resistance);
            if (largest(move) > 1) {  // A faint class would leap past where s q alone stops it.
                const Doubles ratio = larger(pull, Doubles{}) / (resistance + kTiny);
                const Doubles most =
                    log1p_of_positive(ratio < 1 / kTiny ? ratio : spread(1 / kTiny));
                move = move < most ? move : most;
            }
            const Doubles moved = load(u + k) + move;
            longest = larger(longest, moved > kNegligible ? magnitude(move) : Doubles{});
            store(u + k, moved);
        }
        normalize(u, q, step);
        if (largest(longest) < 2 * kShort) break;
    }
}

// The state u is the logarithms of q. The padding of θ's first row keeps that of q at zero.
double visit_many(const DualProblem& problem, Scaling scaling, Index i, double* u, double* theta,
                  double* work) {
    const Row row(problem, i);
    const Index step = problem.step;
    const double s = problem.stiffness[i];
    double *c = work, *old = c + step, *q = old + step;
    copy(c, theta, step);
    if (problem.offset) add_scaled(c, 1, problem.offset + i * problem.width, problem.width);
    row.for_cells(scaling, [&](Index j, double z) INLINED {
        const double* slopes = theta + (1 + j) * step;
        for (Index k = 0; k < step; k += kLanes) add_to(c + k, z * load(slopes + k));
    });

    // c becomes the activations plus s times the old q.
    Doubles means{}, squares{};
    for (Index k = 0; k < step; k += kLanes) {
        const Doubles shares = exp_of_negative(load(u + k)), miss = load(c + k) - load(u + k);
        store(old + k, shares);
        store(q + k, shares);
        add_to(c + k, s * shares);
        means += shares * miss;
    }
    const double mean = sum(means);
    for (Index k = 0; k < step; k += kLanes) {
        const Doubles miss = load(c + k) - s * load(q + k) - load(u + k) - mean;
        squares += load(q + k) * miss * miss;
    }
    settle(c, s, u, q, step);

    const double weight = problem.weights ? problem.weights[i] : 1;
    for (Index k = 0; k < step; k += kLanes) store(old + k, weight * (load(old + k) - load(q + k)));
    add_scaled(theta, problem.intercept_rate, old, step);
    row.for_cells(scaling, [&](Index j, double z) INLINED {
        const double factor = z * problem.rate * (problem.rates ? problem.rates[j] : 1);
        double* slopes = theta + (1 + j) * step;
        for (Index k = 0; k < step; k += kLanes) add_to(slopes + k, factor * load(old + k));
    });
    return weight * sum(squares) / 2;
}

}  // namespace

// Visit these rows in turn. `gap` gains an estimate of their summed duality gap, as each was met.
EXPORT Status dual_sweep(const DualProblem* problem, const Scaling* scaling, const Index* order,
                         Index count, double* state, double* theta, double* gap) {
    constexpr Index kPerLine = kCacheLine / sizeof(double);
    const Index step = problem->step, state_step = max<Index>(step, 2);
    Scratch scratch;
    double* work = scratch.take(3, step);
    if (scratch.failed()) return Status::kNoMemory;
    for (Index turn = 0; turn < count; ++turn) {
        // Rows come in no order, so each thing is asked for as soon as its address is known.
        const auto ahead = [&](Index turns) { return order[min(turn + turns, count - 1)]; };
        Row(*problem, ahead(8)).fetch_start();
        Row(*problem, ahead(3)).fetch_cells();
        __builtin_prefetch(problem->labels + ahead(3));
        __builtin_prefetch(problem->stiffness + ahead(3));
        for (Index k = 0; k < state_step; k += kPerLine) {
            __builtin_prefetch(state + ahead(3) * state_step + k);
        }
        const Index i = order[turn];
        Row(*problem, ahead(1)).for_cells(*scaling, [&](Index j, double) INLINED {
            const double* slopes = theta + (1 + j) * step;
            for (Index k = 0; k < step; k += kPerLine) __builtin_prefetch(slopes + k, 1);
        });
        double* own = state + i * state_step;
        *gap += step == 1 ? visit_two(*problem, *scaling, i, own, theta)
                          : visit_many(*problem, *scaling, i, own, theta, work);
    }
    return Status::kDone;
}

// Limits, orderings and norms over groups: Σ ‖l1 θ‖₂, and infinity where θ is forbidden.
//
// Without groups each coefficient is its own. Every operation is made of three maps: pool the
// neighbours that are out of order, shrink each group towards zero, and clip to the limits.
// Ayer, Brunk, Ewing, Reid and Silverman (1955), "An empirical distribution function for sampling
// with incomplete information".
#pragma once

#include "core.h"

// This mirrors the structure of src/logitry/core/structured.py.
struct Net {
    const double *l1, *l2;     // By rows of θ.
    const double *low, *high;  // By coefficients.
    const Index* blocks;       // By rows.
    const Index* chained;      // The rows of one chain after another.
    const bool* linked;        // Whether each of those may not exceed the next.
    Index n_rows, width, n_blocks, n_chained, is_grouped;

    [[nodiscard]] Index size() const { return n_rows * width; }
    [[nodiscard]] Index place(Index link, Index k) const { return chained[link] * width + k; }
    [[nodiscard]] double inverse(Index j) const { return l1[j] > 0 ? 1 / l1[j] : 0; }
    [[nodiscard]] double clipped(Index at, double x) const { return clamp(x, low[at], high[at]); }

    // What the limits leave of a direction, at a value.
    [[nodiscard]] double open(Index at, double value, double direction) const {
        const bool has_room = direction < 0 ? value > low[at] : value < high[at];
        return has_room ? direction : 0;
    }

    // Call `function(row, place)` for every coefficient.
    template <class Function>
    void each(Function function) const {
        for (Index j = 0, at = 0; j < n_rows; ++j) {
            for (Index k = 0; k < width; ++k) function(j, at++);
        }
    }

    // Call `function(links, class)` for each run of neighbours that are tied in θ.
    // Here and below, a null θ stands for zero, at which a run is a whole chain.
    template <class Function>
    void each_run(const double* theta, Function function) const {
        for (Index k = 0; k < width; ++k) {
            for (Index i = 0, first = 0; i < n_chained; ++i) {
                if (linked[i] && (!theta || theta[place(i, k)] == theta[place(i + 1, k)])) continue;
                if (i > first) function(Span{first, i + 1 - first}, k);
                first = i + 1;
            }
        }
    }
};

// No norm is quite zero, so that it can divide.
constexpr double kLeastNorm = 1e-300;

// The operations that need working memory. Terms are functions of (row, place).
class Structure {
   public:
    Structure(const Net& net, Scratch& scratch)
        : net_(net),
          totals_(scratch.take(net.n_blocks)),
          sums_(scratch.take(net.n_chained)),
          counts_(scratch.take<Index>(net.n_chained)) {}

    // Give each coefficient the sum of a term over its group.
    template <class Term>
    void sum(double* result, Term term) const {
        if (!net_.is_grouped) {
            net_.each([&](Index j, Index at) { result[at] = term(j, at); });
            return;
        }
        add_up(term);
        spread(result);
    }

    template <class Term>
    void norm(double* result, Term term) const {
        if (!net_.is_grouped) {
            net_.each([&](Index j, Index at) { result[at] = magnitude(term(j, at)) + kLeastNorm; });
            return;
        }
        add_up([&](Index j, Index at) { return term(j, at) * term(j, at); });
        for (Index b = 0; b < net_.n_blocks; ++b) totals_[b] = root(totals_[b]) + kLeastNorm;
        spread(result);
    }

    // Give each coefficient its group's ‖l1 θ‖, or for a slope its ‖slope / l1‖.
    void size_of(const double* theta, double* result) const {
        norm(result, [&](Index j, Index at) { return net_.l1[j] * theta[at]; });
    }
    void pull_of(const double* slope, double* result) const {
        norm(result, [&](Index j, Index at) { return net_.inverse(j) * slope[at]; });
    }

    // Isotonic regression within the runs that are tied in θ, by pooling adjacent violators.
    void order(const double* theta, double* x) const {
        const auto mean = [&](Index pool) {
            return sums_[pool] / static_cast<double>(counts_[pool]);
        };
        net_.each_run(theta, [&](Span run, Index k) {
            Index top = -1;
            for (Index i = run.first; i < run.end(); ++i) {
                sums_[++top] = x[net_.place(i, k)];
                counts_[top] = 1;
                for (; top > 0 && mean(top - 1) > mean(top); --top) {
                    sums_[top - 1] += sums_[top];
                    counts_[top - 1] += counts_[top];
                }
            }
            for (Index pool = 0, i = run.first; pool <= top; ++pool) {
                for (Index n = 0; n < counts_[pool]; ++n) x[net_.place(i++, k)] = mean(pool);
            }
        });
    }

    void allow(double* x) const {
        order(nullptr, x);
        for (Index at = 0; at < net_.size(); ++at) x[at] = net_.clipped(at, x[at]);
    }

    // Project onto the directions that the limits and orderings leave open at θ.
    void open(const double* theta, double* x) const {
        order(theta, x);
        for (Index at = 0; at < net_.size(); ++at) {
            x[at] = net_.open(at, theta ? theta[at] : 0, x[at]);
        }
    }

   private:
    template <class Term>
    void add_up(Term term) const {
        clear(totals_, net_.n_blocks);
        net_.each([&](Index j, Index at) { totals_[net_.blocks[j]] += term(j, at); });
    }

    void spread(double* result) const {
        net_.each([&](Index j, Index at) { result[at] = totals_[net_.blocks[j]]; });
    }

    const Net& net_;
    double *totals_, *sums_;
    Index* counts_;
};

// The gradient of a norm, given its size, and whether it is at its corner instead.
inline double tilt_of(double l1, double value, double size) { return l1 * (l1 * value / size); }
inline bool is_zero(double l1, double size) { return l1 > 0 && size == kLeastNorm; }

// Run `job(structure, a, b, c)` with three working arrays shaped like θ.
template <class Job>
Status with_structure(const Net* net, Job job) {
    Scratch scratch;
    const Structure structure(*net, scratch);
    const Index size = net->size();
    double *a = scratch.take(size), *b = scratch.take(size), *c = scratch.take(size);
    if (scratch.failed()) return Status::kNoMemory;
    job(structure, a, b, c);
    return Status::kDone;
}

// The exact minimum of a quadratic plus a lasso within limits, by an active-set method.
//
// Newton steps with the signs held go as far as the first corner, and coordinate sweeps let other
// coefficients in. The stored Hessian and its factor last from one step, and one penalty, to the
// next. Osborne, Presnell and Turlach (2000), "On the lasso and its dual".
#include "lasso.h"
#include "subset.h"

// This mirrors the structure of src/logitry/core/active_set.py.
struct Terms {
    Lassos penalties;
    const double* l2;       // By rows of θ.
    const bool* free;       // By coefficients.
    const bool* can_shift;  // The rows in which the loss ignores a shift of all classes.
    Index n_rows, width;
};

namespace {

// A slope this close to its limit is on it, to rounding.
constexpr double kTie = 1e-10;
// The share of the first squared violation that may be left.
constexpr double kLeft = 1e-8;
constexpr Index kMostRounds = 100, kMostSweeps = 20;

double violation_of(const Subset& H, const Terms& terms, const double* x, const double* slope) {
    return squared_violation(terms.n_rows, terms.width, terms.penalties, x, slope,
                             [&](Index i) { return terms.free[i] ? H.diagonal(i) : 0; });
}

class ActiveSet {
   public:
    ActiveSet(Subset& H, const Terms& terms, double* x, Scratch& scratch)
        : H_(H),
          terms_(terms),
          x_(x),
          slope_(scratch.take(H.size)),
          tilted_(scratch.take(H.size)),
          step_(scratch.take(2 * H.size + 1)),
          change_(scratch.take(H.size)),
          before_(scratch.take(H.size)),
          beyond_(scratch.take(H.size)),
          chosen_(scratch.take<bool>(H.size)) {}

    // The slope at x is the gradient, corrected so that the model is right at x + move.
    void start(const double* gradient, const double* move, const double* change) {
        if (move) H_.product(move, change_);
        for (Index i = 0; i < H_.size; ++i) {
            slope_[i] = gradient[i] + (move ? change[i] - change_[i] : 0);
        }
    }

    void minimize() {
        const double target = kLeft * violation();
        for (Index round = 0; round < kMostRounds; ++round) {
            copy(before_, x_, H_.size);
            // The support goes first. Where the optimum is not unique, a coefficient that merely
            // ties with it then stays out, and a path does not zigzag.
            if (round > 0) sweep();
            shift();
            if (violation() == 0) return;
            for (Index count = 0; count < H_.size && !newton_step(); ++count) continue;
            // On the same face as before, more rounds would only chase rounding errors.
            if (violation() <= target || (round > 0 && is_on_same_face())) return;
        }
    }

   private:
    [[nodiscard]] Lasso penalty(Index i) const { return terms_.penalties.of(i / terms_.width, i); }
    [[nodiscard]] double violation() const { return violation_of(H_, terms_, x_, slope_); }

    [[nodiscard]] bool is_on_same_face() const {
        for (Index i = 0; i < H_.size; ++i) {
            if (!penalty(i).are_alike(x_[i], before_[i])) return false;
        }
        return true;
    }

    void move(Index i, double value) {
        add_scaled(slope_, value - x_[i], H_.row(i), H_.size);
        x_[i] = value;
    }

    // Coordinate descent on the support and on those that would enter, until the signs settle. If
    // few would enter, those alone move: the Newton step that follows does the rest.
    void sweep() {
        Index entering = 0;
        for (Index i = 0; i < H_.size; ++i) {
            const bool is_out = penalty(i).is_cornered(x_[i]);
            chosen_[i] = terms_.free[i] && H_.diagonal(i) > 0 &&
                         (!is_out || penalty(i).violation(x_[i], slope_[i] / (1 + kTie)) > 0);
            entering += is_out && chosen_[i];
        }
        const bool are_few = entering <= 1 + H_.count / 16;
        for (Index count = 0, n_flips = entering; n_flips && count < kMostSweeps; ++count) {
            n_flips = 0;
            for (Index i = 0; i < H_.size; ++i) {
                if (!chosen_[i] || (are_few && !penalty(i).is_cornered(x_[i]))) continue;
                const double best = penalty(i).best(x_[i], slope_[i], H_.diagonal(i));
                if (best == x_[i]) continue;
                n_flips += !are_few && !penalty(i).are_alike(best, x_[i]);
                move(i, best);
            }
        }
    }

    void shift() {
        for (Index j = 0, width = terms_.width; j < terms_.n_rows; ++j) {
            if (!terms_.can_shift[j]) continue;
            const double l2 = terms_.l2[j];
            double best = penalty(j * width).best_shift(x_ + j * width, width, l2, step_);
            for (Index at = j * width; at < (j + 1) * width; ++at) {
                best = min(max(best, x_[at] - penalty(at).high), x_[at] - penalty(at).low);
            }
            for (Index at = j * width; at < (j + 1) * width; ++at) {
                x_[at] = penalty(at).less(x_[at], best);
                slope_[at] -= l2 * best;
            }
        }
    }

    // Say whether the step met no corner.
    bool newton_step() {
        aim();
        H_.product(step_, change_);
        const double descent = dot(tilted_, step_, H_.size), curving = dot(step_, change_, H_.size);
        const bool descends = descent < 0 && is_finite(curving);
        if (!descends) return true;
        double first = kInfinity;
        for (Index i = 0; i < H_.size; ++i) first = min(first, arrival(i));
        if (first < 1 && stop_at_corners(descent + curving / 2)) return false;
        // The parabola's lowest point is at one, unless a pivot had to be raised.
        const double length = min(first, curving > -2 * descent ? -descent / curving : 1.0);
        for (Index i = 0; i < H_.size; ++i) {
            x_[i] =
                arrival(i) <= length ? corner(i) : penalty(i).clipped(x_[i] + length * step_[i]);
        }
        add_scaled(slope_, length, change_, H_.size);
        return length < first;
    }

    void aim() {
        for (Index i = 0; i < H_.size; ++i) {
            chosen_[i] = terms_.free[i] && !penalty(i).is_cornered(x_[i]);
        }
        H_.choose(chosen_);
        // Some of the support may be redundant, as when both levels of a factor are in it. A few
        // ties' worth more of the penalty for earlier coefficients tilts the flat direction, so the
        // step follows it until one of them is zero.
        const auto size = static_cast<double>(H_.size);
        const double lean = H_.is_near_singular() ? 10 * kTie * min(size, 100.0) / size : 0;
        for (Index i = 0; i < H_.size; ++i) {
            tilted_[i] = slope_[i] + penalty(i).tilt(x_[i]) * (1 - lean * static_cast<double>(i));
        }
        H_.solve(tilted_, step_);
        for (Index i = 0; i < H_.size; ++i) step_[i] = -step_[i];
    }

    [[nodiscard]] double arrival(Index i) const { return penalty(i).arrival(x_[i], step_[i]); }

    [[nodiscard]] double corner(Index i) const { return penalty(i).corner(x_[i], step_[i]); }

    // Take the whole step with every coefficient stopped at its corner, if that gains anything.
    // `rise` is that of the step which none stops.
    bool stop_at_corners(double rise) {
        if (H_.is_near_singular()) return false;
        for (Index i = 0; i < H_.size; ++i) {
            beyond_[i] = arrival(i) < 1 ? x_[i] + step_[i] - corner(i) : 0;
        }
        for (Index i = 0; i < H_.size; ++i) {
            if (beyond_[i] == 0) continue;
            rise -= beyond_[i] * (tilted_[i] + change_[i] - dot(H_.row(i), beyond_, H_.size) / 2);
        }
        if (!(rise < 0)) return false;
        add_scaled(slope_, 1, change_, H_.size);
        for (Index i = 0; i < H_.size; ++i) {
            const double end = arrival(i) <= 1 ? corner(i) : penalty(i).clipped(x_[i] + step_[i]);
            x_[i] += step_[i];
            if (x_[i] != end) move(i, end);
        }
        return true;
    }

    Subset& H_;
    const Terms& terms_;
    double *x_, *slope_, *tilted_, *step_, *change_, *before_, *beyond_;
    bool* chosen_;
};

}  // namespace

// Move θ to the model's minimum. If known, `change` is what `move` would add to the gradient.
EXPORT Status lasso_minimize(Subset* H, const Terms* terms, const double* gradient,
                             const double* move, const double* change, double* theta) {
    Scratch scratch;
    ActiveSet method(*H, *terms, theta, scratch);
    if (scratch.failed()) return Status::kNoMemory;
    method.start(gradient, move, change);
    method.minimize();
    return Status::kDone;
}

// Make the BFGS update, if the change in the gradient is believable and not rounding. Estimate the
// next Newton decrement from that of this step, and from how much smaller the violation is.
EXPORT Status lasso_learn(Subset* H, const Terms* terms, const double* theta,
                          const double* gradient, const double* new_theta,
                          const double* new_gradient, double value, double* decrement) {
    Scratch scratch;
    const Index size = H->size;
    double *s = scratch.take(size), *y = scratch.take(size), *expected = scratch.take(size);
    if (scratch.failed()) return Status::kNoMemory;
    for (Index i = 0; i < size; ++i) {
        s[i] = new_theta[i] - theta[i];
        y[i] = new_gradient[i] - gradient[i];
    }
    H->product(s, expected);
    const double seen = dot(s, y, size), foreseen = dot(s, expected, size);
    if (foreseen > 1e-26 * value && 0.1 * foreseen < seen && seen < 10 * foreseen) {
        for (Index i = 0; i < size; ++i) {
            y[i] /= root(seen);
            expected[i] /= root(foreseen);
        }
        H->exchange(y, expected);
    }
    const double before = violation_of(*H, *terms, theta, gradient);
    const double after = violation_of(*H, *terms, new_theta, new_gradient);
    *decrement = after < before ? magnitude(seen) * after / before : kInfinity;
    return Status::kDone;
}

// The exact conditional likelihood of sets of rows, given the number of cases in each.
//
// With one case it is a softmax. With m, think of the rows as coins whose log-odds are the
// activations plus a shift, which cancels. The shift that makes m heads the mean also makes it
// likely, so the recursion of Gail, Lubin and Rubinstein (1981) runs on probabilities, which cannot
// overflow, and whatever underflows is negligible.
#include "vectors.h"

namespace {

// A set is a first case, its further cases, and then its controls.
enum Label : uint8_t { kControl, kFurtherCase, kFirstCase };

// A large set is worked through in stretches of this many rows, each redone from a checkpoint.
constexpr Index kStretch = 128;

struct Set {
    Span rows;
    Index n_cases;

    // Heads are cases or controls, whichever are fewer.
    [[nodiscard]] bool counts_cases() const { return 2 * n_cases <= rows.count; }
    [[nodiscard]] Index n_heads() const { return min(n_cases, rows.count - n_cases); }

    // The recursion's table has a line for the start of each stretch, and for each row of one.
    [[nodiscard]] Index line(Index i) const {
        return (i / kStretch + i % kStretch) * (n_heads() + 1);
    }
    [[nodiscard]] Index n_cells() const {
        return (rows.count / kStretch + min(rows.count, kStretch) + 1) * (n_heads() + 1);
    }
};

template <class Function>
void for_sets(Index n_rows, const int32_t* labels, Function function) {
    for (Index first = 0, end = 0; first < n_rows; first = end) {
        for (end = first + 1; end < n_rows && labels[end] == kFurtherCase;) ++end;
        const Index n_cases = end - first;
        while (end < n_rows && labels[end] == kControl) ++end;
        function(Set{{first, end - first}, n_cases});
    }
}

// The most cells that the recursion of any set needs.
Index largest_table(Index n_rows, const int32_t* labels) {
    Index most = 0;
    for_sets(n_rows, labels, [&](Set set) {
        if (set.n_cases > 1) most = max(most, set.n_cells());
    });
    return most;
}

double log_one_plus(double x) { return log1p_of_positive(spread(x))[0]; }

// Each row's chance of being a control and of being a case, neither found by subtraction.
struct Coins {
    double *passed, *chosen;
};

// Toss each coin alone. Return by how much the mean number of cases exceeds m, its variance, and
// the loss of the outcomes that were seen.
struct Tossed {
    double excess, variance, loss;
};

Tossed toss(Set set, const double* A, double shift, Coins coins) {
    Tossed all{};
    const Index first = set.rows.first;
    for_vectors(set.rows.count, [&](Index i, Index lanes) {
        const Doubles a = load(A + first + i, lanes) + shift;
        const Doubles small = exp_of_negative(-magnitude(a)), large = 1.0 / (1.0 + small);
        const Doubles p = a > 0.0 ? large : small * large, q = a > 0.0 ? small * large : large;
        const Doubles shared = log1p_of_positive(small);
        store(coins.chosen + first + i, p, lanes);
        store(coins.passed + first + i, q, lanes);
        for (Index k = 0; k < lanes; ++k) {
            const bool is_case = i + k < set.n_cases;
            all.excess += is_case ? -q[k] : p[k];
            all.variance += p[k] * q[k];
            all.loss += shared[k] + max(is_case ? -a[k] : a[k], 0.0);
        }
    });
    return all;
}

// Find the shift by Newton's method within a bracket, and return the loss of the coins under it.
double balance(Set set, const double* A, Coins coins) {
    constexpr int kMostTrials = 1100;
    constexpr double kCloseEnough = 0.25, kCertain = 40;
    double low = kInfinity, high = -kInfinity, shift = 0;
    for (Index i = set.rows.first; i < set.rows.end(); ++i) {
        low = min(low, -A[i] - kCertain);
        high = max(high, -A[i] + kCertain);
        shift -= A[i] / static_cast<double>(set.rows.count);
    }
    Tossed all = toss(set, A, shift, coins);
    for (int trial = 0; trial < kMostTrials && magnitude(all.excess) > kCloseEnough; ++trial) {
        (all.excess > 0 ? high : low) = shift;
        shift -= all.excess / all.variance;
        const bool is_inside = low < shift && shift < high;
        if (!is_inside) shift = (low + high) / 2;
        all = toss(set, A, shift, coins);
    }
    return all.loss;
}

// The chances of 0 to m heads among the rows before each row, and among those after it. Beside
// each chance goes its product with the mean, on that event, of the sum of D over the heads.
class Recursion {
   public:
    Recursion(Index cells, Scratch& scratch)
        : chances_(scratch.take(cells)), sums_(scratch.take<Doubles>(cells)) {}

    struct Split {
        double tails, heads;  // The chances of m heads in all, with this row on each side.
        Doubles tails_sum, heads_sum;
    };

    // Call `visit(row, split)` for each row, from the last. `change(row)` is its D.
    template <class Change, class Visit>
    void run(Set set, Coins coins, Change change, Visit visit) {
        const Index m = set.n_heads(), n = set.rows.count, first = set.rows.first;
        const double* heads = (set.counts_cases() ? coins.chosen : coins.passed) + first;
        const double* tails = (set.counts_cases() ? coins.passed : coins.chosen) + first;
        const auto add_coin = [&](Index i, Index from, Index to) {
            extend(from, to, m, tails[i], heads[i], change(first + i));
        };
        const Index after = set.n_cells() - (m + 1);
        start(0, m);
        for (Index i = 0; i < (n - 1) / kStretch * kStretch; ++i) {
            const Index next = (i / kStretch + 1) * (m + 1);
            add_coin(i, i % kStretch ? next : set.line(i), next);
        }
        start(after, m);
        for (Index i = n - 1; i >= 0; --i) {
            if (i == n - 1 || (i + 1) % kStretch == 0) {  // This overwrites spent checkpoints.
                for (Index j = i - i % kStretch; j < i; ++j) {
                    add_coin(j, set.line(j), set.line(j + 1));
                }
            }
            const Index before = set.line(i);
            double chance[2] = {};
            Doubles total[2] = {};
            for (Index own = 0; own < 2; ++own) {
                for (Index k = 0; k <= m - own; ++k) {
                    const Index left = before + k, right = after + m - own - k;
                    chance[own] += chances_[left] * chances_[right];
                    total[own] += sums_[left] * chances_[right] + chances_[left] * sums_[right];
                }
            }
            total[1] += change(first + i) * chance[1];
            visit(first + i, Split{tails[i] * chance[0], heads[i] * chance[1], tails[i] * total[0],
                                   heads[i] * total[1]});
            add_coin(i, after, after);
        }
    }

   private:
    // Products of smaller chances would be subnormal, and slow.
    static constexpr double kNegligible = 1e-145;

    void start(Index at, Index m) {
        clear(chances_ + at, m + 1);
        clear(sums_ + at, m + 1);
        chances_[at] = 1;
    }

    // Write the line `from` with one more coin at `to`, which may be the same line.
    void extend(Index from, Index to, Index m, double tails, double heads, Doubles d) {
        for (Index k = m; k >= 0; --k) {
            const double fewer = k ? chances_[from + k - 1] : 0;
            const Doubles fewer_sum = k ? sums_[from + k - 1] : Doubles{};
            const double chance = tails * chances_[from + k] + heads * fewer;
            const Doubles total = tails * sums_[from + k] + heads * (fewer_sum + d * fewer);
            chances_[to + k] = chance < kNegligible ? 0 : chance;
            sums_[to + k] = chance < kNegligible ? Doubles{} : total;
        }
    }

    double* chances_;
    Doubles* sums_;
};

// `chances.chosen` holds e^(a - top), where the top is the set's largest activation.
double softmax(Set set, double deficit, Coins chances) {
    const Index first = set.rows.first;
    double others = 0;
    for (Index i = first + 1; i < set.rows.end(); ++i) others += chances.chosen[i];
    const double own = chances.chosen[first], share = 1 / (own + others);
    // The rows before each, and then those after it.
    double before = 0, after = 0;
    for (Index i = first; i < set.rows.end(); ++i) {
        chances.passed[i] = before;
        before += chances.chosen[i];
    }
    for (Index i = set.rows.end() - 1; i >= first; --i) {
        chances.passed[i] = (chances.passed[i] + after) * share;
        after += chances.chosen[i];
        chances.chosen[i] *= share;
    }
    return deficit + log_one_plus(max((own - 1) + others, 0.0));
}

}  // namespace

// The weighted loss, with each row's `chances` given its set's number of cases. Those, and the
// `coins` behind them, are (2, n). A set has the weight of its first row; `weights` may be null.
EXPORT Status conditional_loss(Index n_rows, const int32_t* labels, const double* weights,
                               const double* A, double* chances, double* coins, double* loss) {
    Scratch scratch;
    Recursion recursion(largest_table(n_rows, labels), scratch);
    if (scratch.failed()) return Status::kNoMemory;
    const Coins given{chances, chances + n_rows}, alone{coins, coins + n_rows};
    double* deficits = given.passed;
    for_sets(n_rows, labels, [&](Set set) {
        double top = -kInfinity;
        for (Index i = set.rows.first; i < set.rows.end(); ++i) top = max(top, A[i]);
        for (Index i = set.rows.first; i < set.rows.end(); ++i) deficits[i] = top - A[i];
    });
    for_vectors(n_rows, [&](Index i, Index lanes) INLINED {
        store(given.chosen + i, exp_of_negative(-load(deficits + i, lanes)), lanes);
    });
    for_sets(n_rows, labels, [&](Set set) {
        const double weight = weights ? weights[set.rows.first] : 1;
        if (set.n_cases == 1) {
            *loss += weight * softmax(set, deficits[set.rows.first], given);
            return;
        }
        const double of_coins = balance(set, A, alone);
        double whole = 1;
        const auto visit = [&](Index row, const Recursion::Split& split) {
            whole = split.tails + split.heads;
            given.chosen[row] = (set.counts_cases() ? split.heads : split.tails) / whole;
            given.passed[row] = (set.counts_cases() ? split.tails : split.heads) / whole;
        };
        recursion.run(set, alone, [](Index) { return Doubles{}; }, visit);
        *loss += weight * max(of_coins - log_one_plus(max(1 / whole - 1, 0.0)), 0.0);
    });
    return Status::kDone;
}

// Multiply (n, width) changes D by the weighted covariance of which rows are cases.
EXPORT Status conditional_product(Index n_rows, const int32_t* labels, const double* weights,
                                  const double* chances, double* coins, Index width,
                                  const double* D, double* product) {
    Scratch scratch;
    Recursion recursion(largest_table(n_rows, labels), scratch);
    if (scratch.failed()) return Status::kNoMemory;
    const double* p = chances + n_rows;
    for_sets(n_rows, labels, [&](Set set) {
        const double weight = weights ? weights[set.rows.first] : 1;
        for_vectors(width, [&](Index k, Index lanes) INLINED {
            const auto change = [&](Index row) { return load(D + row * width + k, lanes); };
            if (set.n_cases == 1) {
                Doubles mean{};
                for (Index i = set.rows.first; i < set.rows.end(); ++i) mean += p[i] * change(i);
                for (Index i = set.rows.first; i < set.rows.end(); ++i) {
                    store(product + i * width + k, weight * p[i] * (change(i) - mean), lanes);
                }
                return;
            }
            // Being a head and being a case have the same covariances.
            const auto visit = [&](Index row, const Recursion::Split& split) {
                const double whole = split.tails + split.heads;
                const Doubles joint = split.heads_sum * split.tails - split.tails_sum * split.heads;
                store(product + row * width + k, weight / (whole * whole) * joint, lanes);
            };
            recursion.run(set, {coins, coins + n_rows}, change, visit);
        });
    });
    return Status::kDone;
}

// All that the core's loops know of a penalty with corners. A ridge is part of the smooth part.
#pragma once

#include "core.h"

// l1 |x| for one coefficient, which must stay between its limits. Those are corners too.
struct Lasso {
    double l1, low = -kInfinity, high = kInfinity;

    [[nodiscard]] double clipped(double value) const { return min(max(value, low), high); }

    // A shift that was cut short by a limit must end on it, whatever the rounding.
    [[nodiscard]] double less(double value, double shift) const {
        if (shift == value - low) return low;
        return shift == value - high ? high : clipped(value - shift);
    }

    // Minimise slope (x - value) + curvature (x - value)² / 2 + l1 |x|: a soft threshold.
    [[nodiscard]] double best(double value, double slope, double curvature) const {
        const double pull = curvature * value - slope;
        return clipped(magnitude(pull) <= l1 ? 0 : value - (slope + tilt(pull)) / curvature);
    }

    // The penalty's slope, away from its corners.
    [[nodiscard]] double tilt(double value) const { return value > 0 ? l1 : -l1; }

    [[nodiscard]] bool is_cornered(double value) const {
        return (value == 0 && l1 > 0) || value <= low || value >= high;
    }

    // Whether two values are at one corner, or between the same two.
    [[nodiscard]] bool are_alike(double a, double b) const {
        return a == b || (!is_cornered(a) && !is_cornered(b) && tilt(a) == tilt(b));
    }

    // The first corner in the way of a step.
    [[nodiscard]] double corner(double value, double step) const {
        if (l1 > 0 && (value > 0 ? step < 0 : step > 0)) return clipped(0);
        return step > 0 ? high : low;
    }

    // The share of the step at which the value meets it.
    [[nodiscard]] double arrival(double value, double step) const {
        return step != 0 ? (corner(value, step) - value) / step : kInfinity;
    }

    // The size of the smallest subgradient: how fast a move up, or down, would gain.
    [[nodiscard]] double violation(double value, double slope) const {
        const double up = value < high ? -slope - (value < 0 ? -l1 : l1) : 0;
        return max(max(up, value > low ? slope + tilt(value) : 0), 0.0);
    }

    // What is best taken from all of a row's values alike. `work` has room for 2 width + 1.
    //
    // It is the median of the values and of the best shift within each gap between them. A pure
    // lasso is flat across the middle gap, and we take an end of it, to gain a zero.
    [[nodiscard]] double best_shift(const double* values, Index width, double l2,
                                    double* work) const {
        double total = 0, signs = 0, zeros = 0;
        for (Index k = 0; k < width; ++k) {
            total += values[k];
            values[k] == 0 ? zeros += 1 : signs += values[k] > 0 ? 1 : -1;
        }
        if (zeros > 0 && magnitude(l2 * total + l1 * signs) <= l1 * zeros) return 0;
        copy(work, values, width);
        const auto count = static_cast<double>(width);
        for (Index k = 0; k <= width && l2 > 0; ++k) {
            work[width + k] = (total + l1 / l2 * static_cast<double>(2 * k - width)) / count;
        }
        qsort(work, static_cast<size_t>(l2 > 0 ? 2 * width + 1 : width), sizeof(double), rising);
        if (l2 > 0) return work[width];
        const double low = work[(width - 1) / 2], high = work[width / 2];
        return magnitude(low) < magnitude(high) ? low : high;
    }

   private:
    static int rising(const void* first, const void* second) {
        const double a = *static_cast<const double*>(first),
                     b = *static_cast<const double*>(second);
        return (a > b) - (a < b);
    }
};

// The penalties of all of θ: `l1` by rows, and any limits by coefficients.
struct Lassos {
    const double *l1, *low, *high;

    [[nodiscard]] Lasso of(Index row, Index at) const {
        return low ? Lasso{l1[row], low[at], high[at]} : Lasso{l1[row]};
    }
};

// The squared size of the smallest subgradient, in units of the curvature where there is any.
template <class Curvature>
double squared_violation(Index n_rows, Index width, Lassos penalties, const double* theta,
                         const double* slope, Curvature curvature) {
    double total = 0;
    for (Index j = 0; j < n_rows; ++j) {
        for (Index at = j * width; at < (j + 1) * width; ++at) {
            const double least = penalties.of(j, at).violation(theta[at], slope[at]);
            if (least != 0 && curvature(at) > 0) total += least * least / curvature(at);
        }
    }
    return total;
}

// The likelihoods: what a pass does to a tile of activations, between its two products.
//
// A family is a structure with the functions below, and `with_family` chooses among them. Nothing
// here takes the logarithm of a probability or subtracts one from 1, so results keep their relative
// accuracy at any activation. src/logitry/families/logit.py is the reference.
//
//   loss           return the weighted loss, and leave its derivative in the activations
//   curvature      write what `product` and `reach` need of each row, without its weight
//   product        multiply a change in the activations by the rows' second derivatives
//   reach          return the largest share by which a change shrinks a linearised probability
//   probabilities  write those of all the classes
//   logarithms     write the logarithms of those
//
// Arrays other than the tile hold all the rows, without padding. Weights may be null.
#pragma once

#include "pass.h"

// Two classes, of which the first scores zero. A row's curvature is p (1 - p).
struct Logistic {
    static double loss(Tile tile, const int32_t* labels, const double* weights) {
        Doubles total{};
        each(tile, [&](Index row, Index lanes, double* a) INLINED {
            const Doubles sign = 1.0 - 2.0 * load(labels + row, lanes);
            const Doubles weight = weights_at(weights, row, lanes), wrong = sign * load(a, lanes);
            const Doubles small = exp_of_negative(-magnitude(wrong)), large = 1.0 / (1.0 + small);
            total += weight * (log1p_of_positive(small) + larger(wrong, Doubles{}));
            store(a, weight * sign * (wrong > 0.0 ? large : small * large));
        });
        return sum(total);
    }

    static void curvature(Tile tile, double* values) {
        each(tile, [&](Index row, Index lanes, double* a) INLINED {
            const Doubles small = exp_of_negative(-magnitude(load(a)));
            store(values + row, small / ((1.0 + small) * (1.0 + small)), lanes);
        });
    }

    static void product(Tile tile, const double* values, const double* weights) {
        each(tile, [&](Index row, Index lanes, double* a) INLINED {
            store(a, load(a) * load(values + row, lanes) * weights_at(weights, row, lanes));
        });
    }

    static double reach(Tile tile, const double* values, const double* weights) {
        Doubles most{}, spoiled{};
        each(tile, [&](Index row, Index lanes, double* a) INLINED {
            const Doubles mass = load(values + row, lanes) * weights_at(weights, row, lanes);
            const Doubles move = mass > 0.0 ? magnitude(load(a)) : Doubles{};
            most = larger(most, move);
            spoiled += move;
        });
        return is_finite(sum(spoiled)) ? largest(most) : kInfinity;
    }

    static void probabilities(Tile tile, double* out) {
        each(tile, [&](Index row, Index lanes, double* a) INLINED {
            const Doubles small = exp_of_negative(-magnitude(load(a)));
            const Doubles likelier = 1.0 / (1.0 + small), other = small * likelier;
            const auto is_second = load(a) > 0.0;
            interleave(out + 2 * row, is_second ? other : likelier, is_second ? likelier : other,
                       lanes);
        });
    }

    static void logarithms(Tile tile, double* out) {
        each(tile, [&](Index row, Index lanes, double* a) INLINED {
            const Doubles shared = log1p_of_positive(exp_of_negative(-magnitude(load(a))));
            interleave(out + 2 * row, -(larger(load(a), Doubles{}) + shared),
                       -(larger(-load(a), Doubles{}) + shared), lanes);
        });
    }

   private:
    template <class Function>
    static ALWAYS_INLINE void each(Tile tile, Function function) {
        for_vectors(tile.rows.count, [&](Index i, Index lanes) INLINED {
            function(tile.rows.first + i, lanes, tile.A[i]);
        });
    }

    // Lanes past the last row weigh nothing.
    static ALWAYS_INLINE Doubles weights_at(const double* weights, Index row, Index lanes) {
        static constexpr double kOnes[] = {1, 1, 1, 1, 1, 1, 1, 1};
        return load(weights ? weights + row : kOnes, lanes);
    }

    static ALWAYS_INLINE void interleave(double* out, Doubles first, Doubles second, Index lanes) {
        for (Index i = 0; i < lanes; ++i) {
            out[2 * i] = first[i];
            out[2 * i + 1] = second[i];
        }
    }
};

// Any number of classes. A row's curvature is kept as p, and stands for diag(p) - p pᵀ.
//
// Each stage runs over the whole tile before the next, so that neighbouring rows overlap in time.
struct Softmax {
    static double loss(Tile tile, const int32_t* all_labels, const double* weights) {
        const int32_t* labels = all_labels + tile.rows.first;
        const Index count = tile.rows.count;
        double deficits[kWideTileRows], own[kWideTileRows], others[kWideTileRows];
        subtract_largest(tile);
        for (Index i = 0; i < count; ++i) deficits[i] = -tile.A[i][labels[i]];
        exponentiate(tile);
        // Summing the other classes apart keeps a tiny loss and residual accurate.
        for (Index i = 0; i < count; ++i) {
            own[i] = tile.A[i][labels[i]];
            tile.A[i][labels[i]] = 0;
        }
        for (Index i = 0; i < count; ++i) others[i] = row_sum(tile, i);
        for (Index i = 0; i < count; ++i) {
            const double share = weight(weights, tile, i) / (own[i] + others[i]);
            for (Index k = 0; k < tile.A.step; k += kLanes) {
                store(tile.A[i] + k, load(tile.A[i] + k) * share);
            }
            tile.A[i][labels[i]] = -others[i] * share;
        }
        Doubles total{};
        for_vectors(count, [&](Index i, Index lanes) INLINED {
            const Doubles excess = (load(own + i, lanes) - 1.0) + load(others + i, lanes);
            const Doubles losses =
                load(deficits + i, lanes) + log1p_of_positive(larger(excess, Doubles{}));
            total += weights ? losses * load(weights + tile.rows.first + i, lanes) : losses;
        });
        return sum(total);
    }

    static void curvature(Tile tile, double* values) { probabilities(tile, values); }

    static void product(Tile tile, const double* values, const double* weights) {
        const Index width = tile.width, whole = width - width % kLanes;
        for (Index i = 0; i < tile.rows.count; ++i) {
            const double* p = values + (tile.rows.first + i) * width;
            double* change = tile.A[i];
            const double mean = dot(p, change, width), w = weight(weights, tile, i);
            for (Index k = 0; k < whole; k += kLanes) {
                store(change + k, w * load(p + k) * (load(change + k) - mean));
            }
            for (Index k = whole; k < width; ++k) change[k] = w * p[k] * (change[k] - mean);
        }
    }

    static double reach(Tile tile, const double* values, const double* weights) {
        double most = 0;
        for (Index i = 0; i < tile.rows.count; ++i) {
            const double* p = values + (tile.rows.first + i) * tile.width;
            const double mean = dot(p, tile.A[i], tile.width), w = weight(weights, tile, i);
            if (w > 0 && !is_finite(mean)) return kInfinity;
            for (Index k = 0; k < tile.width; ++k) {
                most = max(most, w * p[k] > 0 ? magnitude(mean - tile.A[i][k]) : 0);
            }
        }
        return most;
    }

    static void probabilities(Tile tile, double* out) {
        subtract_largest(tile);
        exponentiate(tile);
        for (Index i = 0; i < tile.rows.count; ++i) {
            double* p = out + (tile.rows.first + i) * tile.width;
            const double share = 1 / row_sum(tile, i);
            Index k = 0;
            for (; k + kLanes <= tile.width; k += kLanes) store(p + k, load(tile.A[i] + k) * share);
            for (; k < tile.width; ++k) p[k] = tile.A[i][k] * share;
        }
    }

    static void logarithms(Tile tile, double* out) {
        subtract_largest(tile);
        for (Index i = 0; i < tile.rows.count; ++i) {
            copy(out + (tile.rows.first + i) * tile.width, tile.A[i], tile.width);
            Index top = 0;
            while (top + 1 < tile.width && tile.A[i][top] != 0) ++top;
            tile.A[i][top] = -kInfinity;  // Its share is the 1 of log1p.
        }
        exponentiate(tile);
        for (Index i = 0; i < tile.rows.count; ++i) {
            double* logs = out + (tile.rows.first + i) * tile.width;
            const double shared = log1p_of_positive(spread(row_sum(tile, i)))[0];
            for (Index k = 0; k < tile.width; ++k) logs[k] -= shared;
        }
    }

   private:
    static double weight(const double* weights, Tile tile, Index i) {
        return weights ? weights[tile.rows.first + i] : 1;
    }

    // The padding becomes -∞, which `exponentiate` turns into zero.
    static void subtract_largest(Tile tile) {
        const Index last = tile.A.step - kLanes;
        Doubles places{};
        for (Index k = 0; k < kLanes; ++k) places[k] = static_cast<double>(last + k - tile.width);
        for (Index i = 0; i < tile.rows.count; ++i) {
            double* a = tile.A[i];
            const Doubles end = places < 0.0 ? load(a + last) : spread(-kInfinity);
            Doubles tops = end;
            for (Index k = 0; k < last; k += kLanes) tops = larger(tops, load(a + k));
            const double top = largest(tops);
            for (Index k = 0; k < last; k += kLanes) store(a + k, load(a + k) - top);
            store(a + last, end - top);
        }
    }

    static void exponentiate(Tile tile) {
        for (double* a = tile.A[0]; a < tile.A[tile.rows.count]; a += kLanes) {
            store(a, exp_of_negative(load(a)));
        }
    }

    static ALWAYS_INLINE double row_sum(Tile tile, Index i) {
        Doubles total = load(tile.A[i]);
        for (Index k = kLanes; k < tile.A.step; k += kLanes) total += load(tile.A[i] + k);
        return sum(total);
    }
};

template <class Function>
void with_family(Index width, Function function) {
    if (width == 1) return function(Logistic{});
    function(Softmax{});
}

inline bool are_classes(const int32_t* labels, Index count, Index width) {
    uint32_t top = 0;
    for (Index i = 0; i < count; ++i) top = max(top, static_cast<uint32_t>(labels[i]));
    return top < max<Index>(width, 2);
}

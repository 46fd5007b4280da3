// Gram products Σ w (1, z)(1, z)ᵀ under several weights at once, and from them the Hessian.
//
// The dense columns of a tile of rows are scaled, packed and multiplied in registers, in float or
// double. Scattered cells are added one pair at a time. Rows without weight are never read.
#include "matrix.h"

// A row has one weight for each of its values or, `by_pairs`, for each product of two of them.
// That is what softmax needs: its Hessian has the block -Σ p_k p_l z zᵀ for each pair of classes.
struct Weighting {
    const double* values;   // (n, width)
    const double* weights;  // Multiply each row's, unless null.
    Index width, by_pairs;

    [[nodiscard]] Index count() const { return by_pairs ? width * (width - 1) / 2 : width; }
};

namespace {

// Sparse columns fuller than one in this many are quicker as dense ones.
constexpr Index kSparsest = 8;

constexpr Index triangle(Index size) { return size * (size + 1) / 2; }

// Write scale × x_i x_j for each i and each j < i + extra. Vectors overrun both arrays.
template <class T>
void outer_products(const T* x, Index size, Index extra, T scale, T* out) {
    for (Index i = 0; i < size; out += i + extra, ++i) {
        for (Index j = 0; j < i + extra; j += kLanesOf<T>) {
            store(out + j, (scale * x[i]) * load<Vector<T>>(x + j));
        }
    }
}

// The columns have slots in this order: the packed ones, the last of which is the constant, and
// then the scattered ones.
template <class T>
class Grams {
    static constexpr Index kVector = kLanesOf<T>, kPanel = kPanelVectors * kVector;

   public:
    Grams(const Matrix& X, Scaling scaling, Weighting weighting, Scratch& scratch)
        : X_(X),
          scaling_(scaling),
          dense_scaling_(scaling.of_dense(X, scratch)),
          weighting_(weighting),
          count_(weighting.count()),
          packs_sparse_(X.sparse.n_columns &&
                        X.sparse.starts[X.n_rows] / X.sparse.n_columns * kSparsest > X.n_rows),
          packed_(X.dense.n_columns + (packs_sparse_ ? X.sparse.n_columns : 0) + 1),
          size_(1 + X.n_columns()),
          step_(round_up(size_, kVector)),
          // With few columns and many weights, it pays to multiply each pair of columns once.
          pairs_columns_(packed_ <= min<Index>(4 * count_ - 4, 48)),
          panel_(pairs_columns_ || packed_ < kPanel ? round_up(packed_, kVector) : kPanel),
          depth_(min(clamp<Index>((1 << 18) / count_, 8, 128), max<Index>(X.n_rows, 1))),
          weights_{scratch.take<T>(depth_, round_up(count_, kVector)), round_up(count_, kVector)},
          rows_(scratch.take<Index>(depth_)),
          shares_(scratch.take<T>(weighting.width)),
          Z_(scratch.take<T>(depth_, round_up(packed_, panel_))),
          sums_(scratch.take(count_, size_ * step_)),
          slots_(scratch.take<Index>(size_)) {
        const Index n_pairs = round_up(triangle(packed_), kVector);
        weighted_ = {scratch.take<T>(depth_, pairs_columns_ ? n_pairs : panel_ * n_panels()),
                     n_pairs};
        if (pairs_columns_) pair_sums_ = scratch.take(n_pairs, weights_.step);
        Index longest = 0;
        for (Index i = 0; i < X.n_rows && X.sparse.n_columns && !packs_sparse_; ++i) {
            longest = max(longest, X.sparse.length(i));
        }
        cells_ = scratch.take<Cell>(longest + X.codes.n_variables);
    }

    void add(Span rows) {
        fill(packed_ - 1, depth_, 1);
        for (Index next = rows.first; next < rows.end();) {
            const Index count = choose_rows(next, rows.end());
            pack(count);
            if (pairs_columns_) add_pairs_of_columns(count);
            for (Index k = 0; k < count_ && !pairs_columns_; ++k) add_panels(count, k);
            for (Index r = 0; r < count && size_ > packed_; ++r) add_scattered(r);
        }
    }

    // Add to a (count, 1 + p, 1 + p) array or, by pairs, to a (1 + p, width, 1 + p, width) one.
    void finish(double* out) {
        for (Index s = 0; s < size_ - 1; ++s) slots_[1 + X_.column(s)] = s + (s >= packed_ - 1);
        slots_[0] = packed_ - 1;
        for (Index k = 0; k < count_; ++k) complete(k);
        for (Index i = 0; i < size_; ++i) {
            if (weighting_.by_pairs) {
                write_hessian_rows(i, out);
                continue;
            }
            for (Index k = 0; k < count_; ++k) {
                const double* line = sums(k)[slots_[i]];
                double* target = out + (k * size_ + i) * size_;
                for (Index j = 0; j < size_; ++j) target[j] += line[slots_[j]];
            }
        }
    }

   private:
    struct Cell {
        Index slot;
        double value;
    };

    [[nodiscard]] Index n_panels() const { return (packed_ + panel_ - 1) / panel_; }
    [[nodiscard]] Padded<double> sums(Index k) const { return {sums_ + k * size_ * step_, step_}; }

    // Each panel of columns is stored apart, so that a product reads it as one run of memory.
    [[nodiscard]] Padded<T> panel(T* tile, Index slot) const {
        return {tile + slot / panel_ * panel_ * depth_ + slot % panel_, panel_};
    }

    // Products of floats this small would be subnormal, which some processors take ages over.
    static T narrowed(double value, double least) {
        return static_cast<T>(sizeof(T) == sizeof(float) && magnitude(value) < least ? 0 : value);
    }

    // The loops from here on copy the members that they use. Any store might change a member, for
    // all the compiler knows, so it would load each again for every vector.

    // Fill `rows_` and `weights_` with the next rows that have weight, and say how many.
    Index choose_rows(Index& next, Index end) {
        const auto [values, weights, width, by_pairs] = weighting_;
        const Padded<T> chosen = weights_;
        Index *rows = rows_, count = 0, row = next;
        for (const Index most = depth_; row < end && count < most; ++row) {
            const double weight = weights ? weights[row] : 1, *own = values + row * width;
            bool has_weight = weight != 0;
            if (width == 1) {
                const T single = narrowed(weight * *own, 1e-30);
                *chosen[count] = single;
                has_weight = single != 0;
            } else if (by_pairs) {
                for (Index k = 0; k < width; ++k) shares_[k] = narrowed(own[k], 1e-19);
                outer_products(shares_, width, 0, static_cast<T>(weight), chosen[count]);
            } else {
                for (Index k = 0; k < width; ++k)
                    chosen[count][k] = narrowed(weight * own[k], 1e-30);
            }
            rows[count] = row;
            count += has_weight;
        }
        next = row;
        return count;
    }

    void pack(Index count) {
        const Dense X = X_.dense;
        const Index n_dense = X.n_columns, in_vectors = X.by_rows ? n_dense - n_dense % kLanes : 0;
        const Index *rows = rows_, width = panel_, apart = panel_ * depth_;
        const double *centers = dense_scaling_.centers, *units = dense_scaling_.units;
        X.visit([&](const auto* values) {
            for (Index r = 0; r < count && in_vectors; ++r) {
                const auto* x = values + rows[r] * X.step;
                T* z = Z_ + r * width;
                for (Index first = 0; first < in_vectors; first += width, z += apart) {
                    const Index end = min(first + width, in_vectors);
                    for (Index j = first; j < end; j += kLanes) {
                        store(z + j - first, (load(x + j) - load(centers + j)) * load(units + j));
                    }
                }
            }
            for (Index j = in_vectors; j < n_dense; ++j) {
                const auto x = X.rows_from(values, 0).from(0, j);
                const double center = centers[j], unit = units[j];
                const Padded<T> z = panel(Z_, j);
                for (Index r = 0; r < count; ++r) {
                    *z[r] = static_cast<T>((x.values[rows[r] * x.down] - center) * unit);
                }
            }
        });
        for (Index j = n_dense; j < packed_ - 1; ++j) fill(j, count, 0);
        for (Index r = 0; r < count && packs_sparse_; ++r) {
            X_.sparse.for_cells({rows_[r], 1}, [&](Index, Index j, double value) {
                *panel(Z_, n_dense + j)[r] += static_cast<T>(value);
            });
        }
    }

    void fill(Index slot, Index count, T value) {
        const Padded<T> z = panel(Z_, slot);
        for (Index r = 0; r < count; ++r) *z[r] = value;
    }

    // Add the lower triangle of Zᵀ W Z for one weight.
    void add_panels(Index count, Index k) {
        for (Index i = 0; i < packed_; i += kPanel) {
            const Padded<T> plain = panel(Z_, i), left = panel(weighted_.values, i);
            const Index height = min(kPanel, packed_ - i);
            const Padded<T> weights = weights_.from(0, k);
            for (Index j = 0; j < height; j += kVector) {
                for (Index r = 0; r < count; ++r) {
                    store(left[r] + j, *weights[r] * load<Vector<T>>(plain[r] + j));
                }
            }
            const Strided<T> transposed{left.values, 1, panel_};
            for (Index j = 0; j < i; j += kPanel) {
                multiply(transposed, panel(Z_, j), sums(k).from(i, j), height, kPanel, count);
            }
            for_tiles({0, height}, kVector, [&](Span part) {  // Stop at the diagonal.
                multiply(transposed.from(part.first, 0), plain, sums(k).from(i + part.first, i),
                         part.count, part.first + kVector, count);
            });
        }
    }

    // One product serves all the weights. The longer of its two sides runs along the vectors.
    void add_pairs_of_columns(Index count) {
        for (Index r = 0; r < count; ++r) {
            outer_products(Z_ + r * panel_, packed_, 1, T{1}, weighted_[r]);
        }
        const bool by_weights = count_ > triangle(packed_);
        const Padded<T> left = by_weights ? weighted_ : weights_;
        const Padded<T> right = by_weights ? weights_ : weighted_;
        multiply(Strided<T>{left.values, 1, left.step}, right, {pair_sums_, right.step},
                 min(count_, triangle(packed_)), right.step, count);
    }

    // Among scattered slots each pair of cells is added once, so the block is this + thisᵀ.
    void add_scattered(Index r) {
        Index n_cells = 0;
        const auto keeping = [&](Index first_slot) {
            return [&, first_slot](Index, Index j, double value) {
                cells_[n_cells++] = {first_slot + j, value};
            };
        };
        if (!packs_sparse_) X_.sparse.for_cells({rows_[r], 1}, keeping(packed_));
        X_.codes.for_cells({rows_[r], 1}, keeping(size_ - X_.codes.n_columns));
        for (Index k = 0; k < count_; ++k) {
            for (const Cell* cell = cells_; cell < cells_ + n_cells; ++cell) {
                double* line = sums(k)[cell->slot];
                const double weighted = weights_[r][k] * cell->value;
                for (Index j = 0; j < packed_; j += panel_) {
                    const T* z = Z_ + j * depth_ + r * panel_;
                    add_scaled(line + j, weighted, z, min(panel_, packed_ - j));
                }
                line[cell->slot] += weighted * cell->value / 2;
                for (const Cell* other = cells_; other < cell; ++other) {
                    line[other->slot] += weighted * other->value;
                }
            }
        }
    }

    // Make one weight's sums a whole symmetric matrix of scaled columns.
    void complete(Index k) {
        const Padded<double> G = sums(k);
        const bool by_weights = count_ > triangle(packed_);
        for (Index i = 0; i < packed_ && pairs_columns_; ++i) {
            for (Index j = 0, pair = triangle(i); j <= i; ++j, ++pair) {
                G[i][j] =
                    pair_sums_[by_weights ? pair * weights_.step + k : k * weighted_.step + pair];
            }
        }
        for (Index i = 0; i < size_; ++i) {
            for (Index j = packed_; j <= i; ++j) G[i][j] += G[j][i];
        }
        for_tiles({0, size_}, kCacheLine / sizeof(double), [&](Span few) {
            for (Index j = 0; j < few.end(); ++j) {
                for (Index i = max(few.first, j + 1); i < few.end(); ++i) G[j][i] = G[i][j];
            }
        });
        for (Index s = X_.dense.n_columns, one = slots_[0]; s < size_ - 1; ++s) {
            const Index j = X_.column(s), slot = slots_[1 + j];
            const double center = scaling_.center(j), unit = scaling_.unit(j);
            if (center == 0 && unit == 1) continue;
            for (Index i = 0; i < size_; ++i) G[slot][i] = (G[slot][i] - center * G[one][i]) * unit;
            for (Index i = 0; i < size_; ++i) G[i][slot] = (G[i][slot] - center * G[i][one]) * unit;
        }
    }

    // The blocks of a class sum to zero, which gives its own block without any cancellation.
    void write_hessian_rows(Index i, double* out) const {
        const Index width = weighting_.width, length = size_ * width;
        for (Index k = 1, pair = 0; k < width; ++k) {
            for (Index l = 0; l < k; ++l, ++pair) {
                const double* line = sums(pair)[slots_[i]];
                double *of_k = out + (i * width + k) * length, *of_l = of_k - (k - l) * length;
                for (Index j = 0; j < size_; ++j) {
                    const double value = line[slots_[j]];
                    of_k[j * width + l] -= value;
                    of_l[j * width + k] -= value;
                    of_k[j * width + k] += value;
                    of_l[j * width + l] += value;
                }
            }
        }
    }

    const Matrix& X_;
    const Scaling scaling_, dense_scaling_;
    const Weighting weighting_;
    const Index count_;
    const bool packs_sparse_;
    const Index packed_, size_, step_;
    const bool pairs_columns_;
    const Index panel_, depth_;  // The columns in a panel, and the rows in a tile.
    const Padded<T> weights_;    // Those of the tile's rows.
    Index* const rows_;          // Which rows those are.
    T* const shares_;
    T* const Z_;
    double* const sums_;
    Index* const slots_;    // The slot of the constant, then of each of the model's columns.
    Padded<T> weighted_{};  // Z times one weight, or the products of pairs of its columns.
    double* pair_sums_ = nullptr;
    Cell* cells_ = nullptr;
};

template <class T>
Status add_grams_in(const Matrix& X, Scaling scaling, Weighting weighting, Span rows, double* out) {
    Scratch scratch;
    Grams<T> grams(X, scaling, weighting, scratch);
    if (scratch.failed()) return Status::kNoMemory;
    grams.add(rows);
    grams.finish(out);
    return Status::kDone;
}

}  // namespace

EXPORT Status add_grams(const Matrix* X, const Scaling* scaling, const double* values,
                        const double* weights, Index width, Index by_pairs, Index in_float32,
                        Index first, Index count, double* out) {
    const auto add = in_float32 ? add_grams_in<float> : add_grams_in<double>;
    return add(*X, *scaling, {values, weights, width, by_pairs}, {first, count}, out);
}

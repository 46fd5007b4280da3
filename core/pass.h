// The fused pass: activations, something of each row, and sums over the rows, from one read of X.
//
// Rows go through in tiles that stay in the cache between X V and Xᵀ R. What happens between those
// two products is a step of the likelihood's, in families.h. Callers speak of θ, for which the
// activations are θ_0 + Σ θ_j z_j, and the scaling that gives z is never applied to the rows.
#pragma once

#include "tiles.h"

// θ, turned into what the tiles read.
class Coefficients {
   public:
    Coefficients(const Matrix& X, Index width, Scaling scaling, Scratch& scratch)
        : X_(X),
          scaling_(scaling),
          copy_(X.order || scaling.units ? scratch.take(X.n_scattered(), width) : nullptr),
          stored_{width,
                  scratch.take(padded_width(width)),
                  scratch.take(X.dense.n_columns, padded_width(width)),
                  nullptr,
                  {X.dense, width, scratch}} {}

    // `intercept` may be null. Scattered slopes that need no change are read where they lie.
    void set(const double* intercept, const double* slopes) {
        const Index width = stored_.width, n_dense = X_.dense.n_columns;
        clear(stored_.intercept, width);
        for (Index s = 0; s < (copy_ ? X_.n_columns() : n_dense); ++s) {
            const Index j = X_.column(s);
            const double center = scaling_.center(j), unit = scaling_.unit(j);
            double* row = s < n_dense ? stored_.dense + s * padded_width(width)
                                      : copy_ + (s - n_dense) * width;
            for (Index k = 0; k < width; ++k) row[k] = slopes[j * width + k] * unit;
            if (center != 0) add_scaled(stored_.intercept, -center, row, width);
        }
        if (intercept) add_scaled(stored_.intercept, 1, intercept, width);
        stored_.lines.read({stored_.dense, padded_width(width)});
        stored_.scattered = copy_ ? copy_ : slopes + n_dense * width;
    }

    void set(const double* theta) { set(theta, theta + stored_.width); }

    [[nodiscard]] const Stored<const double>& stored() const { return stored_; }

   private:
    const Matrix& X_;
    Scaling scaling_;
    double* copy_;
    Stored<const double> stored_;
};

// (1, X)ᵀ R as the tiles add it up, which `finish` turns into (1, Z)ᵀ R in `result`.
class Sums {
   public:
    // `result` is shaped like θ, and starts at zero.
    Sums(const Matrix& X, Index width, Scaling scaling, double* result, Scratch& scratch)
        : X_(X),
          scaling_(scaling),
          result_(result),
          stored_{width,
                  scratch.take(padded_width(width)),
                  scratch.take(X.dense.n_columns, padded_width(width)),
                  X.order ? scratch.take(X.n_scattered(), width) : nullptr,
                  {X.dense, width, scratch}} {
        if (!X.order && result) stored_.scattered = result + (1 + X.dense.n_columns) * width;
    }

    void add(Span rows, double* R) {
        const Index step = padded_width(stored_.width);
        if (step == 1) {
            Doubles total{};
            for_vectors(rows.count, [&](Index i, Index lanes) { total += load(R + i, lanes); });
            stored_.intercept[0] += sum(total);
        }
        for (Index k = 0; k < step && step > 1; k += kLanes) {
            Doubles total{};
            for (Index i = 0; i < rows.count; ++i) total += load(R + i * step + k);
            add_to(stored_.intercept + k, total);
        }
        backward(X_, rows, R, stored_);
    }

    void finish() {
        const Index width = stored_.width, n_dense = X_.dense.n_columns;
        copy(result_, stored_.intercept, width);
        stored_.lines.write({stored_.dense, padded_width(width)});
        for (Index s = 0; s < (X_.order || scaling_.units ? X_.n_columns() : n_dense); ++s) {
            const Index j = X_.column(s);
            const double center = scaling_.center(j), unit = scaling_.unit(j);
            const double* row = s < n_dense ? stored_.dense + s * padded_width(width)
                                            : stored_.scattered + (s - n_dense) * width;
            for (Index k = 0; k < width; ++k) {
                result_[(1 + j) * width + k] = (row[k] - center * stored_.intercept[k]) * unit;
            }
        }
    }

    // Start again from zero.
    void reset() {
        clear(stored_.intercept, padded_width(stored_.width));
        clear(stored_.dense, X_.dense.n_columns * padded_width(stored_.width));
        stored_.lines.reset();
        clear(stored_.scattered, X_.n_scattered() * stored_.width);
    }

   private:
    const Matrix& X_;
    Scaling scaling_;
    double* result_;
    Stored<double> stored_;
};

// The activations of some rows, which a step may overwrite.
struct Tile {
    Span rows;
    Index width;
    Padded<double> A;
};

class Pass {
   public:
    Pass(const Matrix& X, Index width, Scratch& scratch)
        : X_(X),
          width_(width),
          most_rows_(max<Index>(min(tile_rows(X.dense, width), X.n_rows), 1)),
          A_{scratch.take(most_rows_, padded_width(width)), padded_width(width)} {}

    // Call `step(tile)` on the activations of each tile of the rows. `offset` may be null.
    template <class Step>
    void run(Span rows, const Coefficients& V, const double* offset, Zeros zeros, Step step) {
        const double* intercept = V.stored().intercept;
        for_tiles(rows, most_rows_, [&](Span tile) {
            for (Index i = 0; i < tile.count && width_ == 1; i += kLanes) {
                store(A_[i], spread(intercept[0]));
            }
            for (Index i = 0; i < tile.count && width_ > 1; ++i) {
                for (Index k = 0; k < A_.step; k += kLanes) store(A_[i] + k, load(intercept + k));
            }
            if (offset && width_ == 1) add_scaled(A_[0], 1, offset + tile.first, tile.count);
            for (Index i = 0; i < tile.count && offset && width_ > 1; ++i) {
                add_scaled(A_[i], 1, offset + (tile.first + i) * width_, width_);
            }
            forward(X_, tile, V.stored(), A_[0], zeros);
            step(Tile{tile, width_, A_});
        });
    }

    // The same for rows whose activations are given.
    template <class Step>
    void run(const double* given, Step step) {
        for_tiles(X_.rows(), most_rows_, [&](Span tile) {
            if (width_ == 1) copy(A_[0], given + tile.first, tile.count);
            for (Index i = 0; i < tile.count && width_ > 1; ++i) {
                copy(A_[i], given + (tile.first + i) * width_, width_);
            }
            step(Tile{tile, width_, A_});
        });
    }

   private:
    const Matrix& X_;
    Index width_, most_rows_;
    Padded<double> A_;
};

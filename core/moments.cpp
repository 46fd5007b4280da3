// Weighted sums and sums of squares of the scaled columns z, by column and by row.
#include "pass.h"

namespace {

// Dense tiles of z or z², laid out as the matrix is, for the usual products to read.
class ScaledTiles {
   public:
    ScaledTiles(const Matrix& X, Scaling scaling, Scratch& scratch)
        : X_(X.dense),
          scaling_(scaling.of_dense(X, scratch)),
          most_rows_(X_.by_rows ? clamp<Index>(2048 / (1 + X_.n_columns), 16, 256) : 128),
          values_(scratch.take(most_rows_, X_.n_columns)) {}

    [[nodiscard]] Index most_rows() const { return most_rows_; }

    Dense scaled(Span rows) {
        const Index p = X_.n_columns, whole = p - p % kLanes;
        const double *centers = scaling_.centers, *units = scaling_.units;
        n_values_ = rows.count * p;
        X_.visit([&](const auto* values) {
            for (Index i = 0; i < rows.count && X_.by_rows; ++i) {
                const auto* x = X_.rows_from(values, rows.first + i).values;
                double* z = values_ + i * p;
                for (Index j = 0; j < whole; j += kLanes) {
                    store(z + j, (load(x + j) - load(centers + j)) * load(units + j));
                }
                for (Index j = whole; j < p; ++j) z[j] = (x[j] - centers[j]) * units[j];
            }
            for (Index j = 0; j < p && !X_.by_rows; ++j) {
                const auto* x = X_.rows_from(values, rows.first).from(0, j).values;
                double* z = values_ + j * rows.count;
                for_vectors(rows.count, [&](Index i, Index lanes) INLINED {
                    store(z + i, (load(x + i, lanes) - centers[j]) * units[j], lanes);
                });
            }
        });
        return {values_, p, X_.by_rows ? p : rows.count, X_.by_rows, 0};
    }

    // Square the last tile in place.
    void square() {
        for (Index i = 0; i < n_values_; i += kLanes) {
            store(values_ + i, load(values_ + i) * load(values_ + i));
        }
    }

   private:
    const Dense& X_;
    Scaling scaling_;
    Index most_rows_, n_values_ = 0;
    double* values_;
};

// Add each scattered cell's x and x², under each weight, to (columns, 2, width) sums.
void add_scattered(const Matrix& X, const double* __restrict weights, Index width, double* sums) {
    if (width == 1) {
        X.for_cells(X.rows(), [=](Index i, Index j, double x) {
            sums[2 * j] += weights[i] * x;
            sums[2 * j + 1] += weights[i] * x * x;
        });
        return;
    }
    X.for_cells(X.rows(), [=](Index i, Index j, double x) {
        add_scaled(sums + 2 * j * width, x, weights + i * width, width);
        add_scaled(sums + (2 * j + 1) * width, x * x, weights + i * width, width);
    });
}

// The value that sorting would put in this place, by Hoare's selection. It reorders the values.
double order_statistic(double* values, Index count, Index place) {
    for (Index low = 0, high = count; high - low > 1;) {
        // Partitioning without a branch is several times quicker on values in random order.
        const auto bring_forward = [&](Index first, auto belongs) {
            for (Index i = first; i < high; ++i) {
                const double value = values[i];
                values[i] = values[first];
                values[first] = value;
                first += belongs(value);
            }
            return first;
        };
        const double pivot = values[(low + high) / 2];
        const Index below = bring_forward(low, [=](double value) { return value < pivot; });
        if (place < below) {
            high = below;
            continue;
        }
        low = bring_forward(below, [=](double value) { return value == pivot; });
        if (place < low) break;
    }
    return values[place];
}

}  // namespace

// Σ_i w_i z_ij and Σ_i w_i z_ij², for (n, width) weights: (1 + p, 2, width), led by the constant.
EXPORT Status column_moments(const Matrix* X, const Scaling* scaling, Index width,
                             const double* weights, double* out) {
    const Index n_dense = X->dense.n_columns, step = padded_width(width), both = 2 * width;
    Scratch scratch;
    ScaledTiles tiles(*X, *scaling, scratch);
    const Padded<double> W{scratch.take(tiles.most_rows(), step), step};
    double *sums = scratch.take(n_dense, step), *squares = scratch.take(n_dense, step);
    double* scattered =
        X->order ? scratch.take(X->n_scattered(), both) : out + (1 + n_dense) * both;
    if (scratch.failed()) return Status::kNoMemory;

    for_tiles(X->rows(), tiles.most_rows(), [&](Span rows) {
        for (Index k = 0; k < width; ++k) {
            double mass = 0;
            for (Index i = 0; i < rows.count; ++i) {
                mass += W[i][k] = weights[(rows.first + i) * width + k];
            }
            out[k] += mass;
        }
        if (!n_dense) return;
        const Dense Z = tiles.scaled(rows);
        backward(Z, {0, rows.count}, W, sums);
        tiles.square();
        backward(Z, {0, rows.count}, W, squares);
    });
    add_scattered(*X, weights, width, scattered);

    copy(out + width, out, width);
    for (Index s = 0; s < n_dense; ++s) {
        copy(out + (1 + X->column(s)) * both, sums + s * step, width);
        copy(out + (1 + X->column(s)) * both + width, squares + s * step, width);
    }
    for (Index s = n_dense; s < X->n_columns() && (X->order || scaling->units); ++s) {
        const Index j = X->column(s);
        const double center = scaling->center(j), unit = scaling->unit(j);
        const double* raw = scattered + (s - n_dense) * both;
        for (Index k = 0; k < width; ++k) {
            const double first = raw[k] - center * out[k];
            const double second = raw[width + k] - center * (raw[k] + first);
            out[(1 + j) * both + k] = first * unit;
            out[(1 + j) * both + width + k] = second * unit * unit;
        }
    }
    return Status::kDone;
}

// Σ_j factor_j z_ij² for each row.
EXPORT Status row_squares(const Matrix* X, const Scaling* scaling, const double* factors,
                          double* out) {
    const Index n_dense = X->dense.n_columns;
    Scratch scratch;
    ScaledTiles tiles(*X, *scaling, scratch);
    double* dense_factors = scratch.take(n_dense);
    if (scratch.failed()) return Status::kNoMemory;
    for (Index s = 0; s < n_dense; ++s) dense_factors[s] = factors[X->column(s)];

    double of_zeros = 0;  // What a row would have if its scattered cells were all absent.
    for (Index s = n_dense; s < X->n_columns() && scaling->units; ++s) {
        const double z = scaling->center(X->column(s)) * scaling->unit(X->column(s));
        if (z != 0) of_zeros += factors[X->column(s)] * z * z;
    }
    for (Index i = 0; i < X->n_rows; ++i) out[i] = of_zeros;
    X->for_cells(X->rows(), [&](Index i, Index scattered, double x) {
        const Index j = X->column(n_dense + scattered);
        const double unit = scaling->unit(j);
        out[i] += factors[j] * (x * unit) * ((x - 2 * scaling->center(j)) * unit);
    });
    for_tiles({0, n_dense ? X->n_rows : 0}, tiles.most_rows(), [&](Span rows) {
        const Dense Z = tiles.scaled(rows);
        tiles.square();
        forward(Z, {0, rows.count}, {dense_factors, 1}, out + rows.first, Zeros::kRead);
    });
    return Status::kDone;
}

// For a few dense rows, the median of each column's finite |z| that are not zero, or else one.
EXPORT Status median_sizes(Index n_rows, Index n_columns, const double* X, const double* centers,
                           const double* units, double limit, double* out) {
    Scratch scratch;
    double* sizes = scratch.take(n_rows);
    if (scratch.failed()) return Status::kNoMemory;
    for (Index j = 0; j < n_columns; ++j) {
        Index count = 0;
        for (Index i = 0; i < n_rows; ++i) {
            const double size = magnitude((X[i * n_columns + j] - centers[j]) * units[j]);
            if (size > 0 && size < kInfinity) sizes[count++] = size;
        }
        out[j] =
            count ? clamp(order_statistic(sizes, count, (count - 1) / 2), 1 / limit, limit) : 1;
    }
    return Status::kDone;
}

// The parts of a two-class Hessian that involve rare columns, in the data's units. For rare column
// j, border[j] = Σ w x_j (1, x_common), and diagonal[j] = Σ w m x_j², where m counts the rare
// columns of a row. `places` numbers the common columns from 1 up, and the rare from -1 down.
EXPORT Status rare_border(const Matrix* X, const double* weights, const Index* places,
                          Index n_common, double* border, double* diagonal) {
    struct Cell {
        Index place;
        double value;
    };
    Index longest = 0;
    for (Index i = 0; i < X->n_rows && X->sparse.n_columns; ++i) {
        longest = max(longest, X->sparse.length(i));
    }
    const Index n_dense = X->dense.n_columns, most = n_dense + longest + X->codes.n_variables;
    Scratch scratch;
    Cell *common = scratch.take<Cell>(most), *rare = scratch.take<Cell>(most);
    if (scratch.failed()) return Status::kNoMemory;
    for (Index i = 0; i < X->n_rows; ++i) {
        Index n_near = 0, n_rare = 0;
        const auto keep = [&](Index stored, double value) {
            const Index place = places[X->column(stored)];
            (place > 0 ? common[n_near++] : rare[n_rare++]) = {place, value};
        };
        X->dense.visit([&](const auto* values) {
            for (Index j = 0; j < n_dense; ++j) {
                const double value = *X->dense.rows_from(values, i).from(0, j).values;
                if (value != 0) keep(j, value);
            }
        });
        X->for_cells({i, 1}, [&](Index, Index j, double value) { keep(n_dense + j, value); });
        for (const Cell* cell = rare; cell < rare + n_rare; ++cell) {
            const Index j = -1 - cell->place;
            const double weighted = weights[i] * cell->value;
            double* line = border + j * (1 + n_common);
            line[0] += weighted;
            for (Index c = 0; c < n_near; ++c) line[common[c].place] += weighted * common[c].value;
            diagonal[j] += weighted * cell->value * static_cast<double>(n_rare);
        }
    }
    return Status::kDone;
}

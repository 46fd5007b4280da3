// With one activation, a dense product in either order is one of two loops over whole lines: dot
// each line with a vector, or add up multiples of the lines. Both take a line from each quarter of
// the tile at once, since four streams of memory arrive much faster than one.
#include "tiles.h"

namespace {

constexpr Index kStreams = 4;

template <class T>
struct Lines {
    const T* first;
    Index step, count, length;
};

template <class T>
Lines<T> lines_of(const Dense& X, const T* values, Span rows) {
    if (X.by_rows) return {values + rows.first * X.step, X.step, rows.count, X.n_columns};
    return {values + rows.first, X.step, X.n_columns, rows.count};
}

// out[i + s × apart] += line (i + s × apart) · vector, for each stream s.
template <Index Streams, class T>
ALWAYS_INLINE void dot_some(Lines<T> X, Index i, Index apart, const double* vector, double* out) {
    const T* line = X.first + i * X.step;
    const Index jump = apart * X.step, whole = X.length - X.length % kLanes;
    Doubles sums[Streams] = {};
    for (Index j = 0; j < whole; j += kLanes) {
        const Doubles factors = load(vector + j);
#pragma GCC unroll 4
        for (Index s = 0; s < Streams; ++s) sums[s] += load(line + s * jump + j) * factors;
    }
    double totals[Streams];
#pragma GCC unroll 4
    for (Index s = 0; s < Streams; ++s) totals[s] = sum(sums[s]);
    for (Index j = whole; j < X.length; ++j) {
#pragma GCC unroll 4
        for (Index s = 0; s < Streams; ++s) totals[s] += line[s * jump + j] * vector[j];
    }
#pragma GCC unroll 4
    for (Index s = 0; s < Streams; ++s) out[i + s * apart] += totals[s];
}

template <class T>
void dot_lines(Lines<T> X, const double* vector, double* out) {
    const Index quarter = X.count / kStreams;
    for (Index i = 0; i < quarter; ++i) dot_some<kStreams>(X, i, quarter, vector, out);
    for (Index i = kStreams * quarter; i < X.count; ++i) dot_some<1>(X, i, 0, vector, out);
}

// out += Σ factors[i] × line i.
template <class T>
void add_lines(Lines<T> X, const double* factors, double* out, Zeros zeros) {
    const Index quarter = X.count / kStreams, jump = quarter * X.step;
    const Index whole = X.length - X.length % kLanes;
    for (Index i = 0; i < quarter; ++i) {
        const T *a = X.first + i * X.step, *b = a + jump, *c = b + jump, *d = c + jump;
        const double fa = factors[i], fb = factors[i + quarter];
        const double fc = factors[i + 2 * quarter], fd = factors[i + 3 * quarter];
        if (zeros == Zeros::kSkip && fa == 0 && fb == 0 && fc == 0 && fd == 0) continue;
        for (Index j = 0; j < whole; j += kLanes) {
            add_to(out + j,
                   fa * load(a + j) + fb * load(b + j) + fc * load(c + j) + fd * load(d + j));
        }
        for (Index j = whole; j < X.length; ++j) {
            out[j] += fa * a[j] + fb * b[j] + fc * c[j] + fd * d[j];
        }
    }
    for (Index i = kStreams * quarter; i < X.count; ++i) {
        add_scaled(out, factors[i], X.first + i * X.step, X.length);
    }
}

// Rows are short, so a vector gather or an unrolled loop would cost more than it saves.
void forward_narrow(const Sparse& X, Span rows, const double* v, double* a) {
    X.visit([&](const auto* values, const auto* columns) {
        for (Index i = 0; i < rows.count; ++i) {
            const Index end = X.starts[rows.first + i + 1];
            double total = 0;
#pragma GCC unroll 1
            for (Index cell = X.starts[rows.first + i]; cell < end; ++cell) {
                total += values[cell] * v[columns[cell]];
            }
            a[i] += total;
        }
    });
}

void backward_narrow(const Sparse& X, Span rows, const double* r, double* g) {
    X.visit([&](const auto* values, const auto* columns) {
        for (Index i = 0; i < rows.count; ++i) {
            const Index end = X.starts[rows.first + i + 1];
            const double residual = r[i];
#pragma GCC unroll 1
            for (Index cell = X.starts[rows.first + i]; cell < end; ++cell) {
                g[columns[cell]] += values[cell] * residual;
            }
        }
    });
}

// As `for_cells`. The rows of V are met in no order, so each is asked for a few cells early.
template <class Function>
void for_cells_fetching(const Sparse& X, Span rows, const double* V, Index width, Function each) {
    constexpr Index kAhead = 8, kPerLine = kCacheLine / sizeof(double);
    X.visit([&](const auto* values, const auto* columns) {
        const Index last = X.starts[X.n_lines] - 1;
        for (Index i = 0; i < rows.count; ++i) {
            const Index end = X.starts[rows.first + i + 1];
            for (Index cell = X.starts[rows.first + i]; cell < end; ++cell) {
                const double* soon = V + columns[min(cell + kAhead, last)] * width;
                for (Index k = 0; k < width; k += kPerLine) __builtin_prefetch(soon + k, 0, 2);
                each(i, Index{columns[cell]}, double{values[cell]});
            }
        }
    });
}

}  // namespace

Index tile_rows(const Dense& X, Index width) {
    constexpr Index kTileCells = 50'000;
    if (width > 1) return kWideTileRows;
    if (!X.n_columns || !X.by_rows) return 1024;
    return clamp<Index>(kTileCells / X.n_columns / 16 * 16, 16, 1024);
}

void forward(const Dense& X, Span rows, Padded<double> V, double* A, Zeros zeros) {
    if (!X.n_columns) return;
    X.visit([&](const auto* values) {
        if (V.step == 1) {
            if (X.by_rows) return dot_lines(lines_of(X, values, rows), V.values, A);
            return add_lines(lines_of(X, values, rows), V.values, A, zeros);
        }
        // Where V is several panels wide, each is cut short enough to stay in the nearest cache.
        const Index depth = V.step > kPanelVectors * kLanes ? 192 : X.n_columns;
        for_tiles({0, X.n_columns}, depth, [&](Span part) {
            multiply(X.rows_from(values, rows.first).from(0, part.first), V.from(part.first, 0),
                     {A, V.step}, rows.count, V.step, part.count);
        });
    });
}

void backward(const Dense& X, Span rows, Padded<double> R, double* G) {
    if (!X.n_columns) return;
    X.visit([&](const auto* values) {
        if (R.step == 1) {
            if (X.by_rows) return add_lines(lines_of(X, values, rows), R.values, G, Zeros::kSkip);
            return dot_lines(lines_of(X, values, rows), R.values, G);
        }
        const auto tile = X.rows_from(values, rows.first);
        const decltype(tile) transposed{tile.values, tile.along, tile.down};
        multiply(transposed, R, {G, R.step}, X.n_columns, R.step, rows.count);
    });
}

void forward(const Matrix& X, Span rows, const Stored<const double>& V, double* A, Zeros zeros) {
    const Index width = V.width, step = padded_width(width);
    const double *sparse = V.scattered, *coded = sparse + X.sparse.n_columns * width;
    if (V.lines) {
        V.lines.forward(X.dense, rows, {A, step});
    } else {
        forward(X.dense, rows, {V.dense, step}, A, zeros);
    }
    if (width == 1) {
        if (X.sparse.n_columns) forward_narrow(X.sparse, rows, sparse, A);
        X.codes.for_cells(rows, [=](Index i, Index j, double x) { A[i] += x * coded[j]; });
        return;
    }
    const auto adding = [=](const double* part) {
        return [=](Index i, Index j, double x) {
            add_scaled(A + i * step, x, part + j * width, width);
        };
    };
    if (X.sparse.n_columns) for_cells_fetching(X.sparse, rows, sparse, width, adding(sparse));
    X.codes.for_cells(rows, adding(coded));
}

void backward(const Matrix& X, Span rows, double* R, const Stored<double>& G) {
    const Index width = G.width, step = padded_width(width);
    double *sparse = G.scattered, *coded = sparse + X.sparse.n_columns * width;
    if (G.lines) {
        G.lines.backward(X.dense, rows, {R, step});
    } else {
        backward(X.dense, rows, {R, step}, G.dense);
    }
    if (width == 1) {
        if (X.sparse.n_columns) backward_narrow(X.sparse, rows, R, sparse);
        X.codes.for_cells(rows, [=](Index i, Index j, double x) { coded[j] += x * R[i]; });
        return;
    }
    const auto adding = [=](double* part) {
        return [=](Index i, Index j, double x) {
            add_scaled(part + j * width, x, R + i * step, width);
        };
    };
    if (X.sparse.n_columns) for_cells_fetching(X.sparse, rows, sparse, width, adding(sparse));
    X.codes.for_cells(rows, adding(coded));
}

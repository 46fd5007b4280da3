// Columns that nearly always occur together. A line of `columns` is a column, in order of its rows.
#include "matrix.h"

// For each column, the commoner one with the largest cosine above `least`, or else -1.
//
// `glimpse` holds a few cells of each column, by rows, scaled to stand for its unit vector.
EXPORT Status likeliest_twins(const Sparse* columns, const Sparse* glimpse, const double* norms,
                              double least, Index* partners) {
    const Index count = columns->n_lines;
    Scratch scratch;
    double *best = scratch.take(count), *overlaps = scratch.take(count);
    auto *met = scratch.take<Index>(count), *met_by = scratch.take<Index>(count);
    if (scratch.failed()) return Status::kNoMemory;
    for (Index j = 0; j < count; ++j) {
        partners[j] = met_by[j] = -1;
        best[j] = least;
    }
    for (Index j = 0; j < count; ++j) {
        Index n_met = 0;
        columns->for_cells({j, 1}, [&](Index, Index row, double value) {
            glimpse->for_cells({row, 1}, [&](Index, Index other, double seen) {
                if (met_by[other] != j) {
                    met[n_met++] = other;
                    met_by[other] = j;
                    overlaps[other] = 0;
                }
                overlaps[other] += value * seen;
            });
        });
        for (const Index* other = met; other < met + n_met; ++other) {
            // The rarer of two columns has the better view.
            const Index shorter_by = columns->length(j) - columns->length(*other);
            const double cosine = magnitude(overlaps[*other]) / norms[j];
            if (cosine > best[*other] && (shorter_by > 0 || (shorter_by == 0 && *other < j))) {
                partners[*other] = j;
                best[*other] = cosine;
            }
        }
    }
    return Status::kDone;
}

// The cell-by-cell products of pairs of columns, as compressed lines no longer than the `rarer`.
EXPORT Status column_products(const Sparse* columns, Index n_pairs, const Index* rarer,
                              const Index* commoner, double* products, Index* product_rows,
                              Index* starts) {
    columns->visit([&](const auto* values, const auto* rows) {
        Index filled = 0;
        for (Index pair = 0; pair < n_pairs; ++pair) {
            Index other = columns->starts[commoner[pair]];
            const Index end = columns->starts[commoner[pair] + 1];
            const Index own_end = columns->starts[rarer[pair] + 1];
            for (Index cell = columns->starts[rarer[pair]]; cell < own_end; ++cell) {
                while (other < end && rows[other] < rows[cell]) ++other;
                if (other == end || rows[other] != rows[cell]) continue;
                products[filled] = double{values[cell]} * values[other];
                product_rows[filled++] = rows[cell];
            }
            starts[pair + 1] = filled;
        }
    });
    return Status::kDone;
}

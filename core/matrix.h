// A block of rows: dense, sparse and coded columns side by side, each read where it lies.
//
// These structures mirror those of src/logitry/core/storage.py. A part that is absent has no
// columns. Sparse and coded columns are together called scattered.
#pragma once

#include "panels.h"

// Rows or columns are unbroken runs of memory, called lines, which are `step` values apart.
struct Dense {
    const void* values;
    Index n_columns, step, by_rows, is_float32;

    template <class Function>
    void visit(Function function) const {
        if (is_float32) return function(static_cast<const float*>(values));
        function(static_cast<const double*>(values));
    }

    template <class T>
    Strided<T> rows_from(const T* typed, Index first) const {
        return Strided<T>{typed, by_rows ? step : 1, by_rows ? 1 : step}.from(first, 0);
    }
};

// Compressed lines, as in CSR: line i holds the cells from starts[i] up to starts[i + 1].
struct Sparse {
    const void* values;
    const void* indices;
    const Index* starts;
    Index n_lines, n_columns, is_float32, is_int32;

    template <class Function>
    void visit(Function function) const {
        const auto with_indices = [&](const auto* typed) {
            if (is_int32) return function(typed, static_cast<const int32_t*>(indices));
            function(typed, static_cast<const int64_t*>(indices));
        };
        if (is_float32) return with_indices(static_cast<const float*>(values));
        with_indices(static_cast<const double*>(values));
    }

    [[nodiscard]] Index length(Index line) const { return starts[line + 1] - starts[line]; }

    // Call `function(i, column, value)` for each cell, with i counted from the first of the rows.
    template <class Function>
    void for_cells(Span rows, Function function) const {
        if (!n_columns) return;
        visit([&](const auto* typed, const auto* columns) {
            for (Index i = 0; i < rows.count; ++i) {
                const Index end = starts[rows.first + i + 1];
#pragma GCC unroll 1  // Lines are short, and unrolling adds branches that are hard to predict.
                for (Index cell = starts[rows.first + i]; cell < end; ++cell) {
                    function(i, Index{columns[cell]}, double{typed[cell]});
                }
            }
        });
    }
};

// Each variable puts its value, or one, in the column that its code names. Code -1 names none.
struct Codes {
    const int32_t* codes;
    const double* values;
    Index n_variables, n_columns;

    template <class Function>
    void for_cells(Span rows, Function function) const {
        const auto each = [&](auto value_at) {
            for (Index i = 0, cell = rows.first * n_variables; i < rows.count; ++i) {
                for (const Index end = cell + n_variables; cell < end; ++cell) {
                    if (codes[cell] >= 0) function(i, Index{codes[cell]}, value_at(cell));
                }
            }
        };
        if (!n_columns) return;
        if (values) return each([&](Index cell) { return values[cell]; });
        each([](Index) { return 1.0; });
    }
};

struct Matrix {
    Index n_rows;
    Dense dense;
    Sparse sparse;
    Codes codes;
    const Index* order;  // Which of the model's columns each stored one is. Null if they agree.

    [[nodiscard]] Index n_scattered() const { return sparse.n_columns + codes.n_columns; }
    [[nodiscard]] Index n_columns() const { return dense.n_columns + n_scattered(); }
    [[nodiscard]] Index column(Index stored) const { return order ? order[stored] : stored; }
    [[nodiscard]] Span rows() const { return {0, n_rows}; }

    // Visit the scattered cells, whose columns are counted from the first scattered one.
    template <class Function>
    void for_cells(Span tile, Function function) const {
        sparse.for_cells(tile, function);
        codes.for_cells(tile, [&](Index i, Index j, double value) {
            function(i, sparse.n_columns + j, value);
        });
    }
};

// The change of variables z = (x - center) × unit, by the model's columns. Null changes nothing.
struct Scaling {
    const double* centers;
    const double* units;

    [[nodiscard]] double center(Index j) const { return centers ? centers[j] : 0; }
    [[nodiscard]] double unit(Index j) const { return units ? units[j] : 1; }

    // The same for the dense columns alone, in their stored order, and never null.
    Scaling of_dense(const Matrix& X, Scratch& scratch) const {
        double* own_centers = scratch.take(X.dense.n_columns);
        double* own_units = scratch.take(X.dense.n_columns);
        for (Index j = 0; j < X.dense.n_columns && !scratch.failed(); ++j) {
            own_centers[j] = center(X.column(j));
            own_units[j] = unit(X.column(j));
        }
        return {own_centers, own_units};
    }
};

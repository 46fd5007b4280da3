#include "long_rows.h"

namespace {

// A block of sums is this many rows, or vectors of columns, by at most this many classes.
constexpr Index kSide = kRegisters == 16 ? 3 : 4, kMostInGroup = kRegisters == 16 ? 3 : 6;
constexpr Index kStrip = kSide * kLanes;
// Shorter rows spend too long in adding up lanes, and more classes fill their vectors well enough.
constexpr Index kLeastColumns = 48, kMostClasses = 12;

// A row's last vector steps back to end with the row. Its lanes that overlap count for nothing.
Index first_column(Index place, Index n_columns) { return min(place, n_columns - kLanes); }

Index n_groups(Index width) { return (width + kMostInGroup - 1) / kMostInGroup; }

template <Index N = kMostInGroup>
struct Group {
    static constexpr Index kClasses = N;

    template <class Function>
    static void visit(Span classes, Function function) {
        if (classes.count == N) return function(classes.first, Group{});
        if constexpr (N > 1) Group<N - 1>::visit(classes, function);
    }
};

// Call `function(first, group)` on groups of about one size, which the compiler then knows.
template <class Function>
void for_groups(Index width, Function function) {
    const Index most = (width + n_groups(width) - 1) / n_groups(width);
    for_tiles({0, width}, most, [&](Span classes) { Group<>::visit(classes, function); });
}

// A short block repeats its last row, so a row's result never depends on its neighbours.
template <Index Classes, class T>
void dot_rows(Padded<const T> X, Index n_rows, Index n_columns, Padded<double> V,
              Padded<double> A) {
    Doubles sums[kSide][Classes] = {};
    for (Index place = 0; place < n_columns; place += kLanes) {
        const Index j = first_column(place, n_columns);
        Doubles x[kSide];
#pragma GCC unroll 8
        for (Index i = 0; i < kSide; ++i) x[i] = load(X[min(i, n_rows - 1)] + j);
#pragma GCC unroll 8
        for (Index k = 0; k < Classes; ++k) {
            const Doubles v = load(V[k] + place);
#pragma GCC unroll 8
            for (Index i = 0; i < kSide; ++i) sums[i][k] += x[i] * v;
        }
    }
#pragma GCC unroll 8
    for (Index i = 0; i < kSide; ++i) {
#pragma GCC unroll 8
        for (Index k = 0; k < Classes; ++k) {
            if (i < n_rows) A[i][k] += sum(sums[i][k]);
        }
    }
}

// Add up one strip of the rows. They are in the cache by now, so memory is free to send `soon`.
template <Index Classes, class T>
void add_rows(Padded<const T> X, Index n_rows, Index n_columns, Index place, Padded<double> R,
              Padded<double> G, Padded<const T> soon) {
    constexpr Index kPerLine = kCacheLine / sizeof(T);
    Doubles sums[kSide][Classes] = {};
    for (Index i = 0; i < n_rows; ++i) {
        Doubles x[kSide];
#pragma GCC unroll 8
        for (Index v = 0; v < kSide; ++v) {
            x[v] = load(X[i] + first_column(place + v * kLanes, n_columns));
        }
        for (Index j = 0; j < kStrip; j += kPerLine) __builtin_prefetch(soon[i] + j, 0, 2);
#pragma GCC unroll 8
        for (Index k = 0; k < Classes; ++k) {
#pragma GCC unroll 8
            for (Index v = 0; v < kSide; ++v) sums[v][k] += R[i][k] * x[v];
        }
    }
#pragma GCC unroll 8
    for (Index k = 0; k < Classes; ++k) {
#pragma GCC unroll 8
        for (Index v = 0; v < kSide; ++v) add_to(G[k] + place + v * kLanes, sums[v][k]);
    }
}

}  // namespace

ClassLines::ClassLines(const Dense& X, Index width, Scratch& scratch) {
    if (!X.by_rows || X.n_columns < kLeastColumns || width == 1 || width > kMostClasses) return;
    n_columns_ = X.n_columns;
    width_ = width;
    lines_ = {scratch.take(width, round_up(n_columns_, kStrip)), round_up(n_columns_, kStrip)};
}

Index ClassLines::place(Index column) const {
    const Index over = n_columns_ % kLanes;
    return column < n_columns_ - over ? column : column + kLanes - over;
}

void ClassLines::read(Padded<double> rows) const {
    for (Index j = 0; j < n_columns_; ++j) {
        for (Index k = 0; k < width_; ++k) lines_[k][place(j)] = rows[j][k];
    }
}

void ClassLines::write(Padded<double> rows) const {
    for (Index j = 0; j < n_columns_; ++j) {
        for (Index k = 0; k < width_; ++k) rows[j][k] = lines_[k][place(j)];
    }
}

void ClassLines::reset() const {
    for (Index k = 0; k < width_; ++k) clear(lines_[k], lines_.step);
}

void ClassLines::forward(const Dense& X, Span rows, Padded<double> A) const {
    X.visit([&](const auto* values) {
        const Padded tile{values + rows.first * X.step, X.step};
        for_tiles({0, rows.count}, kSide, [&](Span few) {
            for_groups(width_, [&](Index k, auto group) {
                dot_rows<group.kClasses>(tile.from(few.first, 0), few.count, n_columns_,
                                         lines_.from(k, 0), A.from(few.first, k));
            });
        });
    });
}

void ClassLines::backward(const Dense& X, Span rows, Padded<double> R) const {
    X.visit([&](const auto* values) {
        const Padded tile{values + rows.first * X.step, X.step};
        Padded next_tile{tile[rows.count], kStrip / n_groups(width_)};  // Asked for in order.
        for (Index place = 0; place < n_columns_; place += kStrip) {
            for_groups(width_, [&](Index k, auto group) {
                add_rows<group.kClasses>(tile, rows.count, n_columns_, place, R.from(0, k),
                                         lines_.from(k, 0), next_tile);
                next_tile = next_tile.from(rows.count, 0);
            });
        }
    });
}

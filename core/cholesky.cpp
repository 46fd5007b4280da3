// What surrounds a Cholesky factorisation, which is LAPACK's: the scaling before it, and the solves
// and rank-one changes after it (Golub and Van Loan, "Matrix Computations", section 6.5).
//
// A factor is the upper triangle of the first `size` rows and columns of R, and stands for RᵀR.
#include "panels.h"

namespace {

// x ← R⁻ᵀ x
template <class T>
void solve_lower(Padded<const T> R, Index size, double* x) {
    for (Index i = 0; i < size; ++i) {
        x[i] /= R[i][i];
        add_scaled(x + i + 1, -x[i], R[i] + i + 1, size - i - 1);
    }
}

// x ← (RᵀR)⁻¹ x
template <class T>
void solve(Padded<const T> R, Index size, double* x) {
    solve_lower(R, size, x);
    for (Index i = size - 1; i >= 0; --i) {
        x[i] = (x[i] - dot(R[i] + i + 1, x + i + 1, size - i - 1)) / R[i][i];
    }
}

// RᵀR += sign v vᵀ by rotations, where v is zero before `first`. Say whether that left it definite.
bool rotate(Padded<double> R, Index size, Index first, double* v, double sign) {
    constexpr double kLeastShare = 1e-6;  // Of a pivot. With less, too few digits would be left.
    for (Index i = first; i < size; ++i) {
        double* row = R[i];
        const double old = row[i], square = old * old + sign * v[i] * v[i];
        if (!(square > kLeastShare * old * old)) return false;
        row[i] = root(square);
        const double cosine = old / row[i], sine = v[i] / row[i];
        for (Index j = i + 1; j < size; ++j) {
            const double entry = row[j];
            row[j] = cosine * entry + sign * sine * v[j];
            v[j] = cosine * v[j] - sine * entry;
        }
    }
    return true;
}

}  // namespace

// Scale H in place to a unit diagonal. A coordinate that has no curvature, or is not `free`, gets a
// `unit` of zero, and is cut off from the rest. Count the free ones that were lost in that way.
EXPORT Status equilibrate(Index size, double* H, const bool* free, double* unit, Index* n_lost) {
    constexpr double kLeastCurvature = 1e-300;
    Index n_free = 0, n_usable = 0;
    for (Index i = 0; i < size; ++i) {
        const double own = H[i * size + i];
        const bool is_free = !free || free[i];
        const bool is_usable = is_free && own > kLeastCurvature && own < kInfinity;
        unit[i] = is_usable ? 1 / root(own) : 0;
        n_free += is_free;
        n_usable += is_usable;
    }
    Doubles spoiled{};
    for (Index i = 0; i < size; ++i) {
        double* row = H + i * size;
        Index j = 0;
        for (; j + kLanes <= size; j += kLanes) {
            const Doubles scaled = load(row + j) * load(unit + j) * unit[i];
            store(row + j, scaled);
            spoiled += scaled;
        }
        for (; j < size; ++j) spoiled[0] += row[j] = row[j] * unit[j] * unit[i];
    }
    if (!is_finite(sum(spoiled))) {
        clear(H, size * size);
        n_usable = 0;
    }
    for (Index i = 0; i < size; ++i) H[i * size + i] = 1;
    *n_lost = n_free - n_usable;
    return Status::kDone;
}

// x = U (RᵀR)⁻¹ U g, where U is diagonal, or absent if `unit` is null.
EXPORT Status cholesky_solve(const void* R, Index step, Index is_float32, Index size,
                             const double* unit, const double* g, double* x) {
    for (Index i = 0; i < size; ++i) x[i] = unit ? unit[i] * g[i] : g[i];
    if (is_float32) {
        solve<float>({static_cast<const float*>(R), step}, size, x);
    } else {
        solve<double>({static_cast<const double*>(R), step}, size, x);
    }
    for (Index i = 0; i < size && unit; ++i) x[i] *= unit[i];
    return Status::kDone;
}

// Give RᵀR one more row and column, whose last entry is on the diagonal, and report the share of
// that entry which is left as its pivot. The factor has grown only if that share is positive.
EXPORT Status cholesky_append(double* R, Index step, Index size, double* column, double* share) {
    solve_lower<double>({R, step}, size, column);
    const double pivot = column[size] - dot(column, column, size);
    *share = pivot / column[size];
    column[size] = root(max(pivot, 0.0));
    for (Index i = 0; i <= size; ++i) R[i * step + size] = column[i];
    return Status::kDone;
}

// RᵀR += sign v vᵀ, which overwrites v.
EXPORT Status cholesky_update(double* R, Index step, Index size, double* v, double sign,
                              Index* is_definite) {
    *is_definite = rotate({R, step}, size, 0, v, sign);
    return Status::kDone;
}

// Take one row and column out of RᵀR. What the row held passes to those below it.
EXPORT Status cholesky_remove(double* R, Index step, Index size, Index place) {
    const Padded<double> rows{R, step};
    rotate(rows, size, place + 1, rows[place], 1);
    for (Index i = 0; i < size - 1; ++i) {
        const Index first = max(i, place);
        copy(rows[i] + first, rows[i + (i >= place)] + first + 1, size - 1 - first);
    }
    return Status::kDone;
}

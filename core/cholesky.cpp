// What surrounds LAPACK's Cholesky factorisation: the scaling before it, and the solves after it.
#include "subset.h"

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

// x = U (RᵀR)⁻¹ U g, where U is diagonal.
EXPORT Status cholesky_solve(const void* R, Index is_float32, Index size, const double* unit,
                             const double* g, double* x) {
    for (Index i = 0; i < size; ++i) x[i] = unit[i] * g[i];
    if (is_float32) {
        solve_factored<float>({static_cast<const float*>(R), size}, size, x);
    } else {
        solve_factored<double>({static_cast<const double*>(R), size}, size, x);
    }
    for (Index i = 0; i < size; ++i) x[i] *= unit[i];
    return Status::kDone;
}

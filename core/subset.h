// The Cholesky factor of a changing subset of the rows and columns of a semidefinite matrix.
//
// A factor is the upper triangle of the first rows and columns of R, and stands for RᵀR. It follows
// the subset and the matrix by rotations (Golub and Van Loan, "Matrix Computations", section 6.5).
#pragma once

#include "panels.h"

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
void solve_factored(Padded<const T> R, Index size, double* x) {
    solve_lower(R, size, x);
    for (Index i = size - 1; i >= 0; --i) {
        x[i] = (x[i] - dot(R[i] + i + 1, x + i + 1, size - i - 1)) / R[i][i];
    }
}

// This mirrors the structure of src/logitry/core/cholesky.py, which owns the arrays.
struct Subset {
    double* matrix;  // size × size
    double* factor;  // size × step, which leaves room for a vector to overrun.
    Index* members;  // In the factor's order.
    bool* is_member;
    double* work;
    Index size, step, count;

    [[nodiscard]] const double* row(Index i) const { return matrix + i * size; }
    [[nodiscard]] double diagonal(Index i) const { return matrix[i * size + i]; }

    // Bring the factor to those of the chosen coordinates that have curvature.
    void choose(const bool* chosen);
    // Whether one member is all but a combination of the others.
    [[nodiscard]] bool is_near_singular() const;
    // Solve on the members. Elsewhere x is zero.
    void solve(const double* gradient, double* x) const;
    // The matrix times a vector, whose zeros cost nothing.
    void product(const double* vector, double* result) const;
    // Add one vector's outer product to the matrix, and subtract another's.
    void exchange(const double* gained, const double* lost);

   private:
    [[nodiscard]] Padded<double> R() const { return {factor, step}; }
    void factorize() const;
    void append(Index index);
    void remove(Index place);
    bool rotate(Index first, double* v, double sign) const;
};

// The two products of a tile of rows: forward, A += X V, and backward, G += Xᵀ R.
#pragma once

#include "long_rows.h"

// A row holds `width` activations. More than one are padded with zeros to whole vectors.
constexpr Index padded_width(Index width) { return width == 1 ? 1 : round_up(width, kLanes); }

// An array like the coefficients, in the stored order of the columns and in the data's own units.
template <class T>
struct Stored {
    Index width;
    double* intercept;  // One padded row.
    double* dense;      // Padded rows.
    T* scattered;       // Rows that are not padded, since there may be millions.
    ClassLines lines;   // If it holds anything, the products use it in place of `dense`.
};

// Whether a product may leave unread the lines that it multiplies by zero, and miss a NaN there.
enum class Zeros : uint8_t { kRead, kSkip };

constexpr Index kWideTileRows = 64;

// As many rows as stay in the cache from the forward product to the backward one.
Index tile_rows(const Dense& X, Index width);

void forward(const Dense& X, Span rows, Padded<double> V, double* A, Zeros zeros);
void backward(const Dense& X, Span rows, Padded<double> R, double* G);

void forward(const Matrix& X, Span rows, const Stored<const double>& V, double* A, Zeros zeros);
void backward(const Matrix& X, Span rows, double* R, const Stored<double>& G);

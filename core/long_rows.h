// The products of long dense rows with a few classes, whose vectors run along the rows.
//
// Vectors that run across the classes would be partly padding, and would take each cell singly.
#pragma once

#include "matrix.h"

// The dense columns' part of an array like the coefficients, with one line for each class.
class ClassLines {
   public:
    // Holds nothing where the usual products are quicker.
    ClassLines(const Dense& X, Index width, Scratch& scratch);

    explicit operator bool() const { return width_ != 0; }

    // Copy from, and to, an array with a row for each column.
    void read(Padded<double> rows) const;
    void write(Padded<double> rows) const;
    void reset() const;

    // A += X V, where this is V, and G += Xᵀ R, where this is G.
    void forward(const Dense& X, Span rows, Padded<double> A) const;
    void backward(const Dense& X, Span rows, Padded<double> R) const;

   private:
    [[nodiscard]] Index place(Index column) const;

    Index n_columns_ = 0, width_ = 0;
    Padded<double> lines_{};
};

// The product of two small matrices, a few rows and vectors of the result at a time in registers.
//
// This is the micro-kernel of Goto and van de Geijn (2008), "Anatomy of high-performance matrix
// multiplication". Products are formed in the right factor's precision, and added up in double.
#pragma once

#include "vectors.h"

// Entry (i, j) is at values[i * down + j * along], so this can be a matrix or its transpose.
template <class T>
struct Strided {
    const T* values;
    Index down, along;

    [[nodiscard]] Strided from(Index i, Index j) const {
        return {values + i * down + j * along, down, along};
    }
};

// Rows that are `step` apart, each padded to whole vectors.
template <class T>
struct Padded {
    T* values;
    Index step;

    T* operator[](Index i) const { return values + i * step; }
    [[nodiscard]] Padded from(Index i, Index j) const { return {values + i * step + j, step}; }
};

template <class T>
Padded(T*, Index) -> Padded<T>;

constexpr Index kPanelVectors = 3;

template <Index Height, Index Vectors, class S, class T>
ALWAYS_INLINE void multiply_panel(Strided<S> A, Padded<T> B, Padded<double> C, Index depth) {
    using V = Vector<T>;
    V sums[Height][Vectors] = {};
    for (Index j = 0; j < depth; ++j) {
        V right[Vectors];
#pragma GCC unroll 8
        for (Index v = 0; v < Vectors; ++v) right[v] = load<V>(B[j] + v * kLanesOf<T>);
#pragma GCC unroll 8
        for (Index i = 0; i < Height; ++i) {
            const T left = *A.from(i, j).values;
#pragma GCC unroll 8
            for (Index v = 0; v < Vectors; ++v) sums[i][v] += left * right[v];
        }
    }
#pragma GCC unroll 8
    for (Index i = 0; i < Height; ++i) {
#pragma GCC unroll 8
        for (Index v = 0; v < Vectors; ++v) add_to(C[i] + v * kLanesOf<T>, sums[i][v]);
    }
}

template <Index Height, Index Vectors, class S, class T>
void multiply_strip(Strided<S> A, Padded<T> B, Padded<double> C, Index height, Index depth) {
    Index i = 0;
    for (; i + Height <= height; i += Height) {
        multiply_panel<Height, Vectors>(A.from(i, 0), B, C.from(i, 0), depth);
    }
    if constexpr (Height > 1) {
        if (i < height) {
            multiply_strip<Height - 1, Vectors>(A.from(i, 0), B, C.from(i, 0), height - i, depth);
        }
    }
}

// C += A B, where C is height × width and the width is whole vectors.
template <class S, class T>
void multiply(Strided<S> A, Padded<T> B, Padded<double> C, Index height, Index width, Index depth) {
    // Eight sums keep the processor busy. More spare it loads, as far as they fit its registers.
    constexpr Index kRowsOfThree = kRegisters == 16 ? 3 : 8;
    constexpr decltype(&multiply_strip<1, 1, S, T>) kStrips[] = {
        multiply_strip<8, 1, S, T>,
        multiply_strip<kRegisters / 4, 2, S, T>,
        multiply_strip<kRowsOfThree, 3, S, T>,
    };
    for (Index k = 0; k < width;) {
        const Index left = (width - k) / kLanesOf<T>;
        const Index vectors = left == 4 ? 2 : min(left, kPanelVectors);
        kStrips[vectors - 1](A, B.from(0, k), C.from(0, k), height, depth);
        k += vectors * kLanesOf<T>;
    }
}

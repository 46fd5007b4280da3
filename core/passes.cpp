// The passes over a block of rows. θ and results like it are (1 + p, width), and start at zero.
#include "families.h"

// The summed loss, and its gradient in θ. The loss is NaN unless both are finite.
EXPORT Status loss_and_gradient(const Matrix* X, const Scaling* scaling, const int32_t* labels,
                                const double* weights, const double* offset, Index width,
                                const double* theta, double* gradient, double* loss) {
    if (!are_classes(labels, X->n_rows, width)) return Status::kBadLabel;
    Scratch scratch;
    Coefficients V(*X, width, *scaling, scratch);
    Sums G(*X, width, *scaling, gradient, scratch);
    Pass pass(*X, width, scratch);
    if (scratch.failed()) return Status::kNoMemory;
    V.set(theta);
    double total = 0;
    with_family(width, [&](auto family) {
        pass.run(X->rows(), V, offset, Zeros::kSkip, [&](Tile tile) {
            total += family.loss(tile, labels, weights);
            G.add(tile.rows, tile.A[0]);
        });
    });
    G.finish();
    Doubles spoiled{};
    for_vectors((1 + X->n_columns()) * width,
                [&](Index i, Index lanes) INLINED { spoiled += 0.0 * load(gradient + i, lanes); });
    *loss = total + sum(spoiled);
    return Status::kDone;
}

// Each row's curvature at θ: (n, width).
EXPORT Status row_curvature(const Matrix* X, const Scaling* scaling, const double* offset,
                            Index width, const double* theta, double* values) {
    Scratch scratch;
    Coefficients V(*X, width, *scaling, scratch);
    Pass pass(*X, width, scratch);
    if (scratch.failed()) return Status::kNoMemory;
    V.set(theta);
    with_family(width, [&](auto family) {
        pass.run(X->rows(), V, offset, Zeros::kSkip,
                 [&](Tile tile) { family.curvature(tile, values); });
    });
    return Status::kDone;
}

// The summed Hessian of rows with this curvature, times a direction.
EXPORT Status hessian_product(const Matrix* X, const Scaling* scaling, const double* values,
                              const double* weights, Index width, const double* direction,
                              double* product) {
    Scratch scratch;
    Coefficients V(*X, width, *scaling, scratch);
    Sums G(*X, width, *scaling, product, scratch);
    Pass pass(*X, width, scratch);
    if (scratch.failed()) return Status::kNoMemory;
    V.set(direction);
    with_family(width, [&](auto family) {
        pass.run(X->rows(), V, nullptr, Zeros::kSkip, [&](Tile tile) {
            family.product(tile, values, weights);
            G.add(tile.rows, tile.A[0]);
        });
    });
    G.finish();
    return Status::kDone;
}

// The largest share by which a step changes any row's linearised probability.
EXPORT Status reach(const Matrix* X, const Scaling* scaling, const double* values,
                    const double* weights, Index width, const double* step, double* most) {
    Scratch scratch;
    Coefficients V(*X, width, *scaling, scratch);
    Pass pass(*X, width, scratch);
    if (scratch.failed()) return Status::kNoMemory;
    V.set(step);
    with_family(width, [&](auto family) {
        pass.run(X->rows(), V, nullptr, Zeros::kSkip,
                 [&](Tile tile) { *most = max(*most, family.reach(tile, values, weights)); });
    });
    return Status::kDone;
}

// A = intercept + X slopes, in the data's units. The intercept may be null.
EXPORT Status activations(const Matrix* X, Index width, const double* intercept,
                          const double* slopes, double* A) {
    Scratch scratch;
    Coefficients V(*X, width, {}, scratch);
    Pass pass(*X, width, scratch);
    if (scratch.failed()) return Status::kNoMemory;
    V.set(intercept, slopes);
    pass.run(X->rows(), V, nullptr, Zeros::kRead, [&](Tile tile) {
        double* out = A + tile.rows.first * width;
        if (width == 1) copy(out, tile.A[0], tile.rows.count);
        for (Index i = 0; i < tile.rows.count && width > 1; ++i) {
            copy(out + i * width, tile.A[i], width);
        }
    });
    return Status::kDone;
}

// (1, X)ᵀ R, in the data's units.
EXPORT Status transposed_product(const Matrix* X, Index width, const double* R, double* product) {
    Scratch scratch;
    Sums G(*X, width, {}, product, scratch);
    Pass pass(*X, width, scratch);
    if (scratch.failed()) return Status::kNoMemory;
    pass.run(R, [&](Tile tile) { G.add(tile.rows, tile.A[0]); });
    G.finish();
    return Status::kDone;
}

// From (n, width) activations to the (n, classes) probabilities, or their logarithms.
EXPORT Status probabilities(Index n_rows, Index width, const double* A, Index as_logarithms,
                            double* out) {
    Scratch scratch;
    Matrix X{};
    X.n_rows = n_rows;
    Pass pass(X, width, scratch);
    if (scratch.failed()) return Status::kNoMemory;
    with_family(width, [&](auto family) {
        const auto finish = as_logarithms ? family.logarithms : family.probabilities;
        pass.run(A, [&](Tile tile) { finish(tile, out); });
    });
    return Status::kDone;
}

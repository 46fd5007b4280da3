// The points near θ at which the same norms are zero, limits reached and neighbours tied. On them a
// structured penalty is smooth.
#include "structured.h"

// This mirrors the structure of src/logitry/core/structured.py.
struct Face {
    const Net* net;
    const double* theta;
    double* tilt;  // The penalty's gradient.
    // A norm curves across its own direction: by a diagonal, less one square for each group.
    double *across, *radial;
    bool* support;

    void project(double* x) const {
        net->each_run(theta, [&](Span run, Index k) {
            double total = 0;
            for (Index i = run.first; i < run.end(); ++i) total += x[net->place(i, k)];
            total /= static_cast<double>(run.count);
            for (Index i = run.first; i < run.end(); ++i) x[net->place(i, k)] = total;
        });
        for (Index at = 0; at < net->size(); ++at) x[at] = support[at] ? x[at] : 0;
    }
};

namespace {

// Project the rows and columns of a matrix onto a tie among some of them. The directions that would
// break it keep a curvature of their own, so that the matrix stays definite.
void tie(double* matrix, Index size, const Index* tied, Index count) {
    const double share = 1 / static_cast<double>(count);
    double own = 0;
    for (Index i = 0; i < count; ++i) own += share * matrix[tied[i] * (size + 1)];
    for (Index i = 0; i < count; ++i) matrix[tied[i] * (size + 1)] -= own;
    const auto pool = [&](double* line, Index step) {
        double mean = 0;
        for (Index i = 0; i < count; ++i) mean += share * line[tied[i] * step];
        for (Index i = 0; i < count; ++i) line[tied[i] * step] = mean;
    };
    for (Index i = 0; i < size; ++i) pool(matrix + i, size);
    for (Index i = 0; i < size; ++i) pool(matrix + i * size, 1);
    for (Index i = 0; i < count; ++i) matrix[tied[i] * (size + 1)] += own;
}

}  // namespace

EXPORT Status face_find(const Face* face, const bool* free) {
    const Net* net = face->net;
    return with_structure(net, [&](const Structure& s, double* sizes, auto...) {
        s.size_of(face->theta, sizes);
        net->each([&](Index j, Index at) {
            const double l1 = net->l1[j], value = face->theta[at];
            const bool is_inside = net->low[at] < value && value < net->high[at];
            face->tilt[at] = tilt_of(l1, value, sizes[at]);
            face->support[at] = free[at] && is_inside && !is_zero(l1, sizes[at]);
            if (!face->support[at] || !net->is_grouped) return;
            face->across[at] = l1 * l1 / sizes[at];
            face->radial[at] = face->tilt[at] / root(sizes[at]);
        });
    });
}

// Project x onto the face, after adding the penalty's Hessian times a direction, if there is one.
EXPORT Status face_along(const Face* face, const double* direction, double* x) {
    if (!direction) {
        face->project(x);
        return Status::kDone;
    }
    return with_structure(face->net, [&](const Structure& s, double* sums, auto...) {
        s.sum(sums, [&](Index, Index at) { return face->radial[at] * direction[at]; });
        for (Index at = 0; at < face->net->size(); ++at) {
            x[at] += face->across[at] * direction[at] - face->radial[at] * sums[at];
        }
        face->project(x);
    });
}

// The whole Hessian on the face, for `count` rising members, given that of the smooth part.
EXPORT Status face_reduce(const Face* face, const double* hessian, const Index* members,
                          Index count, double* matrix) {
    const Net& net = *face->net;
    Scratch scratch;
    auto *blocks = scratch.take<Index>(count), *tied = scratch.take<Index>(net.n_chained);
    auto* ranks = scratch.take<Index>(net.size());  // From one, so that zero is no member.
    double* radial = scratch.take(count);
    if (scratch.failed()) return Status::kNoMemory;
    for (Index i = 0; i < count; ++i) {
        blocks[i] = net.blocks[members[i] / net.width];
        radial[i] = face->radial[members[i]];
        ranks[members[i]] = i + 1;
    }
    for (Index i = 0; i < count; ++i) {
        const double* row = hessian + members[i] * net.size();
        for (Index j = 0; j < count; ++j) {
            const double shared = blocks[i] == blocks[j] ? radial[i] * radial[j] : 0;
            matrix[i * count + j] = row[members[j]] - shared;
        }
        matrix[i * count + i] += face->across[members[i]];
    }
    net.each_run(face->theta, [&](Span run, Index k) {
        Index n_tied = 0;
        for (Index i = run.first; i < run.end(); ++i) {
            if (const Index rank = ranks[net.place(i, k)]) tied[n_tied++] = rank - 1;
        }
        if (n_tied) tie(matrix, count, tied, n_tied);
    });
    return Status::kDone;
}

// The share of a step at which it leaves the face.
EXPORT Status face_first_corner(const Face* face, const double* step, double* first) {
    const Net* net = face->net;
    const double* theta = face->theta;
    *first = kInfinity;
    const auto meet = [&](double room, double pace) {
        if (pace > 0) *first = min(*first, room / pace);
    };
    return with_structure(net, [&](const Structure& s, double* sizes, double* outwards, auto) {
        s.size_of(theta, sizes);
        s.sum(outwards, [&](Index, Index at) { return face->tilt[at] * step[at]; });
        for (Index at = 0; at < net->size(); ++at) {
            meet(sizes[at], -outwards[at]);
            meet(theta[at] - net->low[at], -step[at]);
            meet(net->high[at] - theta[at], step[at]);
        }
        net->each_run(nullptr, [&](Span chain, Index k) {
            for (Index i = chain.first + 1; i < chain.end(); ++i) {
                const Index lower = net->place(i - 1, k), upper = net->place(i, k);
                meet(theta[upper] - theta[lower], step[lower] - step[upper]);
            }
        });
    });
}

// Take a step, but stop each coefficient at any corner that it meets.
EXPORT Status face_move(const Face* face, const double* step, double* x) {
    const Index size = face->net->size();
    return with_structure(face->net, [&](const Structure& s, double* ahead, auto...) {
        for (Index at = 0; at < size; ++at) x[at] = face->theta[at] + step[at];
        s.sum(ahead, [&](Index, Index at) { return face->tilt[at] * x[at]; });
        for (Index at = 0; at < size; ++at) x[at] = ahead[at] < 0 ? 0 : x[at];
        s.allow(x);
    });
}

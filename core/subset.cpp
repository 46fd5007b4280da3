#include "subset.h"

namespace {

// A pivot that rounding has left near or below zero is raised, as if the diagonal were larger.
double firm_root(double pivot, double diagonal) {
    return root(max(magnitude(pivot), 1e-13 * diagonal));
}

}  // namespace

void Subset::choose(const bool* chosen) {
    const auto is_wanted = [&](Index i) {
        return chosen[i] && diagonal(i) > 1e-300 && diagonal(i) < kInfinity;
    };
    clear(is_member, size);
    for (Index place = 0; place < count; ++place) is_member[members[place]] = true;
    Index changes = 0;
    for (Index i = 0; i < size; ++i) changes += is_wanted(i) != is_member[i];
    if (changes > 2 + count / 12) {
        count = 0;
        for (Index i = 0; i < size; ++i) {
            if (is_wanted(i)) members[count++] = i;
        }
        factorize();
        return;
    }
    for (Index place = count - 1; place >= 0; --place) {
        if (!is_wanted(members[place])) remove(place);
    }
    for (Index i = 0; i < size; ++i) {
        if (is_wanted(i) && !is_member[i]) append(i);
    }
}

bool Subset::is_near_singular() const {
    for (Index i = 0; i < count; ++i) {
        if (R()[i][i] * R()[i][i] <= 1e-9 * diagonal(members[i])) return true;
    }
    return false;
}

void Subset::solve(const double* gradient, double* x) const {
    for (Index i = 0; i < count; ++i) work[i] = gradient[members[i]];
    solve_factored<double>({factor, step}, count, work);
    clear(x, size);
    for (Index i = 0; i < count; ++i) x[members[i]] = work[i];
}

void Subset::product(const double* vector, double* result) const {
    clear(result, size);
    for (Index i = 0; i < size; ++i) {
        if (vector[i] != 0) add_scaled(result, vector[i], row(i), size);
    }
}

void Subset::exchange(const double* gained, const double* lost) {
    for (Index i = 0; i < size; ++i) {
        double* entries = matrix + i * size;
        const double up = gained[i], down = lost[i];
        for (Index j = 0; j < size; ++j) entries[j] += up * gained[j] - down * lost[j];
    }
    const auto update = [&](const double* vector, double sign) {
        for (Index i = 0; i < count; ++i) work[i] = vector[members[i]];
        return rotate(0, work, sign);
    };
    if (is_near_singular() || !update(gained, 1) || !update(lost, -1)) count = 0;
}

// A band of rows at a time, so that most of the work is one product with the rows above.
void Subset::factorize() const {
    for_tiles({0, count}, 24, [&](Span band) {
        const Index first = band.first, width = round_up(count - first, kLanes);
        for (Index i = first; i < band.end(); ++i) {
            clear(R()[i] + first, width);
            for (Index j = i; j < count; ++j) R()[i][j] = -row(members[i])[members[j]];
        }
        multiply(Strided<double>{factor + first, 1, step}, R().from(0, first),
                 R().from(first, first), band.count, width, first);
        for (Index i = first; i < band.end(); ++i) {
            double* own = R()[i];
            for (Index k = first; k < i; ++k) add_scaled(own + i, R()[k][i], R()[k] + i, count - i);
            own[i] = firm_root(own[i], diagonal(members[i]));
            const double scale = -1 / own[i];
            for (Index j = i + 1; j < count; ++j) own[j] *= scale;
        }
    });
}

void Subset::append(Index index) {
    for (Index i = 0; i < count; ++i) work[i] = row(index)[members[i]];
    solve_lower<double>({factor, step}, count, work);
    work[count] = firm_root(diagonal(index) - dot(work, work, count), diagonal(index));
    for (Index i = 0; i <= count; ++i) R()[i][count] = work[i];
    members[count++] = index;
}

// What the row held passes to those below it.
void Subset::remove(Index place) {
    rotate(place + 1, R()[place], 1);
    --count;
    for (Index i = 0; i < count; ++i) {
        const Index first = max(i, place);
        copy(R()[i] + first, R()[i + (i >= place)] + first + 1, count - first);
    }
    copy(members + place, members + place + 1, count - place);
}

// RᵀR += sign v vᵀ, where v is zero before `first`. Say whether that left it definite.
bool Subset::rotate(Index first, double* v, double sign) const {
    constexpr double kLeastShare = 1e-6;  // Of a pivot. With less, too few digits would be left.
    for (Index i = first; i < count; ++i) {
        double* own = R()[i];
        const double old = own[i], square = old * old + sign * v[i] * v[i];
        if (!(square > kLeastShare * old * old)) return false;
        own[i] = root(square);
        const double cosine = old / own[i], sine = v[i] / own[i];
        for (Index j = i + 1, end = count; j < end; ++j) {
            const double entry = own[j];
            own[j] = cosine * entry + sign * sine * v[j];
            v[j] = cosine * v[j] - sine * entry;
        }
    }
    return true;
}

EXPORT Status subset_solve(Subset* subset, const bool* chosen, const double* gradient, double* x) {
    subset->choose(chosen);
    subset->solve(gradient, x);
    return Status::kDone;
}

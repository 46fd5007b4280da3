// What the binding asks before it trusts a library, a processor or a matrix.
#include "matrix.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#ifndef LOGITRY_DIGEST
#define LOGITRY_DIGEST 0
#endif

// Of the sources that this library was built from.
EXPORT Index source_digest() { return LOGITRY_DIGEST; }

// How many of this architecture's instruction sets, from the lowest up, can run here.
EXPORT Index usable_instruction_sets() {
#ifdef __x86_64__
    const auto has = [](unsigned flags, unsigned wanted) { return (flags & wanted) == wanted; };
    unsigned a = 0, b = 0, c = 0, d = 0;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !has(c, bit_OSXSAVE | bit_AVX | bit_FMA)) return 1;
    // The system must also save the wider registers when it switches threads.
    constexpr unsigned kSavesYmm = 0x06, kSavesZmm = 0xe6;
    __asm__("xgetbv" : "=a"(a), "=d"(d) : "c"(0));  // NOLINT(portability-no-assembler)
    const unsigned saved = a;
    if (!__get_cpuid_count(7, 0, &a, &b, &c, &d) || !has(b, bit_AVX2) || !has(saved, kSavesYmm)) {
        return 1;
    }
    const unsigned avx512 = bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL;
    return has(b, avx512) && has(saved, kSavesZmm) ? 3 : 2;
#else
    return 1;
#endif
}

// Whether the lines follow one another within `n_cells` cells, and every index names a column.
EXPORT Status is_well_formed(const Sparse* X, Index n_cells, Index* result) {
    bool is_sound = X->starts[0] == 0 && X->starts[X->n_lines] <= n_cells;
    for (Index i = 0; i < X->n_lines; ++i) is_sound &= X->starts[i] <= X->starts[i + 1];
    *result = is_sound;
    if (!is_sound || !X->starts[X->n_lines]) return Status::kDone;
    X->visit([&](const auto*, const auto* columns) {
        auto least = columns[0], most = columns[0];
        for (Index cell = 0, end = X->starts[X->n_lines]; cell < end; ++cell) {
            least = min(least, columns[cell]);
            most = max(most, columns[cell]);
        }
        *result = least >= 0 && most < X->n_columns;
    });
    return Status::kDone;
}

// Whether every code names a column, or is -1.
EXPORT Status are_codes(const int32_t* codes, Index count, Index n_columns, Index* result) {
    int32_t least = -1, most = -1;
    for (Index cell = 0; cell < count; ++cell) {
        least = min(least, codes[cell]);
        most = max(most, codes[cell]);
    }
    *result = least == -1 && most < n_columns;
    return Status::kDone;
}

// Whether any line names a column twice, found without sorting the lines.
EXPORT Status has_duplicates(const Sparse* X, Index* result) {
    bool is_sorted = true;
    Index line = -1, column = -1;
    X->for_cells({0, X->n_lines}, [&](Index i, Index j, double) {
        is_sorted &= i != line || j > column;
        line = i;
        column = j;
    });
    if (is_sorted) return Status::kDone;
    Scratch scratch;
    auto* last_line = scratch.take<Index>(X->n_columns);  // Counted from 1.
    if (scratch.failed()) return Status::kNoMemory;
    X->for_cells({0, X->n_lines}, [&](Index i, Index j, double) {
        *result |= last_line[j] == i + 1;
        last_line[j] = i + 1;
    });
    return Status::kDone;
}

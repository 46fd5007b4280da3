// Vectors as wide as the instruction set allows, and exp and log1p on them.
//
// These are the compiler's generic vectors, so one source serves every processor. The order of a
// sum depends on the vectors' width and on nothing else, such as where an array lies in memory.
#pragma once

#include "core.h"

#ifdef __AVX512F__
constexpr Index kVectorBytes = 64;
#elif defined(__AVX2__)
constexpr Index kVectorBytes = 32;
#else
constexpr Index kVectorBytes = 16;
#endif

#if defined(__AVX512F__) || defined(__aarch64__)
constexpr Index kRegisters = 32;
#else
constexpr Index kRegisters = 16;
#endif

template <class T>
constexpr Index kLanesOf = kVectorBytes / sizeof(T);
constexpr Index kLanes = kLanesOf<double>;

template <class T, Index N>
struct VectorOf {
    typedef T Type __attribute__((vector_size(N * sizeof(T))));  // NOLINT(modernize-use-using)
};

template <class T, Index N = kLanesOf<T>>
using Vector = typename VectorOf<T, N>::Type;
using Doubles = Vector<double>;
using Bits = Vector<uint64_t>;

template <class V>
constexpr Index kLanesIn = sizeof(V) / sizeof(V{}[0]);

// Loads and stores convert between types. With a count, the other lanes are zero or left alone.
template <class V = Doubles, class T>
ALWAYS_INLINE V load(const T* source, Index count = kLanesIn<V>) {
    Vector<T, kLanesIn<V>> values{};
    memcpy(&values, source, static_cast<size_t>(count) * sizeof(T));
    return __builtin_convertvector(values, V);
}

template <class T, class V>
ALWAYS_INLINE void store(T* target, const V& vector, Index count = kLanesIn<V>) {
    using Stored = Vector<T, kLanesIn<V>>;
    const Stored values = __builtin_convertvector(vector, Stored);
    memcpy(target, &values, static_cast<size_t>(count) * sizeof(T));
}

template <class V>
ALWAYS_INLINE void add_to(double* target, const V& vector) {
    using Widened = Vector<double, kLanesIn<V>>;
    Widened sums;
    memcpy(&sums, target, sizeof(sums));
    sums += __builtin_convertvector(vector, Widened);
    memcpy(target, &sums, sizeof(sums));
}

ALWAYS_INLINE Doubles spread(double value) { return value - Doubles{}; }
ALWAYS_INLINE Bits bits_of(Doubles values) { return __builtin_bit_cast(Bits, values); }
ALWAYS_INLINE Doubles from_bits(Bits bits) { return __builtin_bit_cast(Doubles, bits); }
ALWAYS_INLINE Doubles magnitude(Doubles x) { return from_bits(bits_of(x) & (UINT64_MAX >> 1)); }
ALWAYS_INLINE Doubles larger(Doubles a, Doubles b) { return a < b ? b : a; }

// Combine the lanes by halves.
template <class V, class Combine>
ALWAYS_INLINE double fold(const V& vector, Combine combine) {
    if constexpr (kLanesIn<V> == 2) {
        return combine(vector[0], vector[1]);
    } else {
        Vector<double, kLanesIn<V> / 2> halves[2];
        memcpy(halves, &vector, sizeof(vector));
        return fold(combine(halves[0], halves[1]), combine);
    }
}

ALWAYS_INLINE double sum(Doubles vector) {
    return fold(vector, [](auto a, auto b) { return a + b; });
}

ALWAYS_INLINE double largest(Doubles vector) {
    return fold(vector, [](auto a, auto b) { return a < b ? b : a; });
}

// Call `function(first, lanes)` over an array. Only the last call can have fewer than `kLanes`.
template <class Function>
ALWAYS_INLINE void for_vectors(Index count, Function function) {
    Index i = 0;
    for (; i + kLanes <= count; i += kLanes) function(i, kLanes);
    if (i < count) function(i, count - i);
}

// target += factor × source
template <class T>
ALWAYS_INLINE void add_scaled(double* target, double factor, const T* source, Index count) {
    Index i = 0;
    for (; i + kLanes <= count; i += kLanes) add_to(target + i, factor * load(source + i));
    for (; i < count; ++i) target[i] += factor * source[i];
}

template <class T>
ALWAYS_INLINE double dot(const T* a, const double* b, Index count) {
    Doubles even{}, odd{};
    Index i = 0;
    for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
        even += load(a + i) * load(b + i);
        odd += load(a + i + kLanes) * load(b + i + kLanes);
    }
    double total = sum(even + odd);
    for (; i < count; ++i) total += a[i] * b[i];
    return total;
}

// Adding this rounds a number to a whole one, which is then found in the lowest bits.
constexpr double kRounder = 0x1.8p52;
constexpr double kLn2 = 0x1.62e42fefa39efp-1;

// e^x for x ≤ 0, as 2^k e^r, where |r| ≤ ln(2) / 2 makes a short Taylor series exact. Results too
// small for a normal number are zero.
ALWAYS_INLINE Doubles exp_of_negative(Doubles x) {
    // Cody and Waite's split of ln 2: multiples of the first part are exact.
    constexpr double kLn2High = 0x1.62e42ffp-1, kLn2Low = -4.2009150726810846e-11;
    constexpr double kUnderflow = -708;
    const Doubles shifted = x * (1 / kLn2) + kRounder, k = shifted - kRounder;
    const Doubles r = (x - k * kLn2High) - k * kLn2Low, r2 = r * r, r4 = r2 * r2;
    // Estrin's grouping lets the processor work on several parts of the series at once.
    const Doubles low = (1. / 2 + r * (1. / 6)) + (1. / 24 + r * (1. / 120)) * r2;
    const Doubles middle = (1. / 720 + r * (1. / 5040)) + (1. / 40320 + r * (1. / 362880)) * r2;
    const Doubles high =
        (1. / 3628800 + r * (1. / 39916800)) + (1. / 479001600 + r * (1. / 6227020800)) * r2;
    const Doubles series = 1.0 + (r + r2 * (low + r4 * (middle + r4 * high)));
    return x < kUnderflow ? Doubles{} : series * from_bits((bits_of(shifted) + 1023) << 52);
}

// log(1 + x) for x ≥ 0, as k ln 2 + 2 atanh(s), where s is small, and exact near zero.
ALWAYS_INLINE Doubles log1p_of_positive(Doubles x) {
    constexpr uint64_t kRootHalf = __builtin_bit_cast(uint64_t, 0x1.6a09e667f3bcdp-1);
    const Bits whole = bits_of(1.0 + x), k = (whole - kRootHalf) >> 52;
    const Doubles exponent = from_bits(k + bits_of(spread(kRounder))) - kRounder;
    const Doubles f = exponent == 0.0 ? x : from_bits(whole - (k << 52)) - 1.0;
    const Doubles s = f / (2.0 + f), z = s * s, z2 = z * z, z4 = z2 * z2;
    const Doubles low = (2. + z * (2. / 3)) + (2. / 5 + z * (2. / 7)) * z2;
    const Doubles middle = (2. / 9 + z * (2. / 11)) + (2. / 13 + z * (2. / 15)) * z2;
    const Doubles high = (2. / 17 + z * (2. / 19)) + (2. / 21) * z2;
    // The last term carries a NaN, which the bits above have lost.
    return exponent * kLn2 + s * (low + z4 * (middle + z4 * high)) + x * 0.0;
}

// What every file of the core shares: sizes, outcomes and scratch memory.
//
// Exported functions have a plain C interface, which src/logitry/core binds. They trust the sizes
// that the binding has checked, keep no state and start no threads. They use no C++ library and no
// exceptions, so the core links with nothing but libc.
#pragma once

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#ifdef _WIN32
#define EXPORT extern "C" __declspec(dllexport)
#else
#define EXPORT extern "C" __attribute__((visibility("default")))
#endif

#define INLINED __attribute__((always_inline))
#define ALWAYS_INLINE inline INLINED

using Index = int64_t;

// NOLINTNEXTLINE(performance-enum-size): ctypes expects an int.
enum class Status : int32_t { kDone, kNoMemory, kBadLabel };

constexpr Index kCacheLine = 64;
constexpr double kInfinity = __builtin_inf();

template <class T>
constexpr T min(T a, T b) {
    return b < a ? b : a;
}

template <class T>
constexpr T max(T a, T b) {
    return a < b ? b : a;
}

template <class T>
constexpr T clamp(T value, T least, T most) {
    return min(max(value, least), most);
}

constexpr Index round_up(Index size, Index unit) { return (size + unit - 1) / unit * unit; }

inline double magnitude(double x) { return __builtin_fabs(x); }
inline double root(double x) { return __builtin_sqrt(x); }
inline bool is_finite(double x) { return magnitude(x) < kInfinity; }

template <class T>
void clear(T* values, Index count) {
    memset(values, 0, static_cast<size_t>(count) * sizeof(T));
}

template <class T>
void copy(T* target, const T* source, Index count) {
    memmove(target, source, static_cast<size_t>(count) * sizeof(T));
}

// Rows [first, first + count) of a matrix.
struct Span {
    Index first, count;

    [[nodiscard]] Index end() const { return first + count; }
};

template <class Function>
void for_tiles(Span rows, Index most, Function function) {
    for (Index first = rows.first; first < rows.end(); first += most) {
        function(Span{first, min(most, rows.end() - first)});
    }
}

// Zeroed arrays that last as long as this object. Take them all, then ask whether that `failed`.
class Scratch {
   public:
    Scratch() = default;
    Scratch(const Scratch&) = delete;
    Scratch& operator=(const Scratch&) = delete;

    ~Scratch() {
        while (last_) {
            void* earlier = *static_cast<void**>(last_);
            free(last_);
            last_ = earlier;
        }
    }

    // The array starts on a cache line, and a spare line follows it, for a vector that overruns.
    template <class T = double>
    T* take(Index rows, Index columns = 1) {
        constexpr Index kMostItems = Index{1} << 56;
        Index count = 0;
        const bool is_sane = !__builtin_mul_overflow(rows, columns, &count) && count < kMostItems;
        const size_t bytes = static_cast<size_t>(count) * sizeof(T) + 2 * kCacheLine;
        void* block = is_sane ? calloc(bytes, 1) : nullptr;
        if (!block) {
            failed_ = true;
            return nullptr;
        }
        *static_cast<void**>(block) = last_;
        last_ = block;
        const uintptr_t skipped = kCacheLine - reinterpret_cast<uintptr_t>(block) % kCacheLine;
        return reinterpret_cast<T*>(static_cast<char*>(block) + skipped);
    }

    [[nodiscard]] bool failed() const { return failed_; }

   private:
    void* last_ = nullptr;  // Each block begins with the address of the one before.
    bool failed_ = false;
};

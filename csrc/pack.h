// The columns of one row that a thread holds in registers. A part is a SIMD vector on the CPU and a float in CUDA.
#pragma once

namespace gadkit::GADKIT_BACKEND {

template <class Part, int N>
struct Pack {
  static constexpr int kParts = N;
  Part part[N];

  GADKIT_INLINE static Pack filled(float value) {
    Pack result;
    GADKIT_UNROLL for (int i = 0; i < N; ++i) result.part[i] = Part{} + value;
    return result;
  }

  // Part by part: GCC makes the implicit assignment a memcpy, which keeps the sums of a loop on the stack.
  GADKIT_INLINE Pack& operator=(const Pack& other) {
    GADKIT_UNROLL for (int i = 0; i < N; ++i) part[i] = other.part[i];
    return *this;
  }

#define GADKIT_OPERATOR(op)                                                               \
  GADKIT_INLINE Pack operator op(const Pack& other) const {                               \
    Pack result;                                                                          \
    GADKIT_UNROLL for (int i = 0; i < N; ++i) result.part[i] = part[i] op other.part[i];  \
    return result;                                                                        \
  }                                                                                       \
  GADKIT_INLINE Pack operator op(float number) const {                                    \
    Pack result;                                                                          \
    GADKIT_UNROLL for (int i = 0; i < N; ++i) result.part[i] = part[i] op number;         \
    return result;                                                                        \
  }                                                                                       \
  template <class Other>                                                                  \
  GADKIT_INLINE void operator op##=(const Other& other) {                               \
    *this = *this op other;                                                               \
  }
  GADKIT_OPERATOR(+)
  GADKIT_OPERATOR(-)
  GADKIT_OPERATOR(*)
  GADKIT_OPERATOR(/)
#undef GADKIT_OPERATOR
};

// `values` where `test` is above zero, and zero elsewhere.
template <class Part, int N>
GADKIT_INLINE Pack<Part, N> where_positive(const Pack<Part, N>& test, const Pack<Part, N>& values) {
  Pack<Part, N> result;
  GADKIT_UNROLL for (int i = 0; i < N; ++i) result.part[i] = test.part[i] <= 0.f ? Part{} : values.part[i];
  return result;
}

// The upper half of the result is the nearest bfloat16, ties to even. Works on one word or a vector of them.
template <class Words>
GADKIT_INLINE Words round_to_bfloat16(Words bits) {
  return (bits & 0x7fffffffu) > 0x7f800000u ? bits | 0x00400000u : bits + 0x7fffu + ((bits >> 16) & 1u);
}

template <class T>
GADKIT_INLINE T smaller(T left, T right) {
  return right < left ? right : left;
}

template <class T>
GADKIT_INLINE T larger(T left, T right) {
  return left < right ? right : left;
}

}  // namespace gadkit::GADKIT_BACKEND

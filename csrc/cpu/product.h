// A matrix product whose right side fits a cache. A few rows of sums stay in registers, so narrow shapes run at full
// speed, and what follows the product is done before they are stored.
#pragma once
#include "backend.h"

namespace gadkit::GADKIT_BACKEND {

constexpr int kProductRows = 6;
// Rows that are taken through all columns together, and so stay in the first cache.
constexpr int64_t kBlockRows = 16 * kProductRows;

struct Strided {
  const float* data;
  int64_t row, column;
};

// kRows rows of sums. Kept apart from its callers, whose values would push its pointers out of the registers.
template <int kRows, int kHalf>
__attribute__((noinline)) void multiply_rows(const float* left, int64_t row, int64_t column, int64_t depth,
                                             const float* right, int64_t width, int64_t second,
                                             typename Tile<kHalf>::Values* out) {
  const Tile<kHalf> lane{0, second};
  typename Tile<kHalf>::Values sums[kRows];
  GADKIT_UNROLL for (int i = 0; i < kRows; ++i) sums[i] = {};
  for (const float* end = right + depth * width; right != end; left += column, right += width) {
    const auto values = lane.load(right);
    GADKIT_UNROLL for (int i = 0; i < kRows; ++i) sums[i] += values * left[i * row];
  }
  GADKIT_UNROLL for (int i = 0; i < kRows; ++i) out[i] = sums[i];
}

template <int kRows, int kHalf, class Finish>
void multiply_tile(Strided left, int64_t first, int64_t rows, int64_t depth, const float* right, int64_t width,
                   const Tile<kHalf> lane, const Finish finish) {
  for (; first + kRows <= rows; first += kRows) {
    typename Tile<kHalf>::Values sums[kRows];
    multiply_rows<kRows, kHalf>(left.data + first * left.row, left.row, left.column, depth, right + lane.first, width,
                                lane.second - lane.first, sums);
    GADKIT_UNROLL for (int i = 0; i < kRows; ++i) finish(lane, first + i, sums[i]);
  }
  if constexpr (kRows > 1)
    multiply_tile<(kRows > 2 ? kRows - 2 : 1)>(left, first, rows, depth, right, width, lane, finish);
}

// Calls finish(lane, i, sums) with the columns of each row i of left (rows, depth) times right (depth, width).
template <class Finish>
void multiply(Strided left, int64_t rows, int64_t depth, const float* right, int64_t width, const Finish& finish) {
  with_tiles<kVectorFloats>(width, [&](auto lane) {
    multiply_tile<kProductRows>(left, 0, rows, depth, right, width, lane, finish);
  });
}

// `values`, times `slope` where `test` is not above zero.
template <class Values>
GADKIT_INLINE Values bent(const Values& test, const Values& values, float slope) {
  Values result;
  GADKIT_UNROLL for (int i = 0; i < Values::kParts; ++i)
    result.part[i] = test.part[i] <= 0.f ? values.part[i] * slope : values.part[i];
  return result;
}

// Drops each element by a hash of its place and the seed, so the gradient needs no stored mask.
struct Dropout {
  uint32_t seed, threshold;
  float scale;

  explicit Dropout(const Call& call)
      : seed(uint32_t(call.integer("seed"))),
        threshold(uint32_t(call.real("dropout") * (1u << 31))),
        scale(float(1 / (1 - call.real("dropout")))) {}

  // `place` is that of the row's first element.
  template <class Lane>
  GADKIT_INLINE typename Lane::Values operator()(Lane lane, int64_t place, typename Lane::Values values) const {
    if (!threshold) return values;
    using Signed = typename VectorOf<int32_t, Lane::kFloats>::Type;
    constexpr uint32_t kGolden = 0x9e3779b9;
    typename Lane::Words steps;
    GADKIT_UNROLL for (int k = 0; k < Lane::kFloats; ++k) steps[k] = k * kGolden;
    GADKIT_UNROLL for (int i = 0; i < Lane::Values::kParts; ++i) {
      // The finaliser of MurmurHash3, whose last step would not reach the upper bits.
      auto bits = steps + (uint32_t(place + lane.column(i)) * kGolden + seed);
      bits = (bits ^ bits >> 16) * 0x85ebca6bu, bits = (bits ^ bits >> 13) * 0xc2b2ae35u;
      values.part[i] = Signed(bits >> 1) < int32_t(threshold) ? typename Lane::Floats{} : values.part[i] * scale;
    }
    return values;
  }
};

}  // namespace gadkit::GADKIT_BACKEND

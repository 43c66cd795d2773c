// The product of a sparse and a dense matrix (SpMM), fused with whatever linear step follows:
//   gathered[r] = row_scale[r] (sum over entries of weight x[column] + diagonal[r] x[r])
//   out[r, k]   = mix[k, 0] gathered[r] + sum over t of mix[k, 1 + t] terms[t][r]
// An absent factor is one, an absent diagonal is zero, and without `mix` the output is `gathered` itself.
// With `positions`, some tensors hold only selected nodes: node r is at positions[r], or absent if that is -1. They are
// the first `selected_terms` terms, in which an absent node is zero, or the output if that number is 0.
// Tiles take `weights` in their own order, and may bring a `source_scale`, a factor on each gathered row of x.
// `out` may be one of the terms if it has a single row per node, but never x.
#include "../traversal.h"

namespace gadkit::GADKIT_BACKEND {
namespace {

constexpr int kMaxTerms = 33;  // MAX_TERMS in gadkit/ops/spmm.py, and one for the sums from other ranks

template <class T, class Lane, bool kWeighted>
struct Spmm {
  using State = typename Lane::Values;
  struct Item {
    State values;
    float weight;
  };

  const T* x;
  T* out;
  const float *weights, *row_scale, *diagonal, *mix;
  const int32_t* positions;
  int64_t width, columns, out_stride, outputs;  // the rows of x are `width` apart, which may include padding
  int term_count, selected_terms;
  const T* terms[kMaxTerms];
  int64_t term_strides[kMaxTerms];

  explicit Spmm(const Call& call)
      : x(call.pointer<T>("x")),
        out(call.pointer<T>("out")),
        weights(call.optional<float>("weights")),
        row_scale(call.optional<float>("row_scale")),
        diagonal(call.optional<float>("diagonal")),
        mix(call.optional<float>("mix")),
        positions(call.optional<int32_t>("positions")),
        width(call.stride("x")),
        columns(call.integer("width")),
        out_stride(call.stride("out")),
        outputs(call.length("mix")),
        term_count(call.count("terms")),
        selected_terms(positions ? int(call.integer("selected_terms")) : 0) {
    call.ignore("selected_terms");
    if (term_count > kMaxTerms) fail("too many terms");
    for (int t = 0; t < term_count; ++t)
      terms[t] = call.pointer<T>("terms", t), term_strides[t] = call.stride("terms", t);
  }

  GADKIT_INLINE Item fetch(Lane lane, int64_t node, int64_t entry) const {
    return {read_row(lane, x, node, width), kWeighted ? read_only(weights + entry) : 1.f};
  }
  GADKIT_INLINE void add(State& sum, const Item& item) const { sum += item.values * item.weight; }
  GADKIT_INLINE void merge(State& sum, const State& other) const { sum += other; }

  GADKIT_INLINE void expect(Lane lane, int64_t row) const {
    if (!positions && outputs <= 1) lane.prefetch(out + row * out_stride);
  }

  GADKIT_INLINE void finish(Lane lane, int64_t row, bool, const State& sum) const {
    const int64_t position = positions ? positions[row] : row, out_row = selected_terms ? row : position;
    if (out_row < 0) return;
    State gathered = sum;
    if (diagonal) gathered += lane.load(x + row * width) * diagonal[row];
    if (row_scale) gathered *= row_scale[row];
    if (!mix) return lane.store(out + out_row * out_stride, gathered);
    for (int64_t k = 0; k < outputs; ++k) {
      const float* factors = mix + k * (1 + term_count);
      State result = gathered * factors[0];
      for (int t = position < 0 ? selected_terms : 0; t < term_count; ++t)
        result += lane.load(terms[t] + (t < selected_terms ? position : row) * term_strides[t]) * factors[1 + t];
      lane.store(out + out_row * out_stride + k * columns, result);
    }
  }
};

template <class T, class Lane>
using Weighted = Spmm<T, Lane, true>;
template <class T, class Lane>
using Unweighted = Spmm<T, Lane, false>;

}  // namespace

void spmm(const Call& call) {
  if (call.length("weights")) return traverse_or_tile<Weighted, 1>(call);
  traverse_or_tile<Unweighted, 1>(call);
}

}  // namespace gadkit::GADKIT_BACKEND

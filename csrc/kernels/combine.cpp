// Sums over neighbours, fused with whatever linear step follows:
//   gathered[r] = row_scale[r] (sum over entries of weight x[column] + diagonal[r] x[r])
//   out[r, k]   = mix[k, 0] gathered[r] + sum over t of mix[k, 1 + t] terms[t][r]
// An absent factor is one, an absent diagonal is zero, and without `mix` the output is `gathered` itself.
// `out` may be one of the terms if it has a single row per node, but never x.
#include "../traversal.h"

namespace gadkit::GADKIT_BACKEND {
namespace {

constexpr int kMaxTerms = 32;  // MAX_TERMS in gadkit/ops/combine.py

template <class T, class Lane>
struct Combine {
  using State = typename Lane::Values;
  struct Item {
    State values;
    float weight;
  };

  const T* x;
  T* out;
  const float *weights, *row_scale, *diagonal, *mix;
  int64_t width, outputs;
  int term_count;
  const T* terms[kMaxTerms];
  int64_t term_strides[kMaxTerms];

  explicit Combine(const Call& call)
      : x(call.pointer<T>("x")),
        out(call.pointer<T>("out")),
        weights(call.pointer<float>("weights")),
        row_scale(call.pointer<float>("row_scale")),
        diagonal(call.pointer<float>("diagonal")),
        mix(call.pointer<float>("mix")),
        width(call.integer("width")),
        outputs(call.length("mix")),
        term_count(call.count("terms")) {
    if (term_count > kMaxTerms) fail("too many terms");
    for (int t = 0; t < term_count; ++t)
      terms[t] = call.pointer<T>("terms", t), term_strides[t] = call.stride("terms", t);
  }

  GADKIT_INLINE Item fetch(Lane lane, int64_t node, int64_t entry) const {
    return {lane.load(x + node * width), weights ? weights[entry] : 1.f};
  }
  GADKIT_INLINE void add(State& sum, const Item& item) const { sum += item.values * item.weight; }
  GADKIT_INLINE void merge(State& sum, const State& other) const { sum += other; }

  GADKIT_INLINE void finish(Lane lane, int64_t row, bool, const State& sum) const {
    State gathered = sum;
    if (diagonal) gathered += lane.load(x + row * width) * diagonal[row];
    if (row_scale) gathered *= row_scale[row];
    if (!mix) return lane.store(out + row * width, gathered);
    for (int64_t k = 0; k < outputs; ++k) {
      const float* factors = mix + k * (1 + term_count);
      State result = gathered * factors[0];
      for (int t = 0; t < term_count; ++t) result += lane.load(terms[t] + row * term_strides[t]) * factors[1 + t];
      lane.store(out + (row * outputs + k) * width, result);
    }
  }
};

}  // namespace

void combine(const Call& call) { traverse<Combine, 1>(call); }

}  // namespace gadkit::GADKIT_BACKEND

// The hidden layer of the edge gate, which the gate and its gradient both compute in registers:
//   hidden(u → v) = ReLU(|x[v] - x[u]| weight + targets[v] + sources[u]) mask(u → v)
#pragma once
#include <math.h>

#include "backend.h"

namespace gadkit::GADKIT_BACKEND {

constexpr uint32_t kMaskStride = 37;  // MASK_STRIDE in gadkit/ops/reference/edges.py

// `values` where `test` is above zero, and zero elsewhere.
template <class Part, int N>
GADKIT_INLINE Pack<Part, N> where_positive(const Pack<Part, N>& test, const Pack<Part, N>& values) {
  Pack<Part, N> result;
  GADKIT_UNROLL for (int i = 0; i < N; ++i) result.part[i] = test.part[i] <= 0.f ? Part{} : values.part[i];
  return result;
}

// `units` is 16, 32 or a multiple of 64, so that no two lanes overlap. The number of masks is a power of two.
struct GateLayer {
  const int32_t* rows;
  const float *features, *weight, *targets, *sources, *readout, *masks;
  int64_t feature_count, units;
  uint32_t last_mask;

  explicit GateLayer(const Call& call)
      : rows(call.pointer<int32_t>("rows")),
        features(call.pointer<float>("features")),
        weight(call.pointer<float>("weight")),
        targets(call.pointer<float>("targets")),
        sources(call.pointer<float>("sources")),
        readout(call.pointer<float>("readout")),
        masks(call.pointer<float>("masks")),
        feature_count(call.length("weight")),
        units(call.length("readout")),
        last_mask(uint32_t(call.length("masks") - 1)) {}

  // |x[v] - x[u]| weight, which is the same in both directions. `gaps`, if given, receives |x[v] - x[u]|.
  template <class Lane>
  GADKIT_INLINE typename Lane::Values project(Lane lane, int64_t u, int64_t v, float* gaps = nullptr) const {
    const float *left = features + v * feature_count, *right = features + u * feature_count;
    typename Lane::Values sum{};
    for (int64_t j = 0; j < feature_count; ++j) {
      const float gap = fabsf(left[j] - right[j]);
      if (gaps) gaps[j] = gap;
      sum += lane.load(weight + j * units) * gap;
    }
    return sum;
  }

  template <class Lane>
  GADKIT_INLINE typename Lane::Values ends(Lane lane, int64_t u, int64_t v) const {
    return lane.load(targets + v * units) + lane.load(sources + u * units);
  }

  template <class Lane>
  GADKIT_INLINE typename Lane::Values mask(Lane lane, int64_t u, int64_t v) const {
    return lane.load(masks + ((uint32_t(u) + kMaskStride * uint32_t(v)) & last_mask) * units);
  }
};

}  // namespace gadkit::GADKIT_BACKEND

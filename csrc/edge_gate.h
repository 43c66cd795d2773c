// The hidden layer of the edge gate, for a run of entries that starts at `first_entry`:
//   hidden(u → v) = ReLU(shared[entry] + targets[v] + sources[u]) mask(u → v)
// `shared` is |x[v] - x[u]| weight, which is the same in both directions.
#pragma once
#include "reduce.h"

namespace gadkit::GADKIT_BACKEND {

constexpr uint32_t kMaskStride = 37;  // MASK_STRIDE in gadkit/ops/reference/edges.py

// `units` is 16, 32 or a multiple of 64, so that no two lanes overlap. The number of masks is a power of two.
struct GateLayer {
  const int32_t *rows, *columns;
  const float *targets, *sources, *masks;
  float* shared;
  int64_t units, first_entry, entries;
  uint32_t last_mask;

  explicit GateLayer(const Call& call)
      : rows(call.pointer<int32_t>("rows")),
        columns(call.pointer<int32_t>("columns")),
        targets(call.pointer<float>("targets")),
        sources(call.pointer<float>("sources")),
        masks(call.pointer<float>("masks")),
        shared(call.pointer<float>("shared")),
        units(call.stride("targets")),
        first_entry(call.integer("first_entry")),
        entries(call.length("columns")),
        last_mask(uint32_t(call.length("masks") - 1)) {}

  GADKIT_INLINE float* shared_by(int64_t entry) const { return shared + (entry - first_entry) * units; }
  GADKIT_INLINE int64_t node_ahead(int64_t entry) const { return columns[smaller(entry + kPrefetchAhead, entries - 1)]; }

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

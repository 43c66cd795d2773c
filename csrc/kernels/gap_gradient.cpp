// The edge gate's gradient towards its features, for a run of entries that starts at `first_entry`:
//   out[v] += sum over entries u → v of sign(x[v] - x[u]) (slopes[entry] weight)
// `slopes` comes from gate_gradient.cpp and covers both directions of each edge.
#include "../gate.h"
#include "../traversal.h"

namespace gadkit::GADKIT_BACKEND {
namespace {

template <class Lane>
struct GapGradient {
  using State = typename Lane::Values;
  using Item = State;

  const int32_t* rows;
  const float *x, *slopes, *weight;
  float* out;
  int64_t width, units, slope_stride, first_entry;

  explicit GapGradient(const Call& call)
      : rows(call.pointer<int32_t>("rows")),
        x(call.pointer<float>("x")),
        slopes(call.pointer<float>("slopes")),
        weight(call.pointer<float>("weight")),
        out(call.pointer<float>("out")),
        width(call.integer("width")),
        units(call.length("weight")),
        slope_stride(call.stride("slopes")),
        first_entry(call.integer("first_entry")) {}

  GADKIT_INLINE Item fetch(Lane lane, int64_t node, int64_t entry) const {
    const float* slope = slopes + (entry - first_entry) * slope_stride;
    State sum{};
    for (int64_t k = 0; k < units; ++k) sum += lane.load(weight + k * width) * slope[k];
    State own = lane.load(x + rows[entry] * width), other = lane.load(x + node * width);
    return where_positive(own - other, sum) - where_positive(other - own, sum);
  }
  GADKIT_INLINE void add(State& sum, const Item& item) const { sum += item; }
  GADKIT_INLINE void merge(State& sum, const State& other) const { sum += other; }

  GADKIT_INLINE void finish(Lane lane, int64_t row, bool, const State& sum) const {
    lane.store(out + row * width, lane.load(out + row * width) + sum);
  }
};

}  // namespace

void gap_gradient(const Call& call) {
  with_lanes<float, 2>(call.integer("width"), [&](auto lanes) {
    walk_rows<GapGradient<typename decltype(lanes)::Lane>, 2>(call, lanes);
  });
}

}  // namespace gadkit::GADKIT_BACKEND

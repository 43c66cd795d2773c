// The edge gate's gradient towards its features, for a run of entries that starts at `first_entry`:
//   out[v] += sum over entries u → v of sign(x[v] - x[u]) gradient[entry]
// `gradient` covers both directions of each edge.
#include "../traversal.h"

namespace gadkit::GADKIT_BACKEND {
namespace {

template <class Lane>
struct DifferenceGradient {
  using State = typename Lane::Values;
  using Item = State;

  const int32_t* rows;
  const float *x, *gradient;
  float* out;
  int64_t width, first_entry;

  explicit DifferenceGradient(const Call& call)
      : rows(call.pointer<int32_t>("rows")),
        x(call.pointer<float>("x")),
        gradient(call.pointer<float>("gradient")),
        out(call.pointer<float>("out")),
        width(call.integer("width")),
        first_entry(call.integer("first_entry")) {}

  GADKIT_INLINE Item fetch(Lane lane, int64_t node, int64_t entry) const {
    State slope = lane.load(gradient + (entry - first_entry) * width);
    State own = lane.load(x + rows[entry] * width), other = lane.load(x + node * width);
    return where_positive(own - other, slope) - where_positive(other - own, slope);
  }
  GADKIT_INLINE void add(State& sum, const Item& item) const { sum += item; }
  GADKIT_INLINE void merge(State& sum, const State& other) const { sum += other; }

  GADKIT_INLINE void finish(Lane lane, int64_t row, bool, const State& sum) const {
    lane.store(out + row * width, lane.load(out + row * width) + sum);
  }
};

}  // namespace

void edge_difference_gradient(const Call& call) {
  with_lanes<float, 2>(call.integer("width"), [&](auto lanes) {
    walk_rows<DifferenceGradient<typename decltype(lanes)::Lane>, 2>(call, lanes);
  });
}

}  // namespace gadkit::GADKIT_BACKEND

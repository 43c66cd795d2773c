// The gradient of neighbour_covariance.cpp and of its means.
// Row u lists the neighbourhoods r that hold node u, and sums weight × (x[r] + (values[u] - mean[r]) slopes[r]).
#include "../traversal.h"

namespace gadkit::GADKIT_BACKEND {
namespace {

template <class Lane>
struct Gradient {
  using State = typename Lane::Values;
  using Item = State;

  const float *x, *slopes, *values, *mean, *weights;
  const int32_t* members;  // the row of each entry
  float* out;
  int64_t width;

  explicit Gradient(const Call& call)
      : x(call.pointer<float>("x")),
        slopes(call.pointer<float>("slopes")),
        values(call.pointer<float>("values")),
        mean(call.pointer<float>("mean")),
        weights(call.pointer<float>("weights")),
        members(call.pointer<int32_t>("members")),
        out(call.pointer<float>("out")),
        width(call.integer("width")) {}

  GADKIT_INLINE Item fetch(Lane lane, int64_t holder, int64_t entry) const {
    const float *own = values + members[entry] * width, *centre = mean + holder * width;
    Item item = lane.load(x + holder * width);
    for (int64_t i = 0; i < width; ++i) item += lane.load(slopes + (holder * width + i) * width) * (own[i] - centre[i]);
    return item * weights[entry];
  }

  GADKIT_INLINE void add(State& state, const Item& item) const { state += item; }
  GADKIT_INLINE void merge(State& state, const State& other) const { state += other; }
  GADKIT_INLINE void finish(Lane lane, int64_t row, bool, const State& state) const {
    lane.store(out + row * width, state);
  }
};

}  // namespace

void neighbour_covariance_gradient(const Call& call) {
  with_lanes<float, 2>(call.integer("width"), [&](auto lanes) {
    walk_rows<Gradient<typename decltype(lanes)::Lane>, 2>(call, lanes);
  });
}

}  // namespace gadkit::GADKIT_BACKEND

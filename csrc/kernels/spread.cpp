// The weighted mean of a row's neighbours and their summed squared deviations from it, in one pass.
// Welford's update keeps a small spread around a large mean, which a sum of squares would cancel away.
#include "../traversal.h"

namespace gadkit::GADKIT_BACKEND {
namespace {

template <class T, class Lane>
struct Spread {
  using Values = typename Lane::Values;
  struct State {
    Values mean, squares;
    float weight;
  };
  using Item = State;

  const T* x;
  const float* weights;
  float *mean, *squares;
  int64_t width;

  explicit Spread(const Call& call)
      : x(call.pointer<T>("x")),
        weights(call.pointer<float>("weights")),
        mean(call.pointer<float>("mean")),
        squares(call.pointer<float>("squares")),
        width(call.integer("width")) {}

  GADKIT_INLINE Item fetch(Lane lane, int64_t node, int64_t entry) const {
    return {lane.load(x + node * width), Values{}, weights ? weights[entry] : 1.f};
  }

  GADKIT_INLINE void add(State& state, const Item& item) const {
    const float total = state.weight + item.weight, share = total > 0 ? item.weight / total : 0;
    const Values gap = item.mean - state.mean;
    state.mean += gap * share;
    state.squares += gap * (gap * (share * state.weight));
    state.weight = total;
  }

  GADKIT_INLINE void merge(State& state, const State& other) const {
    add(state, other);
    state.squares += other.squares;
  }

  GADKIT_INLINE void finish(Lane lane, int64_t row, bool, const State& state) const {
    if (mean) lane.store(mean + row * width, state.mean);
    lane.store(squares + row * width, state.squares);
  }
};

}  // namespace

void spread(const Call& call) { traverse<Spread, 2>(call); }

}  // namespace gadkit::GADKIT_BACKEND

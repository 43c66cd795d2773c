// The weighted mean of a row's neighbours and the root of `scale` times their summed squared deviations, in one pass.
// Welford's update keeps a small spread around a large mean, which a sum of squares would cancel away.
// With `gradient`, the outputs are what a neighbour's gradient needs instead: `spread` is the slope
// gradient scale / spread, or zero, and `mean` is the slope times the mean's distance from `centre`.
#include "../traversal.h"

namespace gadkit::GADKIT_BACKEND {
namespace {

constexpr float kSmallest = 1.17549435e-38f;  // the least normal float, which keeps an empty sum from dividing by zero

template <class T, class Lane>
struct Spread {
  using Values = typename Lane::Values;
  struct State {
    Values mean, squares;
    float weight;
  };
  using Item = State;

  const T *x, *gradient;
  const float *weights, *scale, *centre;
  float *mean, *spread;
  int64_t width;

  explicit Spread(const Call& call)
      : x(call.pointer<T>("x")),
        gradient(call.pointer<T>("gradient")),
        weights(call.pointer<float>("weights")),
        scale(call.pointer<float>("scale")),
        centre(call.pointer<float>("centre")),
        mean(call.pointer<float>("mean")),
        spread(call.pointer<float>("spread")),
        width(call.integer("width")) {}

  GADKIT_INLINE Item fetch(Lane lane, int64_t node, int64_t entry) const {
    return {lane.load(x + node * width), Values{}, weights ? weights[entry] : 1.f};
  }

  GADKIT_INLINE void add(State& state, const Item& item) const {
    const float total = state.weight + item.weight, share = item.weight / larger(total, kSmallest);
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
    if (mean && !gradient) lane.store(mean + row * width, state.mean);
    if (!spread) return;
    const Values root = square_root(state.squares * scale[row]);
    if (!gradient) return lane.store(spread + row * width, root);
    const Values slope = where_positive(root, lane.load(gradient + row * width) * scale[row] / root);
    lane.store(spread + row * width, slope);
    lane.store(mean + row * width, slope * (state.mean - lane.load(centre)));
  }
};

}  // namespace

void spread(const Call& call) {
  with_element_type(call, "x", [&](auto element) {
    using T = decltype(element);
    with_lanes<T, 2>(call.integer("width"), [&](auto lanes) {
      using Lane = typename decltype(lanes)::Lane;
      // Each update waits for the last, so narrow lanes take neighbours in turns, as a plain sum does.
      walk_rows<Spread<T, Lane>, (Lane::Values::kParts <= 2 ? 1 : 2)>(call, lanes);
    });
  });
}

}  // namespace gadkit::GADKIT_BACKEND

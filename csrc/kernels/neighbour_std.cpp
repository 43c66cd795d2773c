// The weighted `mean` of a row's neighbours, or `deviation`, the root of `scale` times their summed squared deviations.
// Welford's update keeps a small variance around a large mean, which a sum of squares would cancel away.
// With `gradient`, the outputs are what a neighbour's gradient needs instead: `deviation` is the slope
// gradient scale / deviation, or zero, and `mean` is the slope times the mean's distance from `centre`.
#include "../traversal.h"

namespace gadkit::GADKIT_BACKEND {
namespace {

constexpr float kSmallest = 1.17549435e-38f;  // the least normal float, which keeps an empty sum from dividing by zero

template <class T, class Lane>
struct Moments {
  using Values = typename Lane::Values;
  struct State {
    Values mean, squares;
    float weight;
  };
  using Item = State;

  const T *x, *gradient;
  const float *weights, *scale = nullptr, *centre = nullptr;
  float *mean = nullptr, *deviation = nullptr;
  int64_t width;

  explicit Moments(const Call& call)
      : x(call.pointer<T>("x")),
        gradient(call.optional<T>("gradient")),
        weights(call.optional<float>("weights")),
        width(call.integer("width")) {
    const bool backward = call.count("gradient"), only_mean = !backward && call.count("mean");
    if (backward || only_mean) mean = call.pointer<float>("mean");
    if (!only_mean) deviation = call.pointer<float>("deviation"), scale = call.pointer<float>("scale");
    if (backward) centre = call.pointer<float>("centre");
  }

  GADKIT_INLINE Item fetch(Lane lane, int64_t node, int64_t entry) const {
    return {read_row(lane, x, node, width), Values{}, weights ? weights[entry] : 1.f};
  }

  GADKIT_INLINE void add(State& state, const Item& item) const {
    const float total = state.weight + item.weight, share = item.weight / larger(total, kSmallest);
    const Values difference = item.mean - state.mean;
    state.mean += difference * share;
    state.squares += difference * (difference * (share * state.weight));
    state.weight = total;
  }

  GADKIT_INLINE void merge(State& state, const State& other) const {
    add(state, other);
    state.squares += other.squares;
  }

  GADKIT_INLINE void finish(Lane lane, int64_t row, bool, const State& state) const {
    if (!deviation) return lane.store(mean + row * width, state.mean);
    const Values root = square_root(state.squares * scale[row]);
    if (!gradient) return lane.store(deviation + row * width, root);
    const Values slope = where_positive(root, lane.load(gradient + row * width) * scale[row] / root);
    lane.store(deviation + row * width, slope);
    lane.store(mean + row * width, slope * (state.mean - lane.load(centre)));
  }
};

}  // namespace

void neighbour_std(const Call& call) {
  with_element_type(call, "x", [&](auto element) {
    using T = decltype(element);
    with_lanes<T, 2>(call.integer("width"), [&](auto lanes) {
      using Lane = typename decltype(lanes)::Lane;
      // Each update waits for the last, so narrow lanes take neighbours in turns, as a plain sum does.
      walk_rows<Moments<T, Lane>, (Lane::Values::kParts <= 2 ? 1 : 2), true>(call, lanes);
    });
  });
}

}  // namespace gadkit::GADKIT_BACKEND

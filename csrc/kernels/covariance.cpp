// The weighted mean and covariance of a list of neighbourhoods, in one pass of Welford's update, and their gradient.
// A thread owns a lane's columns in kBlockRows rows of one matrix, so each gathered value serves several products.
#include "../traversal.h"

namespace gadkit::GADKIT_BACKEND {
namespace {

constexpr int kBlockRows = 4;

template <class Lanes>
struct Blocks {
  struct Lane : Lanes::Lane {
    int64_t top;
  };

  Lanes lanes;
  int64_t per_matrix;

  GADKIT_INLINE int64_t count() const { return per_matrix * lanes.count(); }
  GADKIT_INLINE Lane at(int64_t index) const {
    return {lanes.at(index % lanes.count()), index / lanes.count() * kBlockRows};
  }
};

template <class T, class Lane>
struct Covariance {
  using Values = typename Lane::Values;
  using Side = Pack<float, kBlockRows>;
  // A point's values in the block's columns and in its rows.
  struct Item {
    Values across;
    Side down;
    float weight;
  };
  struct State {
    Item mean;
    Values products[kBlockRows];
  };

  const T* x;
  const float* weights;
  const int64_t* centres;  // the node that joins each row's entries; null for cliques, which list it already
  float *mean, *covariance;
  int64_t width;

  explicit Covariance(const Call& call)
      : x(call.pointer<T>("x")),
        weights(call.pointer<float>("weights")),
        centres(call.pointer<int64_t>("centres")),
        mean(call.pointer<float>("mean")),
        covariance(call.pointer<float>("covariance")),
        width(call.integer("width")) {}

  // The last block repeats the last row where the width does not fill it.
  GADKIT_INLINE int64_t matrix_row(Lane lane, int i) const { return smaller(lane.top + i, width - 1); }

  GADKIT_INLINE Item point(Lane lane, int64_t node, float weight) const {
    Item item{lane.load(x + node * width), Side{}, weight};
    GADKIT_UNROLL for (int i = 0; i < kBlockRows; ++i)
      item.down.part[i] = to_float(x[node * width + matrix_row(lane, i)]);
    return item;
  }

  GADKIT_INLINE Item fetch(Lane lane, int64_t node, int64_t entry) const {
    return point(lane, node, weights ? weights[entry] : 1.f);
  }

  GADKIT_INLINE void add(State& state, const Item& item) const {
    const float total = state.mean.weight + item.weight, share = total > 0 ? item.weight / total : 0;
    const Values across = item.across - state.mean.across;
    const Side down = item.down - state.mean.down, scaled = down * (share * state.mean.weight);
    GADKIT_UNROLL for (int i = 0; i < kBlockRows; ++i) state.products[i] += across * scaled.part[i];
    state.mean.across += across * share;
    state.mean.down += down * share;
    state.mean.weight = total;
  }

  GADKIT_INLINE void merge(State& state, const State& other) const {
    add(state, other.mean);
    GADKIT_UNROLL for (int i = 0; i < kBlockRows; ++i) state.products[i] += other.products[i];
  }

  GADKIT_INLINE void finish(Lane lane, int64_t row, bool, State state) const {
    if (centres) add(state, point(lane, centres[row], 1.f));
    if (lane.top == 0) lane.store(mean + row * width, state.mean.across);
    const float scale = 1 / larger(state.mean.weight - 1, 1.f);
    GADKIT_UNROLL for (int i = 0; i < kBlockRows; ++i)
      lane.store(covariance + (row * width + matrix_row(lane, i)) * width, state.products[i] * scale);
  }
};

// Row u lists the neighbourhoods r that hold node u, and sums weight × (x[r] + (values[u] - mean[r]) slopes[r]).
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

// Cliques arrive here as ordinary rows, so the walk's phases for shared keys are not compiled.
template <class Policy, class Lanes>
void walk_listed_rows(const Call& call, Lanes lanes) {
  const Rows rows(call);
  auto* partial = call.scratch<typename Policy::State>(rows.piece_count * lanes.count());
  const Walk<Policy, 2, Lanes> walk{rows, Policy(call), lanes, partial, nullptr};
  run_phase<Phase::kGather>(call, walk, rows.piece_count + rows.count);
  run_phase<Phase::kFinishLongRow>(call, walk, rows.long_count);
}

}  // namespace

void covariance(const Call& call) {
  const int64_t width = call.integer("width");
  if (call.integer("backward"))
    return with_lanes<float, 2>(width, [&](auto lanes) {
      walk_listed_rows<Gradient<typename decltype(lanes)::Lane>>(call, lanes);
    });
  with_element_type(call, "x", [&](auto element) {
    using T = decltype(element);
    with_lanes<T, 2>(width, [&](auto lanes) {
      const Blocks<decltype(lanes)> blocks{lanes, (width + kBlockRows - 1) / kBlockRows};
      walk_listed_rows<Covariance<T, typename Blocks<decltype(lanes)>::Lane>>(call, blocks);
    });
  });
}

}  // namespace gadkit::GADKIT_BACKEND

// The largest (sign 1) or smallest (sign -1) value among a row's neighbours. A NaN wins, and an empty row gives zeros.
#include "../traversal.h"

namespace gadkit::GADKIT_BACKEND {
namespace {

template <class T, class Lane, int kSign>
struct Extreme {
  using Values = typename Lane::Values;
  struct State {
    Values best = Values::filled(-kSign * __builtin_huge_valf());
  };
  using Item = State;

  const T* x;
  T* out;
  int64_t width;

  explicit Extreme(const Call& call)
      : x(call.pointer<T>("x")), out(call.pointer<T>("out")), width(call.integer("width")) {}

  GADKIT_INLINE Item fetch(Lane lane, int64_t node, int64_t) const { return {read_row(lane, x, node, width)}; }
  GADKIT_INLINE void add(State& state, const Item& item) const { merge(state, item); }

  GADKIT_INLINE void merge(State& state, const State& other) const {
    GADKIT_UNROLL for (int i = 0; i < Values::kParts; ++i) {
      const auto mine = state.best.part[i], theirs = other.best.part[i];
      state.best.part[i] = nan_with(theirs, (kSign > 0 ? theirs > mine : theirs < mine) ? theirs : mine);
    }
  }

  GADKIT_INLINE void finish(Lane lane, int64_t row, bool has_neighbours, const State& state) const {
    lane.store(out + row * width, has_neighbours ? state.best : Values{});
  }
};

template <class T, class Lane>
using Largest = Extreme<T, Lane, 1>;
template <class T, class Lane>
using Smallest = Extreme<T, Lane, -1>;

}  // namespace

void neighbour_max(const Call& call) {
  call.ignore("weights");  // which tiles bring
  if (call.integer("sign") > 0) return traverse_or_tile<Largest, 1>(call);
  traverse_or_tile<Smallest, 1>(call);
}

}  // namespace gadkit::GADKIT_BACKEND

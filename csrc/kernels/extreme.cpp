// The largest (sign 1) or smallest (sign -1) value among a row's neighbours, and in `tied` the total payload of the
// neighbours that reach it. Without a payload each counts as one. A NaN wins, and an empty row gives zeros.
#include "../traversal.h"

namespace gadkit::GADKIT_BACKEND {
namespace {

template <class T, class Lane>
struct Extreme {
  using Values = typename Lane::Values;
  struct State {
    Values best = Values::filled(-__builtin_huge_valf());
    Values tied{};
  };
  using Item = State;

  const T* x;
  const float* payload;
  T* out;
  float* tied;
  int64_t width;
  float sign;

  explicit Extreme(const Call& call)
      : x(call.pointer<T>("x")),
        payload(call.pointer<float>("payload")),
        out(call.pointer<T>("out")),
        tied(call.pointer<float>("tied")),
        width(call.integer("width")),
        sign(float(call.integer("sign"))) {}

  GADKIT_INLINE Item fetch(Lane lane, int64_t node, int64_t) const {
    return {lane.load(x + node * width) * sign, payload ? lane.load(payload + node * width) : Values::filled(1)};
  }
  GADKIT_INLINE void add(State& state, const Item& item) const { merge(state, item); }

  GADKIT_INLINE void merge(State& state, const State& other) const {
    GADKIT_UNROLL for (int i = 0; i < Values::kParts; ++i) {
      const auto mine = state.best.part[i], theirs = other.best.part[i];
      const decltype(mine) zero{};
      state.tied.part[i] = (theirs > mine ? zero : state.tied.part[i]) + (theirs >= mine ? other.tied.part[i] : zero);
      state.best.part[i] = (theirs > mine) | (theirs != theirs) ? theirs : mine;
    }
  }

  GADKIT_INLINE void finish(Lane lane, int64_t row, bool has_neighbours, const State& state) const {
    lane.store(out + row * width, has_neighbours ? state.best * sign : Values{});
    if (tied) lane.store(tied + row * width, state.tied);
  }
};

}  // namespace

void extreme(const Call& call) { traverse<Extreme, 2>(call); }

}  // namespace gadkit::GADKIT_BACKEND

// The gradient of neighbour_max.cpp, which tied neighbours share. Two walks each find a maximum and weigh its ties.
// Without `payload`: out is each row's maximum, and `shares` its gradient `own` over the number of tied neighbours.
// With it, over the readers and with the opposite sign: x is those maxima and `payload` those shares. No reader's
// maximum falls short of the node's value `own`, so those that took it from the node are the ones with the least.
#include "../traversal.h"

namespace gadkit::GADKIT_BACKEND {
namespace {

template <class T, class Lane>
struct Ties {
  using Values = typename Lane::Values;
  struct State {
    Values best = Values::filled(-__builtin_huge_valf());
    Values tied{};
  };
  using Item = State;

  const T *x, *own;
  const float* payload;
  T* out;
  float* shares;
  int64_t width;
  float sign;

  explicit Ties(const Call& call)
      : x(call.pointer<T>("x")),
        own(call.pointer<T>("own")),
        payload(call.optional<float>("payload")),
        out(call.pointer<T>("out")),
        shares(payload ? nullptr : call.pointer<float>("shares")),
        width(call.integer("width")),
        sign(float(call.integer("sign"))) {}

  GADKIT_INLINE Item fetch(Lane lane, int64_t node, int64_t) const {
    return {read_row(lane, x, node, width) * sign, payload ? read_row(lane, payload, node, width) : Values::filled(1)};
  }
  GADKIT_INLINE void add(State& state, const Item& item) const { merge(state, item); }

  GADKIT_INLINE void merge(State& state, const State& other) const {
    GADKIT_UNROLL for (int i = 0; i < Values::kParts; ++i) {
      const auto mine = state.best.part[i], theirs = other.best.part[i];
      const decltype(mine) zero{};
      state.tied.part[i] = (theirs > mine ? zero : state.tied.part[i]) + (theirs >= mine ? other.tied.part[i] : zero);
      state.best.part[i] = nan_with(theirs, theirs > mine ? theirs : mine);
    }
  }

  GADKIT_INLINE void finish(Lane lane, int64_t row, bool, const State& state) const {
    const Values maximum = state.best * sign;
    Values result = lane.load(own + row * width);
    GADKIT_UNROLL for (int i = 0; i < Values::kParts; ++i) {
      const auto given = result.part[i], tied = state.tied.part[i];
      const decltype(given) zero{};
      result.part[i] = payload ? (maximum.part[i] == given ? tied : zero) : given / (tied > 1.f ? tied : zero + 1.f);
    }
    if (payload) return lane.store(out + row * width, result);
    lane.store(out + row * width, maximum);
    lane.store(shares + row * width, result);
  }
};

}  // namespace

void neighbour_max_gradient(const Call& call) { traverse<Ties, 2>(call); }

}  // namespace gadkit::GADKIT_BACKEND

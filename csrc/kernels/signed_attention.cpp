// For each row and head, a softmax over the entries and the signed sum that it weights, in one pass:
//   share[e] = exp(logit[e] - peak),   sums = sum over entries of share sign x[column],   total = sum of share
// The running sums are rescaled whenever a larger logit arrives. The same sums over only the entries below the
// LeakyReLU's bend are all that the gradient of the targets' scores needs.
#include "../signed_attention.h"

namespace gadkit::GADKIT_BACKEND {
namespace {

template <class T, class Lane>
struct Attention {
  using Values = typename Lane::Values;
  struct State {
    Values sum{}, bent_sum{};
    // The peak is finite from the start, so that a logit of minus infinity gets a share of zero.
    float total = 0, bent_total = 0, peak = -3.40282347e38f;
  };
  struct Item {
    Values values;
    Logit logit;
  };

  const T* x;
  const int32_t* rows;
  const float *source_scores, *target_scores;
  float *out, *bent_out, *statistics;
  int64_t width, heads;
  Logits logits;

  explicit Attention(const Call& call)
      : x(call.pointer<T>("x")),
        rows(call.pointer<int32_t>("rows")),
        source_scores(call.pointer<float>("source_scores")),
        target_scores(call.pointer<float>("target_scores")),
        out(call.pointer<float>("out")),
        bent_out(call.pointer<float>("bent_out")),
        statistics(call.pointer<float>("statistics")),
        width(call.integer("width")),
        heads(call.integer("heads")),
        logits(call) {}

  GADKIT_INLINE void foresee(int64_t node) const { prefetch_row(source_scores + node * heads, heads); }

  GADKIT_INLINE Item fetch(Lane lane, int64_t node, int64_t entry) const {
    const float source = source_scores[node * heads + lane.head];
    const float target = target_scores[rows[entry] * heads + lane.head];
    return {lane.load(x + node * width), logits.at(entry, source, target)};
  }

  GADKIT_INLINE static void raise_peak(State& state, float peak) {
    if (peak <= state.peak) return;
    const float factor = decay(state.peak - peak);
    state.sum *= factor, state.bent_sum *= factor, state.total *= factor, state.bent_total *= factor;
    state.peak = peak;
  }

  GADKIT_INLINE void add(State& state, const Item& item) const {
    raise_peak(state, item.logit.value);
    const float share = decay(item.logit.value - state.peak), bent_share = share * item.logit.below_zero;
    state.sum += item.values * (share * item.logit.sign);
    state.bent_sum += item.values * (bent_share * item.logit.sign);
    state.total += share, state.bent_total += bent_share;
  }

  GADKIT_INLINE void merge(State& state, State other) const {
    raise_peak(state, other.peak);
    raise_peak(other, state.peak);
    state.sum += other.sum, state.bent_sum += other.bent_sum;
    state.total += other.total, state.bent_total += other.bent_total;
  }

  GADKIT_INLINE void finish(Lane lane, int64_t row, bool has_neighbours, const State& state) const {
    const float total = has_neighbours ? state.total : 1;
    lane.store(out + row * width, state.sum / total);
    lane.store(bent_out + row * width, state.bent_sum / total);
    if (!lane.leads()) return;
    float* kept = statistics + 3 * (row * heads + lane.head);
    kept[0] = has_neighbours ? state.peak : 0, kept[1] = total, kept[2] = state.bent_total / total;
  }
};

}  // namespace

void signed_attention(const Call& call) {
  with_element_type(call, "x", [&](auto element) { traverse_heads<Attention, decltype(element)>(call); });
}

}  // namespace gadkit::GADKIT_BACKEND

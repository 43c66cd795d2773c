// Attention's gradient towards the sources, over the transposed relation: a row is a source and a column its reader.
// x is the output's gradient over the reader's softmax total, and `readers` holds each reader's target score, peak
// logit and <x, output>. With share = exp(logit - peak), and slope that of the LeakyReLU at the entry:
//   to_values = sum of share sign x,   pull = sum of share slope sign² x,   push = sum of share slope sign <x, output>
// The gradient of a source's score is then <its values, pull> - push, so no entry needs a dot product.
#include "../signed_attention.h"

namespace gadkit::GADKIT_BACKEND {
namespace {

template <class T, class Lane>
struct AttentionGradient {
  using Values = typename Lane::Values;
  struct State {
    Values to_values, pull;
    float push;
  };
  struct Item {
    Values gradient;
    Logit logit;
    float peak, alignment;
  };

  const T* x;
  const int32_t* rows;
  const float *source_scores, *readers;
  float *to_values, *pull, *push;
  int64_t width, heads;
  Logits logits;

  explicit AttentionGradient(const Call& call)
      : x(call.pointer<T>("x")),
        rows(call.pointer<int32_t>("rows")),
        source_scores(call.pointer<float>("source_scores")),
        readers(call.pointer<float>("readers")),
        to_values(call.pointer<float>("to_values")),
        pull(call.pointer<float>("pull")),
        push(call.pointer<float>("push")),
        width(call.integer("width")),
        heads(call.integer("heads")),
        logits(call) {}

  GADKIT_INLINE void foresee(int64_t node) const { prefetch_row(readers + 3 * node * heads, 3 * heads); }

  GADKIT_INLINE Item fetch(Lane lane, int64_t node, int64_t entry) const {
    const float* reader = readers + 3 * (node * heads + lane.head);
    const Logit logit = logits.at(entry, source_scores[rows[entry] * heads + lane.head], reader[0]);
    return {lane.load(x + node * width), logit, reader[1], reader[2]};
  }

  GADKIT_INLINE void add(State& state, const Item& item) const {
    const float signed_share = decay(item.logit.value - item.peak) * item.logit.sign;
    const float sloped = signed_share * (1 - item.logit.below_zero + item.logit.below_zero * logits.slope);
    state.to_values += item.gradient * signed_share;
    state.pull += item.gradient * (sloped * item.logit.sign);
    state.push += sloped * item.alignment;
  }

  GADKIT_INLINE void merge(State& state, const State& other) const {
    state.to_values += other.to_values, state.pull += other.pull, state.push += other.push;
  }

  GADKIT_INLINE void finish(Lane lane, int64_t row, bool, const State& state) const {
    lane.store(to_values + row * width, state.to_values);
    lane.store(pull + row * width, state.pull);
    if (lane.leads()) push[row * heads + lane.head] = state.push;
  }
};

}  // namespace

void signed_attention_gradient(const Call& call) { traverse_heads<AttentionGradient, float>(call); }

}  // namespace gadkit::GADKIT_BACKEND

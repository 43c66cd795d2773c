// What signed attention and its gradient share: lanes that stay inside one head, and the logit of an entry.
#pragma once
#include "decay.h"
#include "traversal.h"

namespace gadkit::GADKIT_BACKEND {

// The back end's lanes over one head's columns, repeated for each head.
template <class Inner>
struct HeadLanes {
  struct Lane {
    using Values = typename Inner::Lane::Values;
    static constexpr int kChains = 1, kInFlight = Inner::Lane::kInFlight;
    static constexpr int kInFlightOfMany = Inner::Lane::kInFlightOfMany;
    typename Inner::Lane columns;
    int64_t head, offset;

    template <class T>
    GADKIT_INLINE Values load(const T* row) const {
      return columns.load(row + offset);
    }
    GADKIT_INLINE void store(float* row, const Values& values) const { columns.store(row + offset, values); }
    template <class T>
    GADKIT_INLINE void prefetch(const T* row) const {
      columns.prefetch(row + offset);
    }
    GADKIT_INLINE bool leads() const { return columns.leads(); }
  };

  Inner inner;
  int64_t heads, head_width;

  GADKIT_INLINE int64_t count() const { return heads * inner.count(); }
  GADKIT_INLINE Lane at(int64_t index) const {
    const int64_t head = index / inner.count();
    return {inner.at(index % inner.count()), head, head * head_width};
  }
};

template <template <class, class> class Policy, class T>
void traverse_heads(const Call& call) {
  const int64_t heads = call.integer("heads"), head_width = call.integer("width") / heads;
  with_lanes<T, 2>(head_width, [&](auto inner) {
    using Heads = HeadLanes<decltype(inner)>;
    walk_rows<Policy<T, typename Heads::Lane>, 2>(call, Heads{inner, heads, head_width});
  });
}

struct Logit {
  float value, sign;
  float below_zero;  // 1 where the LeakyReLU has its small slope, else 0
};

struct Logits {
  const float *signs, *log_weights;
  float slope;

  explicit Logits(const Call& call)
      : signs(call.pointer<float>("signs")),
        log_weights(call.optional<float>("log_weights")),
        slope(float(call.real("slope"))) {}

  // Without branches: signs and scores are as good as random.
  GADKIT_INLINE Logit at(int64_t entry, float source_score, float target_score) const {
    const float sign = signs[entry], sum = sign * source_score + target_score;
    const float value = larger(sum, sum * slope);
    return {log_weights ? value + log_weights[entry] : value, sign, 0.5f + copysignf(0.5f, 0 - sum)};
  }
};

}  // namespace gadkit::GADKIT_BACKEND

// Per group, the mean of a row's neighbours and their number. One pass serves kGroups groups.
// Row r belongs to node first_node + r, which joins its own `self_group` unless that is -1.
#include "../traversal.h"

namespace gadkit::GADKIT_BACKEND {
namespace {

constexpr int kGroups = 4;  // GROUPS_PER_PASS in gadkit/ops/grouped_mean.py

template <class T, class Lane>
struct GroupedMean {
  using Values = typename Lane::Values;
  struct State {
    Values sums[kGroups];
    int32_t counts[kGroups];
  };
  struct Item {
    Values values;
    uint32_t group;  // counted from first_group; kGroups or more belongs to another pass
  };

  const T* x;
  const int32_t* groups;
  T* out;
  int32_t* counts;
  int64_t width, out_stride, counts_stride, first_node;
  int first_group, num_groups, self_group;

  explicit GroupedMean(const Call& call)
      : x(call.pointer<T>("x")),
        groups(call.pointer<int32_t>("groups")),
        out(call.pointer<T>("out")),
        counts(call.pointer<int32_t>("counts")),
        width(call.integer("width")),
        out_stride(call.stride("out")),
        counts_stride(call.stride("counts")),
        first_node(call.integer("first_node")),
        first_group(int(call.integer("first_group"))),
        num_groups(int(call.integer("num_groups"))),
        self_group(int(call.integer("self_group"))) {}

  GADKIT_INLINE Item fetch(Lane lane, int64_t node, int64_t) const {
    return {read_row(lane, x, node, width), uint32_t(read_only(groups + node) - first_group)};
  }

  GADKIT_INLINE void add(State& state, const Item& item) const {
#ifdef GADKIT_CPU
    if (item.group < kGroups) state.sums[item.group] += item.values, ++state.counts[item.group];
#else
    // A run-time index would move the sums out of registers, and nvcc turns a chain of branches into one.
    GADKIT_UNROLL for (int g = 0; g < kGroups; ++g) {
      const bool own = item.group == uint32_t(g);
      GADKIT_UNROLL for (int i = 0; i < Values::kParts; ++i) state.sums[g].part[i] += own ? item.values.part[i] : 0.f;
      state.counts[g] += own;
    }
#endif
  }

  GADKIT_INLINE void merge(State& state, const State& other) const {
    GADKIT_UNROLL for (int g = 0; g < kGroups; ++g) state.sums[g] += other.sums[g], state.counts[g] += other.counts[g];
  }

  GADKIT_INLINE void finish(Lane lane, int64_t row, bool, const State& state) const {
    GADKIT_UNROLL for (int g = 0; g < kGroups; ++g) {
      const int group = first_group + g;
      if (group >= num_groups) break;
      Values sum = state.sums[g];
      int32_t count = state.counts[g];
      if (group == self_group) sum += lane.load(x + (first_node + row) * width), ++count;
      lane.store(out + row * out_stride + group * width, sum * (1.f / float(larger(count, 1))));
      if (lane.leads()) counts[row * counts_stride + group] = count;
    }
  }
};

}  // namespace

void grouped_mean(const Call& call) { traverse<GroupedMean, kGroups>(call); }

}  // namespace gadkit::GADKIT_BACKEND

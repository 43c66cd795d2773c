// Lists the distinct nodes within each distance of a run of nodes, nearest first and without the node itself.
// Node first_node + r has room in balls[starts[r]:starts[r + 1]], and its list to distance h + 1 stops at ends[h, r].
// A team searches breadth first around one node, and every back end lists the nodes in the same order.
#include "backend.h"

namespace gadkit::GADKIT_BACKEND {
namespace {

struct Search {
  const int64_t *offsets, *starts;
  const int32_t* columns;
  int32_t* balls;
  int64_t* ends;
  int64_t num_nodes, first_node, count, hops, words;

  explicit Search(const Call& call)
      : offsets(call.pointer<int64_t>("offsets")),
        starts(call.pointer<int64_t>("starts")),
        columns(call.pointer<int32_t>("columns")),
        balls(call.pointer<int32_t>("balls")),
        ends(call.pointer<int64_t>("ends")),
        num_nodes(call.length("offsets") - 1),
        first_node(call.integer("first_node")),
        count(call.length("starts") - 1),
        hops(call.length("ends")),
        words(num_nodes / 32 + 16) {}

  // visit(node, end) appends the node's unseen neighbours at `end`, and returns the new end. So does this.
  template <class Visit>
  GADKIT_INLINE int64_t around(int64_t row, bool leads, Visit visit) const {
    const int64_t full = starts[row] + num_nodes - 1;
    int64_t next = starts[row], end = visit(first_node + row, next);
    for (int64_t hop = 0;; ++hop) {
      if (leads) ends[hop * count + row] = end;
      if (hop + 1 == hops) return end;
      for (const int64_t frontier = end; next < frontier && end < full; ++next) end = visit(balls[next], end);
    }
  }
};

#ifdef GADKIT_CPU

constexpr int64_t kBitmapBudget = int64_t(1) << 26;  // words, over all threads

// A thread takes every so-manieth node, and marks what it has seen in a bitmap of its own.
void search_all(const Call& call, const Search& search) {
  const int64_t words = search.words, affordable = larger<int64_t>(kBitmapBudget / words, 1);
  const int64_t stride = smaller(smaller<int64_t>(call.threads, search.count), affordable);
  auto* bitmaps = call.scratch<uint32_t>(stride * words);
  const auto body = [=](int64_t worker) {
    uint32_t* seen = bitmaps + worker * words;
    for (int64_t word = 0; word < words; ++word) seen[word] = 0;
    const auto visit = [=](int64_t node, int64_t end) {
      for (int64_t entry = search.offsets[node], last = search.offsets[node + 1]; entry < last; ++entry) {
        const uint32_t other = search.columns[entry], bit = 1u << other % 32;
        if (seen[other / 32] & bit) continue;
        seen[other / 32] |= bit;
        search.balls[end++] = int32_t(other);
      }
      return end;
    };
    for (int64_t row = worker; row < search.count; row += stride) {
      const int64_t node = search.first_node + row;
      seen[node / 32] |= 1u << node % 32;
      const int64_t end = search.around(row, true, visit);
      seen[node / 32] = 0;
      for (int64_t i = search.starts[row]; i < end; ++i) seen[uint32_t(search.balls[i]) / 32] = 0;
    }
  };
  for_each(call, stride, body, 1);
}

#else

// From this mean room per node, a run has too few nodes to fill a GPU with a warp each.
constexpr int64_t kBlockFrom = 4096;

// A bitmap if that fits in twice a ball's room, and else a hash table, so all of a run's nodes are searched at once.
struct Seen {
  uint32_t* slots;
  uint32_t size;
  bool is_bitmap;

  // A quick test that spares most repeats an atomic. It may miss a node, which `add` then finds.
  GADKIT_INLINE bool surely_has(uint32_t node) const { return is_bitmap && slots[node / 32] >> node % 32 & 1; }

  // Whether the node is new.
  GADKIT_INLINE bool add(uint32_t node) const {
    if (is_bitmap) return !(fetch_or(slots + node / 32, 1u << node % 32) >> node % 32 & 1);
    for (auto at = uint32_t(uint64_t(node * 2654435761u) * size >> 32);; at = at + 1 == size ? 0 : at + 1) {
      const uint32_t earlier = replace_zero(slots + at, node + 1);
      if (earlier == 0 || earlier == node + 1) return earlier == 0;
    }
  }
};

struct Balls {
  Search search;
  uint32_t* slots;

  template <int kSize>
  GADKIT_INLINE void operator()(Team<kSize> team, int64_t row) const {
    const int64_t start = search.starts[row], room = 2 * (search.starts[row + 1] - start + 1);
    const int64_t* offsets = search.offsets;
    const int32_t* columns = search.columns;
    int32_t* balls = search.balls;
    const Seen seen{slots + 2 * (start + row), uint32_t(smaller(room, search.words)), room >= search.words};
    team.each(0, seen.size, [=](int64_t slot) { seen.slots[slot] = 0; });
    const int64_t centre = search.first_node + row;
    team.each(0, 1, [=](int64_t) { seen.add(uint32_t(centre)); });
    search.around(row, team.leads(), [=](int64_t node, int64_t end) {
      const int64_t begin = offsets[node];
      const auto is_new = [=](int64_t entry) {
        if (seen.surely_has(columns[entry])) return false;
        // A sampler's row may repeat a node. Only the first of a turn may add it, or the order would be left to chance.
        bool repeated = false;
        const int32_t* own = columns + entry;
        for (int back = int(entry - begin) & (kSize - 1); back > 0; --back) repeated |= own[-back] == *own;
        return !repeated && seen.add(*own);
      };
      const auto write = [=](int64_t entry, int64_t place) { balls[place] = columns[entry]; };
      return team.pack(begin, offsets[node + 1], end, is_new, write);
    });
  }
};

void search_all(const Call& call, const Search& search) {
  const int64_t room = call.length("balls");
  const Balls body{search, call.scratch<uint32_t>(2 * (room + search.count))};
  if (room >= kBlockFrom * search.count) return for_each_team<256>(call, search.count, body);
  for_each_team(call, search.count, body);
}

#endif

}  // namespace

void balls(const Call& call) { search_all(call, Search(call)); }

}  // namespace gadkit::GADKIT_BACKEND

// Lists the distinct nodes within each distance of a run of nodes, nearest first and without the node itself.
// Node first_node + r writes from balls[starts[r]] on, and its list up to distance h + 1 stops at ends[h, r].
// A worker takes every so-manieth node, and marks what it has seen in a bitmap of its own.
#include "backend.h"

namespace gadkit::GADKIT_BACKEND {
namespace {

constexpr int64_t kBitmapBudget = int64_t(1) << 26;  // words, over all workers

struct Expand {
  const int64_t *offsets, *starts;
  const int32_t* columns;
  int32_t* balls;
  int64_t* ends;
  uint32_t* bitmaps;
  int64_t num_nodes, first_node, count, hops, words, stride;

  GADKIT_INLINE void operator()(int64_t worker) const {
    uint32_t* seen = bitmaps + worker * words;
    for (int64_t word = 0; word < words; ++word) seen[word] = 0;
    for (int64_t row = worker; row < count; row += stride) {
      const int64_t node = first_node + row, start = starts[row], full = start + num_nodes - 1;
      seen[node / 32] |= 1u << node % 32;
      int64_t next = start, end = visit(node, seen, start);
      ends[row] = end;
      for (int64_t hop = 1; hop < hops; ++hop) {
        for (const int64_t frontier = end; next < frontier && end < full; ++next) end = visit(balls[next], seen, end);
        ends[hop * count + row] = end;
      }
      seen[node / 32] = 0;
      for (int64_t i = start; i < end; ++i) seen[uint32_t(balls[i]) / 32] = 0;
    }
  }

  GADKIT_INLINE int64_t visit(int64_t node, uint32_t* seen, int64_t end) const {
    for (int64_t entry = offsets[node], last = offsets[node + 1]; entry < last; ++entry) {
      const uint32_t other = columns[entry], bit = 1u << other % 32;
      if (seen[other / 32] & bit) continue;
      seen[other / 32] |= bit;
      balls[end++] = int32_t(other);
    }
    return end;
  }
};

}  // namespace

void expand(const Call& call) {
  const int64_t num_nodes = call.length("offsets") - 1, count = call.length("starts"), words = num_nodes / 32 + 16;
  const int64_t stride = smaller(smaller(workers(call), count), larger<int64_t>(kBitmapBudget / words, 1));
  const Expand body{call.pointer<int64_t>("offsets"),
                    call.pointer<int64_t>("starts"),
                    call.pointer<int32_t>("columns"),
                    call.pointer<int32_t>("balls"),
                    call.pointer<int64_t>("ends"),
                    reinterpret_cast<uint32_t*>(call.scratch<int32_t>(stride * words)),
                    num_nodes,
                    call.integer("first_node"),
                    count,
                    call.length("ends"),
                    words,
                    stride};
  for_each(call, stride, body, 1);
}

}  // namespace gadkit::GADKIT_BACKEND

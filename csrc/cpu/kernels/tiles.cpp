// Lays out a relation for tiles.h: per band and block, one segment for each row, the longest first so that the loops
// over them are predictable; and in `nodes`, each entry's node within its block, in the order of the segments.
// Weights are put in that order too.
// Sets `unsorted` instead if some row's columns do not rise.
#include "../tiles.h"

namespace gadkit::GADKIT_BACKEND {
namespace {

constexpr int kLengths = 256;  // longer segments are not told apart

struct Layout {
  const int64_t *offsets, *bands;
  const int32_t* columns;
  const float* weights;
  Segment *segments, *copies;
  int64_t* cursors;
  uint16_t* nodes;
  float* tiled_weights;
  uint8_t* unsorted;
  int64_t block, blocks, tallest;

  void operator()(int64_t band) const {
    const int64_t first_row = bands[band], rows = bands[band + 1] - first_row;
    Segment* own = segments + first_row * blocks;
    int64_t* unplaced = cursors + worker() * tallest;
    for (int64_t row = 0; row < rows; ++row) {
      int64_t entry = unplaced[row] = offsets[first_row + row];
      const int64_t end = offsets[first_row + row + 1];
      int falls = 0;
      for (int64_t at = entry + 1; at < end; ++at) falls |= columns[at] <= columns[at - 1];
      if (falls) return void(unsorted[band] = 1);
      for (int64_t index = 0; index < blocks; ++index) {
        const int64_t begin = entry, bound = (index + 1) * block;
        while (entry < end && columns[entry] < bound) ++entry;
        own[index * rows + row] = {uint16_t(row), uint16_t(entry - begin)};
      }
    }
    for (int64_t index = 0, next = offsets[first_row]; index < blocks; ++index, own += rows) {
      sort_longest_first(own, rows, copies + worker() * tallest);
      for (int64_t i = 0; i < rows; ++i) {
        __builtin_prefetch(columns + unplaced[own[smaller(i + 2 * kSegmentsAhead, rows - 1)].row]);
        const int64_t from = unplaced[own[i].row], length = own[i].length;
        for (int64_t k = 0; k < length; ++k) nodes[next + k] = uint16_t(columns[from + k] - index * block);
        if (weights) __builtin_memcpy(tiled_weights + next, weights + from, length * sizeof(float));
        unplaced[own[i].row] += length, next += length;
      }
    }
  }

  static void sort_longest_first(Segment* list, int64_t count, Segment* copy) {
    const auto rank = [](Segment segment) { return kLengths - 1 - smaller<int>(segment.length, kLengths - 1); };
    int32_t places[kLengths + 1] = {};
    for (int64_t i = 0; i < count; ++i) ++places[rank(copy[i] = list[i]) + 1];
    for (int i = 1; i < kLengths; ++i) places[i] += places[i - 1];
    for (int64_t i = 0; i < count; ++i) list[places[rank(copy[i])]++] = copy[i];
  }
};

}  // namespace

void tiles(const Call& call) {
  const int64_t tallest = call.integer("tallest_band");
  const Layout body{call.pointer<int64_t>("offsets"),
                    call.pointer<int64_t>("bands"),
                    call.pointer<int32_t>("columns"),
                    call.optional<float>("weights"),
                    reinterpret_cast<Segment*>(call.pointer<int32_t>("segments")),
                    call.scratch<Segment>(call.threads * tallest),
                    call.scratch<int64_t>(call.threads * tallest),
                    call.pointer<uint16_t>("nodes"),
                    call.optional<float>("tiled_weights"),
                    call.pointer<uint8_t>("unsorted"),
                    call.integer("block"),
                    call.integer("blocks"),
                    tallest};
  for_each(call, call.length("bands") - 1, body, 1);
}

}  // namespace gadkit::GADKIT_BACKEND

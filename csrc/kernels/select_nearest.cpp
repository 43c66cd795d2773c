// For each listed node, the entries of its nearest neighbours under the L1 distance, in the order of its row.
// Row r measures into keys[starts[r]:starts[r + 1]] and fills entries[kept[r]:kept[r + 1]].
//
// Nothing is sorted or moved. Distances order as their bits do, so the cut between kept and dropped is found bit by
// bit, by counting, which vectorises. A thread owns a short row, or one piece of a long row; the pieces add up their
// counts after every bit.
#include <math.h>
#include <string.h>

#include "backend.h"

namespace gadkit::GADKIT_BACKEND {
namespace {

constexpr int32_t kHighestBit = 1 << 30;
// Up to this many keys, comparing every pair is quicker than searching the bits.
constexpr int kFewKeys = 12;

// The largest cut found so far with no more keys below it than are wanted.
struct Search {
  int32_t cut;
  int64_t missing;  // wanted, but not below the cut; in the end, taken from the keys equal to it

  GADKIT_INLINE void narrow(int32_t bit, int64_t below, int64_t wanted) {
    if (below <= wanted) cut |= bit, missing = wanted - below;
  }
};

struct Share {
  int64_t below, tied, first;  // a piece's keys below and at the cut, and its place in `entries`
};

enum class Phase { kStart, kCount, kNarrow, kCountTies, kShareOut, kWrite };

template <class T>
struct Selection {
  const T* values;
  const int32_t* columns;
  const int64_t *offsets, *nodes, *starts, *kept, *long_rows, *first_pieces, *pieces, *owners;
  int64_t width, limit, piece_count;
  int64_t* entries;
  int32_t* keys;
  Search* searches;  // per long row
  Share* shares;     // per piece

  GADKIT_INLINE int64_t wanted(int64_t row) const { return kept[row + 1] - kept[row]; }
  GADKIT_INLINE int64_t key_to_entry(int64_t row) const { return offsets[nodes[row]] - starts[row]; }

  GADKIT_INLINE void measure(int64_t row, int64_t begin, int64_t end) const {
    const T* centre = values + nodes[row] * width;
    const int64_t shift = key_to_entry(row);
    for (int64_t i = begin; i < end; ++i) {
      const T* other = values + columns[i + shift] * width;
      float distance = fabsf(to_float(centre[0]) - to_float(other[0]));
      for (int64_t k = 1; k < width; ++k) distance += fabsf(to_float(centre[k]) - to_float(other[k]));
      int32_t bits;
      memcpy(&bits, &distance, sizeof bits);
      keys[i] = bits & INT32_MAX;  // NaN, of either sign, is farthest
    }
  }

  GADKIT_INLINE int32_t count_up_to(int32_t highest, int64_t begin, int64_t end) const {
    int32_t count = 0;
    for (int64_t i = begin; i < end; ++i) count += keys[i] <= highest;
    return count;
  }

  // Every entry is stored and the dropped ones are overwritten, since a branch would be mispredicted half the time.
  GADKIT_INLINE void write(int64_t row, int64_t key, int32_t cut, Share share) const {
    const int64_t shift = key_to_entry(row), last = share.first + share.below + share.tied;
    for (int64_t at = share.first; at < last; ++key) {
      const bool tie = (keys[key] == cut) & (share.tied > 0);
      entries[at] = key + shift;
      at += (keys[key] < cut) | tie, share.tied -= tie;
    }
  }

  GADKIT_INLINE void select_by_ranks(int64_t row, int64_t begin, int64_t end) const {
    const int64_t shift = key_to_entry(row), count = wanted(row), last = kept[row + 1];
    for (int64_t at = kept[row], key = begin; at < last; ++key) {
      int64_t rank = 0;
      for (int64_t other = begin; other < end; ++other) rank += keys[other] - (other < key) < keys[key];
      entries[at] = key + shift;
      at += rank < count;
    }
  }

  GADKIT_INLINE void select_short_row(int64_t row) const {
    const int64_t begin = starts[row], end = starts[row + 1], count = wanted(row);
    if (end - begin > limit) return;
    if (end - begin == count) {
      for (int64_t i = 0; i < count; ++i) entries[kept[row] + i] = offsets[nodes[row]] + i;
      return;
    }
    measure(row, begin, end);
    if (end - begin <= kFewKeys) return select_by_ranks(row, begin, end);
    Search search{0, count};
    for (int32_t bit = kHighestBit; bit && search.missing; bit >>= 1)
      search.narrow(bit, count_up_to((search.cut | bit) - 1, begin, end), count);
    write(row, begin, search.cut, {count - search.missing, search.missing, kept[row]});
  }

  template <Phase kPhase>
  GADKIT_INLINE void on_piece(int64_t piece, int32_t bit) const {
    if (owners[piece] < 0) return;
    const int64_t owner = owners[piece], row = long_rows[owner], begin = pieces[2 * piece], end = pieces[2 * piece + 1];
    Search& search = searches[owner];
    Share& share = shares[piece];
    if constexpr (kPhase == Phase::kStart) {
      measure(row, begin, end);
      if (piece == first_pieces[owner]) search = {0, wanted(row)};
    } else if constexpr (kPhase == Phase::kCount) {
      if (search.missing) share.below = count_up_to((search.cut | bit) - 1, begin, end);
    } else if constexpr (kPhase == Phase::kCountTies) {
      share.below = count_up_to(search.cut - 1, begin, end);
      share.tied = count_up_to(search.cut, begin, end) - share.below;
    } else {
      write(row, begin, search.cut, share);
    }
  }

  GADKIT_INLINE void narrow(int64_t owner, int32_t bit) const {
    if (long_rows[owner] < 0 || !searches[owner].missing) return;
    int64_t below = 0;
    for (int64_t piece = first_pieces[owner]; piece < first_pieces[owner + 1]; ++piece) below += shares[piece].below;
    searches[owner].narrow(bit, below, wanted(long_rows[owner]));
  }

  // Ties go to the earliest pieces.
  GADKIT_INLINE void share_out(int64_t owner) const {
    if (long_rows[owner] < 0) return;
    int64_t first = kept[long_rows[owner]], missing = searches[owner].missing;
    for (int64_t piece = first_pieces[owner]; piece < first_pieces[owner + 1]; ++piece) {
      Share& share = shares[piece];
      share.tied = smaller(share.tied, missing), share.first = first;
      missing -= share.tied, first += share.below + share.tied;
    }
  }
};

template <Phase kPhase, class T>
struct Threads {
  Selection<T> selection;
  int32_t bit;

  GADKIT_INLINE void operator()(int64_t index) const {
    if constexpr (kPhase == Phase::kNarrow)
      selection.narrow(index, bit);
    else if constexpr (kPhase == Phase::kShareOut)
      selection.share_out(index);
    else if (kPhase == Phase::kStart && index >= selection.piece_count)
      selection.select_short_row(index - selection.piece_count);
    else
      selection.template on_piece<kPhase>(index, bit);
  }
};

template <class T>
void select_rows(const Call& call) {
  const int64_t pieces = call.length("pieces"), long_rows = call.length("long_rows");
  const Selection<T> selection{call.pointer<T>("values"),
                               call.pointer<int32_t>("columns"),
                               call.pointer<int64_t>("offsets"),
                               call.pointer<int64_t>("nodes"),
                               call.pointer<int64_t>("starts"),
                               call.pointer<int64_t>("kept"),
                               call.pointer<int64_t>("long_rows"),
                               call.pointer<int64_t>("first_pieces"),
                               call.pointer<int64_t>("pieces"),
                               call.pointer<int64_t>("piece_owners"),
                               call.integer("width"),
                               call.integer("limit"),
                               pieces,
                               call.pointer<int64_t>("entries"),
                               call.scratch<int32_t>(call.integer("candidates")),
                               call.scratch<Search>(long_rows),
                               call.scratch<Share>(pieces)};
  for_each(call, pieces + call.length("nodes"), Threads<Phase::kStart, T>{selection, 0});
  if (!pieces) return;
  for (int32_t bit = kHighestBit; bit; bit >>= 1) {
    for_each(call, pieces, Threads<Phase::kCount, T>{selection, bit});
    for_each(call, long_rows, Threads<Phase::kNarrow, T>{selection, bit});
  }
  for_each(call, pieces, Threads<Phase::kCountTies, T>{selection, 0});
  for_each(call, long_rows, Threads<Phase::kShareOut, T>{selection, 0});
  for_each(call, pieces, Threads<Phase::kWrite, T>{selection, 0});
}

}  // namespace

void select_nearest(const Call& call) {
  with_element_type(call, "values", [&](auto element) { select_rows<decltype(element)>(call); });
}

}  // namespace gadkit::GADKIT_BACKEND

// For each listed node, the entries of its nearest neighbours under the L1 distance, in the order of its row.
// Row r measures into keys[starts[r]:starts[r + 1]] and fills entries[kept[r]:kept[r + 1]].
//
// Nothing is sorted or moved. Distances order as their bits do, so the cut between kept and dropped is found bit by
// bit, by counting, which vectorises.
#include <math.h>
#include <string.h>

#include "backend.h"

namespace gadkit::GADKIT_BACKEND {
namespace {

constexpr int32_t kHighestBit = 1 << 30;

// The largest cut found so far with no more keys below it than are wanted.
struct Search {
  int32_t cut;
  int64_t missing;  // wanted, but not below the cut; in the end, taken from the keys equal to it

  GADKIT_INLINE int32_t highest_below(int32_t bit) const { return (cut | bit) - 1; }
  GADKIT_INLINE void narrow(int32_t bit, int64_t below, int64_t wanted) {
    if (below <= wanted) cut |= bit, missing = wanted - below;
  }
};

template <class T>
struct Candidates {
  const T* values;
  const int32_t* columns;
  const int64_t *offsets, *nodes, *starts, *kept, *long_rows, *first_pieces, *pieces, *piece_owners;
  int64_t width, limit, count, long_count, piece_count;
  int64_t* entries;
  int32_t* keys;

  explicit Candidates(const Call& call)
      : values(call.pointer<T>("values")),
        columns(call.pointer<int32_t>("columns")),
        offsets(call.pointer<int64_t>("offsets")),
        nodes(call.pointer<int64_t>("nodes")),
        starts(call.pointer<int64_t>("starts")),
        kept(call.pointer<int64_t>("kept")),
        long_rows(call.pointer<int64_t>("long_rows")),
        first_pieces(call.pointer<int64_t>("first_pieces")),
        pieces(call.pointer<int64_t>("pieces")),
        piece_owners(call.pointer<int64_t>("piece_owners")),
        width(call.integer("width")),
        limit(call.integer("limit")),
        count(call.length("nodes")),
        long_count(call.length("long_rows")),
        piece_count(call.length("pieces")),
        entries(call.pointer<int64_t>("entries")),
        keys(call.scratch<int32_t>(call.integer("candidates"))) {}

  GADKIT_INLINE int64_t wanted(int64_t row) const { return kept[row + 1] - kept[row]; }
  GADKIT_INLINE int64_t key_to_entry(int64_t row) const { return offsets[nodes[row]] - starts[row]; }

  template <class Team>
  GADKIT_INLINE void measure(Team team, int64_t row, int64_t begin, int64_t end) const {
    const T* centre = values + nodes[row] * width;
    const int64_t shift = key_to_entry(row);
    team.each(begin, end, [=](int64_t i) {
      const T* other = values + columns[i + shift] * width;
      float distance = fabsf(to_float(centre[0]) - to_float(other[0]));
      for (int64_t k = 1; k < width; ++k) distance += fabsf(to_float(centre[k]) - to_float(other[k]));
      int32_t bits;
      memcpy(&bits, &distance, sizeof bits);
      keys[i] = bits & INT32_MAX;  // NaN, of either sign, is farthest
    });
  }

  template <class Team>
  GADKIT_INLINE int32_t count_up_to(Team team, int32_t highest, int64_t begin, int64_t end) const {
    return team.sum(begin, end, [=](int64_t i) { return int32_t(keys[i] <= highest); });
  }

  template <class Team>
  GADKIT_INLINE Search find_cut(Team team, int64_t begin, int64_t end, int64_t wanted) const {
    Search search{0, wanted};
    for (int32_t bit = kHighestBit; bit && search.missing; bit >>= 1)
      search.narrow(bit, count_up_to(team, search.highest_below(bit), begin, end), wanted);
    return search;
  }

  // For a few keys, comparing every pair is quicker than searching the bits.
  GADKIT_INLINE int64_t rank(int64_t key, int64_t begin, int64_t end) const {
    int64_t result = 0;
    for (int64_t other = begin; other < end; ++other) result += keys[other] - (other < key) < keys[key];
    return result;
  }
};

// A task measures a piece of a long row or, after all the pieces, selects in a whole short row.
template <class Selection>
struct ShortRows {
  Selection rows;

  template <class Team>
  GADKIT_INLINE void operator()(Team team, int64_t task) const {
    if (task < rows.piece_count) {
      const int64_t owner = rows.piece_owners[task];
      if (owner >= 0) rows.measure(team, rows.long_rows[owner], rows.pieces[2 * task], rows.pieces[2 * task + 1]);
      return;
    }
    const int64_t row = task - rows.piece_count, begin = rows.starts[row], end = rows.starts[row + 1];
    if (end - begin > rows.limit) return;
    if (end - begin == rows.wanted(row)) {
      int64_t *out = rows.entries + rows.kept[row], first = rows.offsets[rows.nodes[row]];
      return team.each(0, end - begin, [=](int64_t i) { out[i] = first + i; });
    }
    rows.measure(team, row, begin, end);
    rows.select(team, row, begin, end);
  }
};

#ifdef GADKIT_CPU

// A thread owns a short row, or one piece of a long row; the pieces add up their counts after every bit.
template <class T>
struct Selection : Candidates<T> {
  using Candidates<T>::Candidates;
  static constexpr int kFewKeys = 12;

  struct Share {
    int64_t below, tied, first;  // the keys below and at the cut, and their place in `entries`
  };

  // Every entry is stored and the dropped ones are overwritten, since a branch would be mispredicted half the time.
  GADKIT_INLINE void write(int64_t row, int64_t key, int32_t cut, Share share) const {
    const int64_t shift = this->key_to_entry(row), last = share.first + share.below + share.tied;
    for (int64_t at = share.first; at < last; ++key) {
      const bool tie = (this->keys[key] == cut) & (share.tied > 0);
      this->entries[at] = key + shift;
      at += (this->keys[key] < cut) | tie, share.tied -= tie;
    }
  }

  GADKIT_INLINE void select(Team team, int64_t row, int64_t begin, int64_t end) const {
    const int64_t shift = this->key_to_entry(row), wanted = this->wanted(row), first = this->kept[row];
    if (end - begin > kFewKeys) {
      const Search search = this->find_cut(team, begin, end, wanted);
      return write(row, begin, search.cut, {wanted - search.missing, search.missing, first});
    }
    for (int64_t at = first, key = begin; at < first + wanted; ++key)
      this->entries[at] = key + shift, at += this->rank(key, begin, end) < wanted;
  }
};

template <class T>
void select_long_rows(const Call& call, const Selection<T>& rows) {
  if (!rows.piece_count) return;
  auto* searches = call.scratch<Search>(rows.long_count);
  auto* shares = call.scratch<typename Selection<T>::Share>(rows.piece_count);
  const auto below = [=](int64_t piece, int32_t highest) {
    return rows.count_up_to(Team{}, highest, rows.pieces[2 * piece], rows.pieces[2 * piece + 1]);
  };
  for (int64_t owner = 0; owner < rows.long_count; ++owner) searches[owner] = {0, rows.wanted(rows.long_rows[owner])};
  for (int32_t bit = kHighestBit; bit; bit >>= 1) {
    for_each(call, rows.piece_count, [=](int64_t piece) {
      const Search& search = searches[rows.piece_owners[piece]];
      if (search.missing) shares[piece].below = below(piece, search.highest_below(bit));
    });
    for_each(call, rows.long_count, [=](int64_t owner) {
      if (!searches[owner].missing) return;
      int64_t total = 0;
      for (int64_t piece = rows.first_pieces[owner]; piece < rows.first_pieces[owner + 1]; ++piece)
        total += shares[piece].below;
      searches[owner].narrow(bit, total, rows.wanted(rows.long_rows[owner]));
    });
  }
  for_each(call, rows.piece_count, [=](int64_t piece) {
    const int32_t cut = searches[rows.piece_owners[piece]].cut;
    shares[piece].below = below(piece, cut - 1), shares[piece].tied = below(piece, cut) - shares[piece].below;
  });
  // Ties go to the earliest pieces.
  for_each(call, rows.long_count, [=](int64_t owner) {
    int64_t first = rows.kept[rows.long_rows[owner]], missing = searches[owner].missing;
    for (int64_t piece = rows.first_pieces[owner]; piece < rows.first_pieces[owner + 1]; ++piece) {
      auto& share = shares[piece];
      share.tied = smaller(share.tied, missing), share.first = first;
      missing -= share.tied, first += share.below + share.tied;
    }
  });
  for_each(call, rows.piece_count, [=](int64_t piece) {
    const int64_t owner = rows.piece_owners[piece];
    rows.write(rows.long_rows[owner], rows.pieces[2 * piece], searches[owner].cut, shares[piece]);
  });
}

#else

// A warp owns a short row, and a block a long one.
template <class T>
struct Selection : Candidates<T> {
  explicit Selection(const Call& call) : Candidates<T>(call) {}

  template <int kSize>
  GADKIT_INLINE void select(Team<kSize> team, int64_t row, int64_t begin, int64_t end) const {
    const int64_t shift = this->key_to_entry(row), wanted = this->wanted(row), first = this->kept[row];
    int32_t* keys = this->keys;
    const auto write = [=](int64_t key, int64_t place) { this->entries[place] = key + shift; };
    const auto is_near = [=](int64_t key) { return this->rank(key, begin, end) < wanted; };
    if (end - begin <= kWarp) return void(team.pack(begin, end, first, is_near, write));
    const Search search = this->find_cut(team, begin, end, wanted);
    // The earliest ties move below the cut.
    const auto lower = [=](int64_t key, int64_t place) { keys[key] -= place < search.missing; };
    if (search.missing) team.pack(begin, end, 0, [=](int64_t key) { return keys[key] == search.cut; }, lower);
    team.pack(begin, end, first, [=](int64_t key) { return keys[key] < search.cut; }, write);
  }

  template <int kSize>
  GADKIT_INLINE void operator()(Team<kSize> team, int64_t owner) const {
    const int64_t row = this->long_rows[owner];
    if (row >= 0) select(team, row, this->starts[row], this->starts[row + 1]);
  }
};

template <class T>
void select_long_rows(const Call& call, const Selection<T>& rows) {
  for_each_team<1024>(call, rows.long_count, rows);
}

#endif

}  // namespace

void select_nearest(const Call& call) {
  with_element_type(call, "values", [&](auto element) {
    const Selection<decltype(element)> rows(call);
    for_each_team(call, rows.piece_count + rows.count, ShortRows<Selection<decltype(element)>>{rows});
    select_long_rows(call, rows);
  });
}

}  // namespace gadkit::GADKIT_BACKEND

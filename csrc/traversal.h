// The one walk over a relation, for every back end. A policy says what is reduced and what is done with the result:
//
//   template <class T, class Lane> struct Policy {
//     struct State; struct Item;              // State{} is the empty reduction
//     const T* x; int64_t width;              // the rows that are gathered
//     explicit Policy(const Call&);
//     Item fetch(Lane, int64_t node, int64_t entry) const;
//     void add(State&, const Item&) const;
//     void merge(State&, const State&) const;
//     void finish(Lane, int64_t row, bool has_neighbours, const State&) const;
//     void expect(Lane, int64_t row) const;   // optional: prefetches what `finish` will touch
//     void foresee(int64_t node) const;       // optional: prefetches what `fetch` reads besides x
//   };
//
// Long rows are cut into pieces, which meet in a fixed order. Nothing is atomic, so every run gives the same bits.
#pragma once
#include "reduce.h"
#ifdef GADKIT_CPU
#include "cpu/tiles.h"
#endif

namespace gadkit::GADKIT_BACKEND {

constexpr int kKeyPiece = 16;  // KEY_PIECE in gadkit/graph/cliques.py
// A clique's pieces meet in a tree whose nodes have up to 2^kFanBits children.
constexpr int kFanBits = 6;

// Row r is columns[begins[r]:ends[r]]: a node's neighbours or, for shared keys, a clique's members.
// With `owners`, only some nodes have a row, and row r is that of node owners[r].
struct Rows {
  const int64_t *begins, *ends;
  const int32_t *columns, *order, *owners;
  const int64_t *long_rows, *first_pieces, *pieces, *piece_owners;  // gadkit/graph/plan.py
  int64_t count, entries, long_count, piece_count, limit;
  bool shared_key;

  explicit Rows(const Call& call)
      : begins(call.pointer<int64_t>("begins")),
        ends(call.pointer<int64_t>("ends")),
        columns(call.pointer<int32_t>("columns")),
        order(call.optional<int32_t>("order")),
        owners(call.optional<int32_t>("owners")),
        long_rows(call.pointer<int64_t>("long_rows")),
        first_pieces(call.pointer<int64_t>("first_pieces")),
        pieces(call.pointer<int64_t>("pieces")),
        piece_owners(call.pointer<int64_t>("piece_owners")),
        count(call.length("begins")),
        entries(call.length("columns")),
        long_count(call.length("long_rows")),
        piece_count(call.length("pieces")),
        limit(call.integer("limit")),
        shared_key(call.integer("shared_key")) {}

  GADKIT_INLINE int64_t owner(int64_t row) const { return owners ? owners[row] : row; }
};

// A task is a piece of a long row or, after all the pieces, a whole row.
struct Task {
  int64_t begin, end, row;  // row is -1 for a piece

  GADKIT_INLINE Task(const Rows& rows, int64_t index) {
    if (index < rows.piece_count) {
      begin = rows.pieces[2 * index], end = rows.pieces[2 * index + 1], row = -1;
    } else {
      row = rows.order ? rows.order[index - rows.piece_count] : index - rows.piece_count;
      begin = rows.begins[row], end = rows.ends[row];
    }
  }
};

template <class Policy, class Lane>
GADKIT_INLINE auto expect(const Policy& policy, Lane lane, int64_t row) -> decltype(policy.expect(lane, row)) {
  policy.expect(lane, row);
}
template <class... Others>
GADKIT_INLINE void expect(const Others&...) {}

template <class Policy>
GADKIT_INLINE auto foresee(const Policy& policy, int32_t node) -> decltype(policy.foresee(node)) {
  policy.foresee(node);
}
template <class... Others>
GADKIT_INLINE void foresee(const Others&...) {}

template <class Policy, int kState, class Lanes>
struct Walk {
  using State = typename Policy::State;
  using Lane = typename Lanes::Lane;

  Rows rows;
  Policy policy;
  Lanes lanes;
  State* partial;  // per lane of each piece and, for shared keys, of each run of pieces
  State* others;   // shared keys: likewise, the reduction of its siblings in the tree
  int64_t ahead, prefetch_end;

  GADKIT_INLINE int64_t slot(int64_t piece, int64_t lane) const { return piece * lanes.count() + lane; }

  GADKIT_INLINE typename Policy::Item fetch(Lane lane, int64_t entry) const {
    if (entry < prefetch_end) {
      lane.prefetch(policy.x + rows.columns[entry + ahead] * policy.width);
      foresee(policy, rows.columns[entry + ahead]);
    }
    return policy.fetch(lane, read_only(rows.columns + entry), entry);
  }

  // Finishes a short row, or leaves a piece's reduction in `partial`.
  GADKIT_INLINE void gather(int64_t index, int64_t lane) const {
    const Task task(rows, index);
    if (task.end - task.begin > rows.limit) return;
    // The processor cannot foresee scattered owners.
    if (rows.owners && task.row >= 0)
      expect(policy, lanes.at(lane), rows.owner(smaller(task.row + kPrefetchAhead, rows.count - 1)));
    State state = reduce<kState>(*this, lanes.at(lane), task.begin, task.end);
    if (task.row < 0)
      partial[slot(index, lane)] = state;
    else
      policy.finish(lanes.at(lane), rows.owner(task.row), task.end > task.begin, state);
  }

  GADKIT_INLINE void finish_long_row(int64_t index, int64_t lane) const {
    if (rows.long_rows[index] < 0) return;
    count_steps(rows.first_pieces[index + 1] - rows.first_pieces[index]);
    State state{};
    for (int64_t piece = rows.first_pieces[index]; piece < rows.first_pieces[index + 1]; ++piece)
      policy.merge(state, partial[slot(piece, lane)]);
    policy.finish(lanes.at(lane), rows.owner(rows.long_rows[index]), true, state);
  }

  // The run of 2^bits pieces that holds `piece`, in the clique that starts at `first` and is longer than one such run.
  // Runs follow the pieces, numbered as in a heap. Two can start in one stretch of 2^bits pieces, if one is a first.
  GADKIT_INLINE int64_t run(int64_t first, int64_t piece, int bits) const {
    const int64_t start = first + ((piece - first) >> bits << bits);
    return bits ? rows.piece_count + 2 * ((rows.piece_count + start) >> bits) + (start == first) : piece;
  }

  // For shared keys, "all but me" is what comes before merged with what comes after. Subtracting from a total instead
  // would lose small values beside a huge one, and would not serve a maximum.
  // The first piece of a node of the tree does that for its children, which are runs of 2^bits pieces.
  GADKIT_INLINE void exchange_runs(int64_t piece, int64_t lane, int bits) const {
    const int64_t owner = rows.piece_owners[piece], step = int64_t(1) << bits, span = step << kFanBits;
    if (owner < 0) return;
    const int64_t first = rows.first_pieces[owner], last = rows.first_pieces[owner + 1];
    if (last - first <= step || (piece - first) & (span - 1)) return;
    const int64_t children = (smaller(span, last - piece) + step - 1) >> bits;
    count_steps(2 * children);
    State after{}, before{};
    for (int64_t child = children - 1; child >= 0; --child) {
      const int64_t at = slot(run(first, piece + child * step, bits), lane);
      others[at] = after;
      policy.merge(after, partial[at]);
    }
    for (int64_t child = 0; child < children; ++child) {
      const int64_t at = slot(run(first, piece + child * step, bits), lane);
      policy.merge(others[at], before);
      policy.merge(before, partial[at]);
    }
    if (last - first > span) partial[slot(run(first, piece, bits + kFanBits), lane)] = before;
  }

  GADKIT_INLINE void finish_members(int64_t index, int64_t lane, bool just_gathered = false) const {
    const Task task(rows, index);
    if (task.end - task.begin > kKeyPiece) return;
    State before{};
    if (task.row < 0) {
      const int64_t *range = rows.first_pieces + rows.piece_owners[index], pieces = range[1] - range[0];
      before = others[slot(index, lane)];
      for (int bits = kFanBits; (pieces - 1) >> bits; bits += kFanBits)
        policy.merge(before, others[slot(run(range[0], index, bits), lane)]);
    }
    // A GPU's registers hold fewer states than a piece has members, so it reads the later members again.
    for (int64_t first = task.begin; first < task.end; first += Stack<State>::kRoom) {
      const int64_t last = smaller(first + Stack<State>::kRoom, task.end);
      Stack<State> after;
      State running{};
      if constexpr (Stack<State>::kRoom < kKeyPiece) running = reduce<2>(*this, lanes.at(lane), last, task.end);
      count_steps(2 * (last - first));
      for (int64_t entry = last - 1; entry >= first; --entry) {
        after.push(entry - first, running);
        const int64_t node = rows.columns[entry];
        expect(policy, lanes.at(lane), int64_t(rows.columns[smaller(entry + kKeyPiece, rows.entries - 1)]));
        policy.add(running, just_gathered ? policy.fetch(lanes.at(lane), node, entry) : fetch(lanes.at(lane), entry));
      }
      running = before;
      for (int64_t entry = first; entry < last; ++entry) {
        const int64_t node = rows.columns[entry];
        auto&& state = after.pop(entry - first);
        policy.merge(state, running);
        policy.finish(lanes.at(lane), node, task.row < 0 || task.end - task.begin > 1, state);
        policy.add(running, policy.fetch(lanes.at(lane), node, entry));
      }
      if constexpr (Stack<State>::kRoom >= kKeyPiece) return;
      before = running;
    }
  }

  // The three steps for one long clique, or after those the one for a short clique, while its rows are in cache.
  GADKIT_INLINE void whole_clique(int64_t index, int64_t lane) const {
    int64_t first = rows.piece_count + index - rows.long_count, last = first + 1;
    if (index < rows.long_count) {
      first = rows.first_pieces[index], last = rows.first_pieces[index + 1];
      for (int64_t piece = first; piece < last; ++piece) gather(piece, lane);
      for (int bits = 0; (last - first - 1) >> bits; bits += kFanBits)
        for (int64_t piece = first; piece < last; piece += int64_t(1) << (bits + kFanBits))
          exchange_runs(piece, lane, bits);
    }
    for (int64_t piece = first; piece < last; ++piece) finish_members(piece, lane, index < rows.long_count);
  }
};

enum class Phase { kGather, kFinishLongRow, kExchangeRuns, kFinishMembers, kWholeClique };

// Thread t does lane t % lanes of task t / lanes.
template <Phase kPhase, class Walker>
struct Threads {
  Walker walk;
  int bits;

  GADKIT_INLINE void operator()(int64_t thread) const {
    const int64_t index = thread / walk.lanes.count(), lane = thread % walk.lanes.count();
    if constexpr (kPhase == Phase::kGather) walk.gather(index, lane);
    if constexpr (kPhase == Phase::kFinishLongRow) walk.finish_long_row(index, lane);
    if constexpr (kPhase == Phase::kExchangeRuns) walk.exchange_runs(index, lane, bits);
    if constexpr (kPhase == Phase::kFinishMembers) walk.finish_members(index, lane);
    if constexpr (kPhase == Phase::kWholeClique) walk.whole_clique(index, lane);
  }
};

template <Phase kPhase, class Walker>
void run_phase(const Call& call, const Walker& walk, int64_t tasks, int bits = 0) {
  const int64_t grain = kPhase == Phase::kWholeClique ? 4 : kPhase == Phase::kExchangeRuns ? 4096 : 64;
  for_each(call, tasks * walk.lanes.count(), Threads<kPhase, Walker>{walk, bits}, grain);
}

template <class Walker>
void walk_cliques(const Call& call, const Walker& walk) {
  const Rows& rows = walk.rows;
  if (rows.limit != kKeyPiece) fail("cliques were cut into pieces of the wrong length");
  int64_t most_pieces = rows.piece_count;
#ifdef GADKIT_CPU
  most_pieces = 0;
  for (int64_t i = 0; i < rows.long_count; ++i)
    most_pieces = larger(most_pieces, rows.first_pieces[i + 1] - rows.first_pieces[i]);
  if (most_pieces * kKeyPiece * 8 * call.threads <= rows.entries)
    return run_phase<Phase::kWholeClique>(call, walk, rows.long_count + rows.count);
#endif
  run_phase<Phase::kGather>(call, walk, rows.piece_count);
  for (int bits = 0; most_pieces > int64_t(1) << bits; bits += kFanBits)
    run_phase<Phase::kExchangeRuns>(call, walk, rows.piece_count, bits);
  run_phase<Phase::kFinishMembers>(call, walk, rows.piece_count + rows.count);
}

// Policies that read values per entry serve no shared keys, and are not compiled for them.
template <class Policy, int kState, bool kSharedKeys = false, class Lanes>
void walk_rows(const Call& call, Lanes lanes) {
  using State = typename Policy::State;
  const Rows rows(call);
  const int64_t runs = rows.shared_key && rows.piece_count ? 2 * (2 * rows.piece_count >> kFanBits) + 2 : 0;
  const int64_t slots = (rows.piece_count + runs) * lanes.count();
  State* states = call.scratch<State>(rows.shared_key ? 2 * slots : slots);
  const Policy policy(call);
  // A plain sum runs far enough ahead by itself while its rows are in cache; there, prefetching only costs time.
  const bool prefetch = call.length("x") * policy.width > kCachedElements || kState > 1 || rows.shared_key;
  const int64_t ahead = entries_ahead(policy.width), prefetch_end = prefetch ? rows.entries - ahead : 0;
  const Walk<Policy, kState, Lanes> walk{rows, policy, lanes, states, states + slots, ahead, prefetch_end};

  if constexpr (kSharedKeys)
    if (rows.shared_key) return walk_cliques(call, walk);
  if (rows.shared_key) fail("this kernel takes no shared keys");
  run_phase<Phase::kGather>(call, walk, rows.piece_count + rows.count);
  run_phase<Phase::kFinishLongRow>(call, walk, rows.long_count);
}

// Runs a policy over the argument "x" of the given "width", in its element type. Its state has kState values
// per column.
template <template <class, class> class Policy, int kState>
void traverse(const Call& call) {
  with_element_type(call, "x", [&](auto element) {
    using T = decltype(element);
    with_lanes<T, kState>(call.integer("width"), [&](auto lanes) {
      walk_rows<Policy<T, typename decltype(lanes)::Lane>, kState, true>(call, lanes);
    });
  });
}

// The same, by the tiles of cpu/tiles.h if the call brings any.
template <template <class, class> class Policy, int kState>
void traverse_or_tile(const Call& call) {
#ifdef GADKIT_CPU
  if (call.length("segments"))
    return with_element_type(call, "x", [&](auto element) { walk_tiles<Policy, kState, decltype(element)>(call); });
#endif
  traverse<Policy, kState>(call);
}

}  // namespace gadkit::GADKIT_BACKEND

// Softmax attention within very many short sequences, or with `gradient` its three gradients.
// Each lane of a vector is one sequence, so vectors are full however few the tokens and however narrow the heads are.
#include "../../decay.h"

namespace gadkit::GADKIT_BACKEND {
namespace {

using Floats = Tile<kVectorFloats>::Floats;
using Words = Tile<kVectorFloats>::Words;

// A (tokens, sequences, width) tensor whose rows are contiguous.
struct Tokens {
  float* data;
  int64_t count, token, sequence;

  Tokens(const Call& call, const char* name, bool needed = true)
      : data(needed ? call.pointer<float>(name) : nullptr),
        count(needed ? call.length(name) : 0),
        token(data ? call.stride(name) : 0),
        sequence(data ? call.second_stride(name) : 0) {}
};

// Some sequences and one head of them. Lanes past the last sequence repeat it.
struct Batch {
  int64_t sequences[kVectorFloats], head, depth;

  // The next batch's rows: the tokens lie too far apart for the processor to foresee them.
  GADKIT_INLINE void expect(const Tokens& tokens, int64_t token) const {
    const float* next = tokens.data + token * tokens.token + (sequences[0] + kVectorFloats) * tokens.sequence;
    GADKIT_UNROLL for (int i = 0; i < kVectorFloats; ++i) __builtin_prefetch(next + i * tokens.sequence + head * depth, 0, 2);
  }

  // Appends (tokens, depth) vectors to `next`.
  const Floats* read(const Tokens& from, Floats*& next) const {
    const Floats* first = next;
    int64_t rows[kVectorFloats];
    GADKIT_UNROLL for (int i = 0; i < kVectorFloats; ++i) rows[i] = sequences[i] * from.sequence + head * depth;
    for (int64_t token = 0; token < from.count; ++token) {
      expect(from, token);
      for (int64_t d = 0; d < depth; ++d) {
        Floats values;
        GADKIT_UNROLL for (int i = 0; i < kVectorFloats; ++i) values[i] = from.data[token * from.token + d + rows[i]];
        *next++ = values;
      }
    }
    return first;
  }

  void write(const Tokens& to, int64_t token, const Floats* values) const {
    expect(to, token);
    for (int i = 0; i < kVectorFloats; ++i) {
      float* row = to.data + token * to.token + sequences[i] * to.sequence + head * depth;
      for (int64_t d = 0; d < depth; ++d) row[d] = values[d][i];
    }
  }

  GADKIT_INLINE Floats gather(const float* per_sequence) const {
    Floats values;
    GADKIT_UNROLL for (int i = 0; i < kVectorFloats; ++i) values[i] = per_sequence[sequences[i]];
    return values;
  }
};

// out[i] = sum over k of left[k] right[i across + k down]. Four sums at a time hide each other's latency.
void multiply(const Floats* left, int64_t depth, const Floats* right, int64_t across, int64_t down, int64_t count,
              Floats* out) {
  for (int64_t first = 0; first < count; first += 4) {
    Floats sums[4] = {};
    const Floats* rows[4];
    GADKIT_UNROLL for (int i = 0; i < 4; ++i) rows[i] = right + smaller(first + i, count - 1) * across;
    for (int64_t k = 0; k < depth; ++k) GADKIT_UNROLL for (int i = 0; i < 4; ++i) sums[i] += left[k] * rows[i][k * down];
    GADKIT_UNROLL for (int i = 0; i < 4; ++i) out[smaller(first + i, count - 1)] = sums[i];
  }
}

void softmax(Floats* scores, int64_t count, float scale) {
  Floats peak = scores[0], total{};
  for (int64_t j = 1; j < count; ++j) peak = scores[j] > peak ? scores[j] : peak;
  for (int64_t j = 0; j < count; ++j) total += scores[j] = decay<Words>((scores[j] - peak) * scale);
  total = 1.f / total;
  for (int64_t j = 0; j < count; ++j) scores[j] *= total;
}

struct Attention {
  Tokens queries, keys, values, gradient, out, to_keys, to_values;  // with `gradient`, `out` is the queries'
  const float* factors;                                             // (heads, queries, keys, sequences)
  int64_t sequences, heads, depth;
  Floats* scratch;

  int64_t room() const { return 2 * (queries.count + keys.count) * depth + depth + (2 * queries.count + 1) * keys.count; }

  void operator()(int64_t task) const {
    Batch batch{{}, task % heads, depth};
    for (int i = 0; i < kVectorFloats; ++i) batch.sequences[i] = smaller(task / heads * kVectorFloats + i, sequences - 1);
    Floats* next = scratch + worker() * room();
    const Floats *q = batch.read(queries, next), *k = batch.read(keys, next), *v = batch.read(values, next);
    const Floats* to_out = batch.read(gradient, next);
    const int64_t asking = queries.count, count = keys.count;
    Floats *row = next, *shares = row + depth, *weights = shares + count, *slopes = weights + asking * count;
    const float scale = 1 / __builtin_sqrtf(float(depth));

    for (int64_t i = 0; i < asking; ++i) {
      Floats *weight = weights + i * count, *slope = slopes + i * count;
      multiply(q + i * depth, depth, k, depth, 1, count, shares);
      softmax(shares, count, scale);
      const int64_t first = (batch.head * asking + i) * count;
      for (int64_t j = 0; j < count; ++j)
        weight[j] = factors ? shares[j] * batch.gather(factors + (first + j) * sequences) : shares[j];
      if (gradient.data) {
        multiply(to_out + i * depth, depth, v, depth, 1, count, slope);
        Floats total{};
        for (int64_t j = 0; j < count; ++j) total += slope[j] *= weight[j];
        for (int64_t j = 0; j < count; ++j) slope[j] = (slope[j] - shares[j] * total) * scale;
      }
      multiply(gradient.data ? slope : weight, count, gradient.data ? k : v, 1, depth, depth, row);
      batch.write(out, i, row);
    }
    if (!gradient.data) return;
    for (int64_t j = 0; j < count; ++j) {
      write_sum(batch, to_keys, j, slopes, q, row);
      write_sum(batch, to_values, j, weights, to_out, row);
    }
  }

  // Token j gets the sum over the queries i of per_pair[i, j] per_query[i].
  void write_sum(const Batch& batch, const Tokens& to, int64_t j, const Floats* per_pair, const Floats* per_query,
                 Floats* row) const {
    for (int64_t d = 0; d < depth; ++d) {
      Floats sum{};
      for (int64_t i = 0; i < queries.count; ++i) sum += per_pair[i * keys.count + j] * per_query[i * depth + d];
      row[d] = sum;
    }
    batch.write(to, j, row);
  }
};

}  // namespace

void sequence_attention(const Call& call) {
  const bool backward = call.count("gradient");
  Attention body{{call, "queries"},             {call, "keys"},        {call, "values"},
                 {call, "gradient", backward},  {call, "out"},         {call, "to_keys", backward},
                 {call, "to_values", backward}, call.optional<float>("factors"),
                 call.integer("sequences"),     call.integer("heads"), call.integer("depth")};
  body.scratch = reinterpret_cast<Floats*>(call.scratch<float>(call.threads * body.room() * kVectorFloats));
  for_each(call, (body.sequences + kVectorFloats - 1) / kVectorFloats * body.heads, body, body.heads);
}

}  // namespace gadkit::GADKIT_BACKEND

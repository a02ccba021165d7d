// What `sample` and `score` do differently for sharded rows; see core/shards.hpp. For other
// kernels, each of these functions is empty.
#pragma once

#include "core/settlement.hpp"
#include "report/reporter.cuh"

namespace srt::shards {

using namespace report;

template <class Params, bool kSharded = Config::kSharded>
struct Argument {
  using Type = Params;
};

template <class Params>
struct Argument<Params, true> {
  using Type = Sharded<Params>;
};

/// The Lanes of a Settlement.
struct Warp {
  static constexpr u32 kCount = warp::kLanes;

  static u32 own() { return warp::lane(); }
  static u32 sum(u32 x) { return warp::sum(x); }
  static u64 sum(u64 x) { return warp::sum(x); }
  static u64 inclusive_sum(u64 x) { return warp::inclusive_sum(x); }
  static void set_bits(u32* word, u32 bits) { atomicOr(word, bits); }
};

/// Whether this launch only copies results, which it has then done. A block takes a row.
template <class Params>
bool spreads(const Params& params) {
  if constexpr (Config::kSharded) {
    if (params.shards.pass != ShardPass::spread) return false;
    wait_for_earlier_kernels();
    let_next_kernel_start();
    params.shards.spread(params, blockIdx.x, threadIdx.x, kThreads);
  }
  return Config::kSharded;
}

/// Whether this launch only draws among nominees, which it has then done. A block makes a draw.
template <class Params>
bool settles(const Params& params) {
  if constexpr (Config::kSharded) {
    if (params.shards.pass != ShardPass::settle) return false;
    const u32 row = blockIdx.x / params.draws;
    const u32 bound = params.shards.top_k_bound;
    Key* merged = &ptx::dynamic_shared<Key>();
    for (u32 i = threadIdx.x; i < bound; i += kThreads) merged[i] = 0;
    wait_for_earlier_kernels();
    let_next_kernel_start();
    if (u32* mask = params.kept_mask(blockIdx.x, kVocab); Config::kKept && mask != nullptr) {
      for (u32 word = threadIdx.x; 32 * word < kVocab; word += kThreads) mask[word] = 0;
    }
    __syncthreads();
    merge_nominees(params.shards, row, merged, kThreads - 1 - threadIdx.x, kThreads);
    const bool draws = warp::index() == 0;
    const u32 status = draws ? nominated_status(params.shards, row) : 0;
    const Request request = !draws || (status & kStatusBadParameter) != 0
                                ? greedy_request(true)
                                : request_of(params, params.slot(row), Config::kChain, kVocab);
    __syncthreads();
    if (!draws) return true;
    if (threadIdx.x == 0 && blockIdx.x % params.draws == 0)
      params.report(row, status | (merged[0] == 0 ? kStatusEmpty : 0));
    Settlement<Warp, Weigher>(merged, bound, {})
        .draw(params, blockIdx.x, request, Config::kChain, Config::kTies, kVocab);
  }
  return Config::kSharded;
}

/// The first row of the batch that this launch works on.
template <class Params>
u32 first_row(const Params& params) {
  if constexpr (Config::kSharded) return params.shards.rows.start;
  return 0;
}

/// For the whole block, before the row is read.
template <class Params>
void locate(const Params& params, u32 row) {
  if constexpr (Config::kSharded) Segments::get().locate(params, params.shards, row);
}

template <class Params>
Request adjusted(const Params& params, const Request& request) {
  if constexpr (Config::kSharded) {
    if (params.shards.pass == ShardPass::nominate) return params.shards.nomination(request);
  }
  return request;
}

template <class Params>
bool nominates(const Params& params) {
  if constexpr (Config::kSharded) return params.shards.pass == ShardPass::nominate;
  return false;
}

template <bool kPresent = Config::kSharded>
struct Nominator {
  /// Writes a row of the message, once the row has been cut. For the whole cluster.
  void write(const Sharded<SampleParams>& params, u32 index, Row row, const RowStorage& cut,
             float row_max, u32 status) {
    u64* nominees = params.shards.own_nominees(index);
    if (cluster::rank() == 0 && threadIdx.x == kThreads - 1) {
      nominees[kNomineeStatus] = status;
      nominees[kNomineeSeed] = params.random(index, 0).seed;
    }
    leaders.list(
        {params.shards.top_k_bound, cut.kept.last, key_of(row_max, 0)}, -infinity(),
        cut.candidates.keys(), warp::uniform(cut.listed), row, {}, [](u32, const auto&) {},
        [&](u32 place, Key key) { nominees[kNomineeKeys + place] = key; });
  }

  Leaders leaders;
};

template <>
struct Nominator<false> {
  void write(const SampleParams&, u32, Row, const RowStorage&, float, u32) {}
};

}  // namespace srt::shards

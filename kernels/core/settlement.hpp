// Drawing among the nominees of every rank. They include all that the chain could keep of the whole
// row, and weights are integers, so the result is that of the whole row.
#pragma once

#include "core/distribution.hpp"
#include "core/sample_params.hpp"
#include "core/shards.hpp"

namespace srt {

/// How many of a rank's nominees come before `key`.
inline u32 nominees_ahead(const Key* keys, u32 size, Key key) {
  u32 low = 0;
  SRT_ROLLED
  while (size != 0) {
    const u32 half = size / 2;
    const bool ahead = keys[low + half] > key;
    low += ahead ? half + 1 : 0;
    size = ahead ? size - half - 1 : half;
  }
  return low;
}

/// Puts the first top_k_bound nominees of a row in order. `merged` starts as zeros. `count` threads
/// share the work, and this is `own`.
inline void merge_nominees(const ShardParams& shards, u32 row, Key* merged, u32 own = 0,
                           u32 count = 1) {
  const u32 bound = shards.top_k_bound;
  SRT_ROLLED
  for (u32 i = own; i < shards.ranks * bound; i += count) {
    const Key key = shards.nominees(i / bound, row)[kNomineeKeys + i % bound];
    u32 place = key == 0 ? bound : 0;
    SRT_ROLLED
    for (u32 rank = 0; rank < shards.ranks && place < bound; ++rank)
      place += nominees_ahead(shards.nominees(rank, row) + kNomineeKeys, bound, key);
    if (place < bound) merged[place] = key;
  }
}

/// The status of the whole row, apart from whether it is empty.
inline u32 nominated_status(const ShardParams& shards, u32 row) {
  u32 status = 0;
  for (u32 rank = 0; rank < shards.ranks; ++rank)
    status |= static_cast<u32>(shards.nominees(rank, row)[kNomineeStatus]);
  return status & ~kStatusEmpty;
}

/// Kept by every lane of a warp, or by one thread of the CPU. `Lanes` has kCount, own(),
/// sum(x), inclusive_sum(x) and set_bits(word, bits).
template <class Lanes, class Weigher>
class Settlement {
 public:
  /// `keys` are the merged nominees. `weigher` only says what kind of values they have.
  Settlement(const Key* keys, u32 size, Weigher weigher)
      : keys_(keys), size_(size), weigher_(weigher) {
    weigher_.max = value_of(keys[0]);
  }

  /// Writes every output of one draw. The kept set's bitmask starts as zeros.
  void draw(const Sharded<SampleParams>& params, u32 output, const Request& request, Chain chain,
            Ties ties, u32 vocab) const {
    const u32 row = output / params.draws;
    const u32 draw = output % params.draws;
    if (keys_[0] == 0) {
      params.write_nothing(output, vocab, Lanes::own(), Lanes::kCount);
      if (Lanes::own() != 0) return;
      params.write_token(row, draw, 0);
      return params.write_without_token(output, 0);
    }
    Kept kept = Kept::only(weigher_.max, index_of(keys_[0]));
    Key drawn = keys_[0];
    if (!request.greedy) {
      RandomSource random = params.random(row, draw);
      random.seed = params.shards.nominees(0, row)[kNomineeSeed];
      const Values values = weigher_.input.probs ? Values::probs : Values::logits;
      const Filters filters = filters_of(request, chain, values, weigher_.max, 0);
      Cut cut(request, filters, ties);
      SRT_ROLLED
      while (true) {
        const Prefix found =
            prefix(cut.settled() ? cut.draw(random.bits().low) : cut.question(), cut.inv_temp());
        drawn = found.last;
        if (cut.settled()) break;
        cut.answer(found);
      }
      kept = cut.kept();
    }
    if (Lanes::own() == 0) params.write_token(row, draw, index_of(drawn));
    if (params.reports()) report(params, output, request.temperature, kept, drawn, vocab);
  }

 private:
  [[nodiscard]] Key key_at(u32 place) const { return place < size_ ? keys_[place] : 0; }

  [[nodiscard]] Weigher at(InverseTemperature inv_temp) const {
    return {inv_temp, weigher_.max, weigher_.input};
  }

  [[nodiscard]] Prefix prefix(Limit limit, InverseTemperature inv_temp) const {
    const Key least = key_of(limit.threshold, kLastIndex);
    u32 count = 0;
    u64 mass = 0;
    SRT_ROLLED
    for (u32 first = 0; count == first; first += Lanes::kCount) {
      const u32 place = first + Lanes::own();
      const bool wanted = key_at(place) >= least && place < limit.count;
      const u64 weight = wanted ? at(inv_temp).weight(value_of(keys_[place])) : 0;
      const u64 before = mass + Lanes::inclusive_sum(weight) - weight;
      const bool taken = wanted && before < limit.mass;
      count += Lanes::sum(taken ? 1U : 0U);
      mass += Lanes::sum(taken ? weight : 0);
    }
    const bool reached = count >= limit.count || mass >= limit.mass;
    return {reached ? End::reached : End::threshold, count, mass, keys_[count - 1]};
  }

  /// The logprobs are processed ones.
  void report(const ReportParams& params, u32 output, float temperature, Kept kept, Key drawn,
              u32 vocab) const {
    const Weigher weigher = at(InverseTemperature::of(temperature));
    const Distribution<Weigher> distribution(weigher, temperature, kept);
    const Key ranked = rank_key(params, value_of(drawn), index_of(drawn), kept.last);
    u32* mask = params.kept_mask(output, vocab);
    u32 count = 0;
    u32 rank = 0;
    u64 moment = 0;
    const u32 places = greater(size_, greater(params.logprobs.top_count, params.kept.width));
    SRT_ROLLED
    for (u32 place = Lanes::own(); place < places; place += Lanes::kCount) {
      const Key key = key_at(place);
      const bool is_kept = key >= kept.last;
      const i64 id = is_kept ? i64{index_of(key)} : -1;
      if (place < params.logprobs.top_count) {
        params.write_top(output, place, id,
                         is_kept ? distribution.log_probability(value_of(key)) : -infinity());
      }
      if (place < params.kept.width) params.write_kept_id(output, place, id);
      if (!is_kept) continue;
      ++count;
      rank += key >= ranked ? 1 : 0;
      if (params.logprobs.needs_entropy) moment += weigher.moment(value_of(key));
      if (mask != nullptr) Lanes::set_bits(mask + index_of(key) / 32, 1U << index_of(key) % 32);
    }
    count = Lanes::sum(count);
    rank = Lanes::sum(rank);
    moment = Lanes::sum(moment);
    if (Lanes::own() != 0) return;
    params.write_chosen(output, distribution.log_probability(value_of(drawn)), rank);
    params.write_entropy(output, distribution.entropy(moment));
    params.write_kept_count(output, count);
  }

  const Key* keys_;
  u32 size_;
  Weigher weigher_;
};

}  // namespace srt

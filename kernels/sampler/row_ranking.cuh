// For a row whose cut keeps more tokens than the list holds, and which is read again: a histogram
// of values finds the bin with the answer, and only that bin is gathered. For the whole cluster.
#pragma once

#include "sampler/histogram.cuh"
#include "sampler/threshold.cuh"
#include "sampler/ties.cuh"

namespace srt::sampler {

constexpr u32 kRowBins = kShape.row_bins();

/// Bins of equal depth from `range.high` down. The last also takes what lies beyond `span`.
class ValueBins {
 public:
  ValueBins(ValueRange range, float span)
      : range_(range),
        boost_(span < 0x1p-64F ? 0x1p64F : 1.0F),
        scale_((kRowBins - 1) / (fminf(span, kLargestFloat) * boost_)) {}

  ValueRange range() const { return range_; }

  /// Never falls as the value does. With no span, the maximum gives NaN, which converts to bin 0.
  u32 bin_of(float value) const {
    return min(__float2uint_rz(depth_of(value, range_.high) * boost_ * scale_), kRowBins - 1);
  }

  /// The ordinal of the least value that lies in a bin before `end`. For a warp.
  u32 first_before(u32 end) const {
    return warp::search(ordinal_of(range_.low), ordinal_of(range_.high) + 1,
                        [&](u32 i) { return bin_of(value_of_ordinal(i)) < end; });
  }

 private:
  ValueRange range_;
  float boost_;  ///< Keeps the scale finite for a tiny span.
  float scale_;
};

/// The bin in which a prefix ends.
struct FoundBin {
  Prefix passed;  ///< The tokens ahead of `values`; or with a count of 0, the answer itself.
  ValueRange values;
  u32 count;  ///< Of the tokens in `values`, which are among the candidates.
};

/// Lives in shared memory.
struct RowBins {
  Histogram<kRowBins, true> histogram;
  u32 bin_edges[4];
};

template <class By>
class RowRanking {
  static constexpr u32 kNoBin = ~0U;

  /// A bin whose tokens are among the candidates, or if they are too many, counted as ties.
  struct Held {
    u32 bin = kNoBin;
    ValueRange values{};
  };

 public:
  /// What it remembers from one question to the next.
  struct Memory {
    float threshold;
    BuiltFor<By> built{};
    Held held[2]{};
    u32 gathered = 0;
    bool has_head = false;
    bool is_sparse = false;
  };

  /// Ranks the tokens from `threshold` up, and the rest if need be. It uses `candidates` and `ties`
  /// one at a time. `tiles` is as in TileFilter. With `lists_head` it gathers the tokens ahead of a
  /// bin too, if they fit.
  RowRanking(RowBins& storage, Candidates& candidates, TieCounts& ties, Row row,
             const TileSummary* tiles, float row_max, float threshold, bool lists_head)
      : storage_(storage),
        candidates_(candidates),
        ties_(ties),
        row_(row),
        tiles_(tiles),
        row_max_(row_max),
        lists_head_(lists_head),
        m_{threshold} {}

  Memory& memory() { return m_; }

  /// The number of candidates that it has gathered.
  u32 gathered() const { return m_.gathered; }

  float row_max() const { return row_max_; }

  /// Whether those are all the tokens down to the bin that it last found.
  bool has_head() const { return lists_head_ && m_.has_head; }

  /// Raises the threshold if `limit` is likely to end soon after `head`, the tokens from `low` up.
  void expect_end(Limit limit, By by, Prefix head, float low) {
    const float guess = threshold_after(rough_weigher(weigher_of(by, row_max_)), limit, head, low);
    m_.threshold = fmaxf(m_.threshold, guess);
    m_.is_sparse = guess > -infinity();
  }

  /// The next question is likely to be point_in(this answer's mass, `next`), unless that is 0. Its
  /// bin is then gathered in the same pass.
  FoundBin find_bin(Limit limit, By by, u64 next) {
    const auto weigher = weigher_of(by, row_max_);
    const InverseTemperature inv_temp = rough_weigher(weigher).inv_temp;
    const auto& histogram = storage_.histogram;
    ValueRange range{};
    Tally before{0, 0};
    bool whole = true;  // Otherwise the histogram is of one bin of the last.
#pragma unroll 1
    while (true) {
      if (whole) range = {fmaxf(limit.threshold, m_.threshold), row_max_};
      // Weights are zero beyond this.
      const float weighty_span = whole ? 41 / inv_temp.scale / inv_temp.shrink : infinity();
      const ValueBins bins(range, fminf(depth_of(range.low, range.high), weighty_span));
      if (!whole || m_.built.change_to(range.low, by)) {
        build(bins, weigher);
        m_.held[0].bin = m_.held[1].bin = kNoBin;
      }
      if (whole && !histogram.total().reaches(limit)) {
        const Prefix all = unreached(histogram.total(), limit, m_.threshold);
        if (all.end != End::unknown) return {all, {}, 0};
        m_.threshold = -kLargestFloat;
        continue;
      }
      const Bin bin = histogram.find(remainder(limit, before));
      before = before + bin.before;
      if (bin.index != m_.held[0].bin && bin.index != m_.held[1].bin) {
        const u64 mass = lesser(limit.mass, bin.before.mass + bin.own.mass);
        m_.has_head = whole && before.count + bin.own.count <= kCandidates;
        hold(bins, bin,
             whole && next != 0 ? histogram.find({kAnyCount, point_in(mass, next)}) : bin);
      }
      range = bin.index == m_.held[0].bin ? m_.held[0].values : m_.held[1].values;
      if (bin.own.count <= kCandidates)
        return {{End::reached, before.count, before.mass, 0}, range, bin.own.count};
      if (range.low == range.high) {
        const Prefix rest = ties_.prefix(row_, range.low, weigher, remainder(limit, before));
        return {after(before, rest), {}, 0};
      }
      whole = false;  // The ends of the range part, so each level holds fewer.
      m_.built.forget();
    }
  }

 private:
  /// Testing the tiles costs time where few can be left out.
  const TileSummary* tiles() const { return m_.is_sparse ? tiles_ : nullptr; }

  template <class AnyWeigher>
  void build(ValueBins bins, AnyWeigher weigher) {
    auto& histogram = storage_.histogram;
    histogram.clear();
    // Neighbouring octets of one bin are added together, or equal and sorted rows would queue on
    // one address.
    u32 pending_bin = 0;
    Tally pending{0, 0};
    const ValueRange range = bins.range();
    const auto add = [&](u32 /*first*/, const Row::Octet& octet) {
      const float high = octet.max();
      if (!__any_sync(warp::kAll, high >= range.low)) return;
      u32 held = 0;
#pragma unroll
      for (u32 i = 0; i < Octet::kTokens; ++i) held |= range.holds(octet[i]) ? 1U << i : 0;
      // Most of a model's row has few. The lanes loop together, or ptxas would keep nothing in
      // uniform registers from here on, and spill.
      if (u32 most = warp::max(u32(__popc(held))); most <= Octet::kTokens / 2) {
#pragma unroll 1
        for (; most != 0; --most, held &= held - 1) {
          const float x = octet.selected(held & -held);
          histogram.add(held != 0 ? bins.bin_of(x) : histogram.discarded(), {1, weigher.weight(x)});
        }
        return;
      }
      const float low = octet.min_or_nan();
      const u32 bin = bins.bin_of(high);
      if (held == 0xff && bin == bins.bin_of(low)) {
        if (bin != pending_bin) {
          histogram.add(pending_bin, pending);
          pending_bin = bin;
          pending = {0, 0};
        }
        pending.count += Octet::kTokens;
        if (high == low) {
          pending.mass += Octet::kTokens * weigher.weight(high);
        } else {
#pragma unroll
          for (u32 i = 0; i < Octet::kTokens; ++i) pending.mass += weigher.weight(octet[i]);
        }
        return;
      }
#pragma unroll
      for (u32 i = 0; i < Octet::kTokens; ++i) {
        const u32 own_bin = bins.bin_of(octet[i]);
        histogram.add((held >> i & 1) != 0 ? own_bin : histogram.discarded(),
                      {1, weigher.weight(octet[i])});
      }
    };
    row_.for_each_octet(Direction::backwards, add, {tiles(), range.low});
    histogram.add(pending_bin, pending);
    histogram.accumulate();
  }

  /// Takes `also` too if both fit.
  void hold(ValueBins bins, Bin bin, Bin also) {
    const bool both = !has_head() && bin.own.count + also.own.count <= kCandidates;
    const u32 other = both ? also.index : bin.index;
    u32* edges = storage_.bin_edges;
    if (const u32 i = warp::index(); i < 4) {
      const u32 edge = bins.first_before((i < 2 ? bin.index : other) + 1 - i % 2) - i % 2;
      if (warp::lane() == 0) edges[i] = edge;
    }
    __syncthreads();
    m_.held[0] = {bin.index, {value_of_ordinal(edges[0]), value_of_ordinal(edges[1])}};
    m_.held[1] = {other, {value_of_ordinal(edges[2]), value_of_ordinal(edges[3])}};
    if (bin.own.count <= kCandidates) {
      const ValueRange more =
          has_head() ? ValueRange{m_.held[0].values.low, row_max_} : m_.held[1].values;
      m_.gathered = candidates_.gather_ranges(row_, m_.held[0].values, more, tiles());
    } else {
      m_.held[0].values = ties_.count(row_, m_.held[0].values);
    }
  }

  RowBins& storage_;
  Candidates& candidates_;
  TieCounts& ties_;
  Row row_;
  const TileSummary* tiles_;
  float row_max_;
  bool lists_head_;
  Memory m_;
};

}  // namespace srt::sampler

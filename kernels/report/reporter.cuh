// All that `sample`, `score` and `verify` report about a row, beside a token. They share this code,
// and so give the same bits.
#pragma once

#include "report/kept_set.cuh"
#include "report/logprobs.cuh"
#include "sampler/sampler.cuh"

namespace srt::report {

constexpr bool kHasLogprobs = kMode != Logprobs::none;
constexpr bool kReports = kHasLogprobs || Config::kKept;

/// What a kernel's Policy needs for it.
constexpr bool kNeedsCut = kMode == Logprobs::processed || Config::kKept;
constexpr bool kNeedsTileMaxima = kHasLogprobs && !kSumsStored;

/// It takes the place of ScratchStorage, once the row is cut. A barrier of the cluster lies between
/// one phase and the next.
template <bool kPresent = kReports>
union ReportScratch {
  KeptWriter kept;
  LogprobWriter logprobs;
  Leaders leaders;
};

template <>
union ReportScratch<false> {};

template <class Policy>
class Reporter {
 public:
  /// Unless it is `active`, its scan is the sampler's own.
  Reporter(Sampler<Policy> sampler, RowStorage& row, DescribedTiles& described,
           const ReportParams& params, bool active = true)
      : sampler_(sampler), s_(row), described_(described), params_(params), active_(active) {}

  bool needs_cut() const {
    return wants_kept() || (kMode == Logprobs::processed && wants_logprobs());
  }

  /// For Sampler::choose.
  Wanted wanted(u32 draw_version) const { return {draw_version, needs_cut(), params_.kept.width}; }

  /// For a row that is not drawn from. Without a cut, the scan need sum only what is described.
  Request without_draw(Request request) const {
    if (needs_cut()) return request;
    request.staged = false;
    request.needs_row_mass = !kSumsStored && !wants_entropy();
    request.top_p_inv_temp = InverseTemperature::of(request.temperature);
    return request;
  }

  /// In place of Sampler::scan.
  template <class After>
  Scan scan(Row row, After after) const {
    const bool sums = kUncut && wants_logprobs() && (!sampler_sums_the_same() || wants_entropy());
    const bool for_both = kSumsStored && Config::kEntropy && sums && sampler_sums_the_same();
    const InverseTemperature inv_temp = InverseTemperature::of(temperature());
    return sampler_.scan(
        row,
        [&](u32 slot, const auto& stored) {
          if (kSumsStored && sums)
            described_.add_stored(slot, stored, inv_temp, for_both ? s_.tiles : described_.tiles());
        },
        [&](u32 slot, u32 tile) {
          if (!kSumsStored && sums) {
            __syncwarp();  // The tile's maximum is there.
            described_.add_prepared(slot, row, tile, {inv_temp, s_.tiles[slot].max});
          }
          after(slot, tile);
        },
        for_both);
  }

  Scan scan(Row row) const {
    return scan(row, [](u32, u32) {});
  }

  /// The row that the logprobs describe.
  auto described(Row row) const {
    if constexpr (kMode == Logprobs::raw) {
      return row.raw();
    } else {
      return kUncut ? row : s_.rest_of(row);
    }
  }

  /// Writes every output that is wanted. If those include logprobs, it ends by calling
  /// then(description), while other blocks may be reading `scratch`. `token` may be kNoToken. For
  /// the whole cluster, after the scan, and after the cut if that is needed.
  template <class Scratch, class Then>
  void write(Scratch& scratch, u32 output, Row row, float row_max, u32 token, Then then) const {
    [[maybe_unused]] u64 moment = 0;
    if constexpr (Config::kKept || (kMode == Logprobs::processed && Config::kEntropy)) {
      const bool with_moment = kMode == Logprobs::processed && wants_entropy();
      if (wants_kept() || with_moment) {
        moment = scratch.kept.write(params_, output, s_.rest_of(row), s_, row_max, with_moment);
        if (wants_logprobs()) cluster::sync();
      }
    }
    if constexpr (kHasLogprobs) {
      if (!wants_logprobs()) return;
      const RowSums sums{kUncut && !sampler_sums_the_same() ? described_.tiles() : s_.tiles,
                         described_.moments(), temperature()};
      Description description = scratch.logprobs.write(
          params_, output, described(row), sums, {token, row_max == -infinity()}, s_.kept,
          [&] { return sampler_.distribution(row_max); });
      if (!kUncut && wants_entropy())
        description.entropy = description.distribution.entropy(moment);
      if (Config::kEntropy && cluster::rank() == 0 && threadIdx.x == 0)
        params_.write_entropy(output, description.entropy);
      if (params_.logprobs.top_count > kShortTop)
        write_long_top(scratch.leaders, output, described(row), description);
      then(description);
    }
  }

  template <class Scratch>
  void write(Scratch& scratch, u32 output, Row row, float row_max, u32 token) const {
    write(scratch, output, row, row_max, token, [](const Description&) {});
  }

 private:
  bool wants_logprobs() const { return kHasLogprobs && active_ && params_.logprobs.wanted; }
  bool wants_entropy() const { return Config::kEntropy && params_.logprobs.needs_entropy; }
  bool wants_kept() const { return Config::kKept && active_ && params_.kept.wanted(); }

  float temperature() const { return kMode == Logprobs::raw ? 1 : s_.request.temperature; }

  /// After Sampler::begin.
  bool sampler_sums_the_same() const {
    return (kMode == Logprobs::scaled || s_.preparer.is_idle()) && s_.request.needs_row_mass &&
           !(kStaged && s_.request.staged) &&
           s_.request.top_p_inv_temp == InverseTemperature::of(temperature());
  }

  template <class AnyRow>
  void write_long_top(Leaders& leaders, u32 output, AnyRow row,
                      const Description& description) const {
    const Distribution<Weigher> distribution = description.distribution;
    const Leaders::Wanted wanted{
        params_.logprobs.top_count, kUncut ? last_key() : s_.kept.last,
        kUncut ? key_of(description.max, 0) : s_.first_key(description.max)};
    cluster::sync();
    leaders.list(
        wanted, -infinity(), s_.candidates.keys(), kUncut ? 0 : s_.listed, row, {},
        [](u32, const auto&) {},
        [&](u32 place, Key key) { write_top(params_, output, place, key, distribution); });
  }

  Sampler<Policy> sampler_;
  RowStorage& s_;
  DescribedTiles& described_;
  const ReportParams& params_;
  bool active_;
};

}  // namespace srt::report

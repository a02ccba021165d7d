// Seeded parameters for the extra stages, min_keep, and the edits that read the history in order.
#pragma once

#include "tests/support/requests.hpp"

namespace srt::test {

/// A bit for each field of the spec.
enum : unsigned {
  kSigma = 1,
  kTypical = 2,
  kEpsilon = 4,
  kEta = 8,
  kXtc = 16,
  kDynatemp = 32,
  kMinKeep = 64,
  kEveryStage = 127,
  kWindow = 128,
  kDry = 256,
  kNgrams = 512,
  kOrdered = kWindow | kDry | kNgrams
};

/// Each is on in about a third of the rows, at usual and at extreme values. A few are invalid.
struct VariedStages {
  VariedStages(const VariedRequests& requests, std::size_t rows, std::uint64_t seed) {
    Random random(seed);
    const auto add = [&]<class T>(std::vector<T>& values, T off, T bad,
                                  std::initializer_list<std::type_identity_t<T>> on) {
      const std::size_t kind = random.below(300);
      values.push_back(kind == 0 ? bad : kind < 100 ? random.one_of(on) : off);
    };
    for (std::size_t row = 0; row < rows; ++row) {
      add(sigmas, -1.0F, kNan, {0.01F, 1, 2.5F, 5, 1e30F});
      add(typical_ps, 1.0F, 0.0F, {1e-9F, 0.2F, 0.5F, 0.9F, 0.999999F});
      add(epsilons, 0.0F, 2.0F, {1e-30F, 1e-6F, 3e-4F, 0.05F, 1});
      add(etas, 0.0F, -1.0F, {1e-30F, 1e-6F, 3e-4F, 0.05F, 1});
      add(xtc_thresholds, 0.1F, kNan, {0, 1e-5F, 1e-3F, 0.5F, 0.6F});
      add(xtc_probabilities, 0.0F, 1.5F, {0.5F, 1, 1});
      add(ranges, 0.0F, kInf, {0.3F, 1, 5, 3e38F});
      add(exponents, 1.0F, -1.0F, {0, 0.5F, 2, 100});
      add(min_keeps, 0, -5, {2, 3, 40, 200, 5000, 1 << 30});
      add(windows, -1, -7, {0, 1, 2, 64, 600, 9000});
      add(multipliers, 0.8F, -1.0F, {0, 0, 0.01F, 1e30F});
      add(bases, 1.75F, 0.5F, {1, 1.01F, 1e20F});
      add(allowed_lengths, 2, 0, {1, 1, 5, 256});
      add(ngram_sizes, 0, 257, {1, 2, 3, 9, 256});
      add(breaker_lengths, 0, kBreakers + 1, {1, 3, kBreakers});
      for (int i = 0; i < kBreakers; ++i) {
        const std::size_t place = row * requests.history + random.below(requests.history + 1);
        breakers.push_back(place < requests.outputs.size() ? requests.outputs[place] : -1);
      }
    }
  }

  /// Turns on the fields of the spec that have their bit in `which`, and sets their parameters.
  void fill(unsigned which, sampling_rt::Spec& spec, SampleArgs& args) const {
    const auto turn_on = [&](unsigned bit, std::int32_t& field) {
      field = (which & bit) != 0 ? 1 : 0;
      return field != 0;
    };
    if (turn_on(kSigma, spec.top_n_sigma)) args.top_n_sigmas = per_row(sigmas.data());
    if (turn_on(kTypical, spec.typical_p)) args.typical_ps = per_row(typical_ps.data());
    if (turn_on(kEpsilon, spec.epsilon_cutoff)) args.epsilon_cutoffs = per_row(epsilons.data());
    if (turn_on(kEta, spec.eta_cutoff)) args.eta_cutoffs = per_row(etas.data());
    if (turn_on(kXtc, spec.xtc)) {
      args.xtc_thresholds = per_row(xtc_thresholds.data());
      args.xtc_probabilities = per_row(xtc_probabilities.data());
    }
    if (turn_on(kDynatemp, spec.dynatemp)) {
      args.dynatemp_ranges = per_row(ranges.data());
      args.dynatemp_exponents = per_row(exponents.data());
    }
    if (turn_on(kMinKeep, spec.min_keep)) args.min_keeps = per_row(min_keeps.data());
    if (turn_on(kWindow, spec.penalty_last_n)) args.penalty_last_ns = per_row(windows.data());
    if (turn_on(kDry, spec.dry)) {
      args.dry_multipliers = per_row(multipliers.data());
      args.dry_bases = per_row(bases.data());
      args.dry_allowed_lengths = per_row(allowed_lengths.data());
      args.dry_breakers = sampling_rt::lists(breakers.data(), kBreakers);
      args.dry_breaker_lengths = per_row(breaker_lengths.data());
    }
    if (turn_on(kNgrams, spec.no_repeat_ngram))
      args.no_repeat_ngram_sizes = per_row(ngram_sizes.data());
  }

  static constexpr int kBreakers = 40;

  std::vector<float> sigmas;
  std::vector<float> typical_ps;
  std::vector<float> epsilons;
  std::vector<float> etas;
  std::vector<float> xtc_thresholds;
  std::vector<float> xtc_probabilities;
  std::vector<float> ranges;
  std::vector<float> exponents;
  Ids min_keeps;
  Ids windows;
  std::vector<float> multipliers;
  std::vector<float> bases;
  Ids allowed_lengths;
  Ids ngram_sizes;
  Ids breaker_lengths;
  std::vector<std::int64_t> breakers;
};

}  // namespace srt::test

// What `sample`, `score` and `verify` report about a row. It is the twin of kernels/report.
#pragma once

#include "core/report_params.hpp"
#include "cpu/prepared_row.hpp"

namespace srt::cpu {

class RowReport {
 public:
  /// `offset` is that of the row's logits. `params` and `prepared` outlive this.
  RowReport(const Spec& spec, const ReportParams& params, const PreparedRow& prepared, u64 offset);

  /// The outputs that do not depend on a token: the first tokens, the entropy and the kept set.
  void write_row(u32 output) const;

  /// The logprob and the rank of each, from `first_output` on. They may be any ids.
  void write_tokens(u32 first_output, std::span<const u32> tokens) const;

  // The rest describe what the logprobs do, if those are wanted.

  [[nodiscard]] const std::vector<float>& values() const { return described().values; }
  [[nodiscard]] Distribution<Weigher> distribution() const { return distribution_; }
  [[nodiscard]] float entropy() const { return entropy_; }

  /// -inf for an id that has no probability.
  [[nodiscard]] float value_at(u32 id) const;

 private:
  [[nodiscard]] const RowValues& described() const { return raw_ ? *raw_ : prepared_.row(); }
  [[nodiscard]] u64 moment(bool uncut) const;

  const ReportParams& params_;
  const PreparedRow& prepared_;
  std::optional<RowValues> raw_;
  Distribution<Weigher> distribution_;
  float entropy_ = 0;
  std::vector<Key> first_;  ///< In order, as is the next.
  std::vector<Key> first_kept_;
  std::vector<u32> kept_mask_;
  u32 kept_count_ = 0;
};

}  // namespace srt::cpu

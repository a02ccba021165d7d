// What `sample`, `score` and `verify` report about a row. It is the twin of kernels/report.
#pragma once

#include "core/report_params.hpp"
#include "cpu/prepared_row.hpp"

namespace srt::cpu {

class RowReport {
 public:
  /// `offset` is that of the row's logits, and `tokens` how many will be written. `params` and
  /// `prepared` outlive this.
  RowReport(Workspace& workspace, const Spec& spec, const ReportParams& params,
            const PreparedRow& prepared, u64 offset, u32 tokens = 1);

  RowReport(const RowReport&) = delete;
  RowReport& operator=(const RowReport&) = delete;

  /// The outputs that do not depend on a token: the first tokens, the entropy and the kept set.
  void write_row(u32 output) const;

  /// The logprob and the rank of a token, which may be any id.
  void write_token(u32 output, u32 token) const;

  // The rest describe what the logprobs do, if those are wanted.

  [[nodiscard]] const RowValues& row() const { return *row_; }
  [[nodiscard]] const Weighting& weighting() const { return weighting_; }
  [[nodiscard]] float entropy() const { return entropy_; }

  /// -inf for an id that has no probability.
  [[nodiscard]] float value_at(u32 id) const;

 private:
  void describe_kept_set(Workspace& workspace);

  /// Weighs the row with nothing cut. Returns the tokens' moment, if the entropy needs it.
  u64 weigh_whole_row(Workspace& workspace, float temperature);

  [[nodiscard]] u64 moment_of_kept() const;
  [[nodiscard]] u32 rank_of(Key key) const;

  const Passes& passes_;
  const ReportParams& params_;
  const PreparedRow& prepared_;
  const RowValues* row_;
  std::optional<RowValues> raw_;  ///< If the logprobs are raw, and the prepared row is not.
  Weighting weighting_;
  float entropy_ = 0;
  std::span<const Key> first_;  ///< In order, as are the next two.
  std::span<const Key> first_kept_;
  std::span<const Key> all_;  ///< Only if many tokens are ranked.
  std::span<u32> kept_mask_;
  u32 kept_count_ = 0;
};

}  // namespace srt::cpu

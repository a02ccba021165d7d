// `sample` and `score` on sharded logits. ops/run.hpp says what an operation's members are for.
#pragma once

#include "core/shards.hpp"
#include "ops/sample.hpp"
#include "ops/score.hpp"

namespace srt::ops {

/// Which side of the all-gather a call is on.
enum class Side { before, after };

/// `Whole` is Sample or Score.
template <class Whole>
class ShardedCall {
  Whole whole_;

 public:
  static constexpr Op kOp = Whole::kOp;
  static constexpr bool kSharded = true;

  /// `more` is what `Whole` takes beside `rows`.
  template <class... More>
  ShardedCall(const Spec& spec, Side side, const sampling_rt_shard_args& args,
              const sampling_rt_sample_args& rows, const More&... more)
      : whole_(spec, with_dense_rows(rows), more...) {
    divide(spec, side, args, rows.row_stride);
  }

  ShardedCall(const ShardedCall& other) : whole_(other.whole_), shards_(other.shards_) {}
  ShardedCall& operator=(const ShardedCall&) = delete;

  [[nodiscard]] sampling_rt_shard_plan plan() const;

  Arrays arrays(const Spec& spec);
  void run_on_cpu(const Spec& spec, const cpu::Settings& settings) const;
  void launch(const Spec& spec, const OnGpu& gpu, CUstream stream) const;

  decltype(Whole::params)& params = whole_.params;
  const Route& route = whole_.route;

 private:
  using Params = decltype(Whole::params);

  static sampling_rt_sample_args with_dense_rows(sampling_rt_sample_args rows) {
    rows.row_stride = SAMPLING_RT_DENSE;
    return rows;
  }

  void divide(const Spec& spec, Side side, const sampling_rt_shard_args& args,
              std::int64_t row_stride);

  /// The kernel's argument. In the pass over a rank's own rows, its outputs lie in the message.
  [[nodiscard]] Sharded<Params> argument(const Spec& spec) const;

  ShardParams shards_{};
};

}  // namespace srt::ops

#include "tools/bench/cell.hpp"

#include <fmt/format.h>

#include "common/parallel.hpp"
#include "tools/common/features.hpp"

namespace srt::bench {
namespace {

sampling_rt::SampleArgs args_of(const Work& work, const Parameters& parameters) {
  sampling_rt::SampleArgs args;
  args.temperature = parameters.temperature;
  args.top_k = parameters.top_k;
  args.top_p = parameters.top_p;
  args.min_p = parameters.min_p;
  if (work.add_stages != nullptr) work.add_stages(args);
  if (work.op == Op::sample || work.op == Op::verify) args.draw_version = work.draw_version;
  return args;
}

}  // namespace

WorkRows::WorkRows(const Work& work, const DeviceRows& rows)
    : logits(rows),
      bytes_each(rows.bytes_of(work.rows_each()) + work.extras.used_bytes(rows.host().vocab)),
      lists(work.extras, rows.host(), DeviceRows::enough_rows(work.batches, 1, bytes_each)) {
  if (work.op == Op::verify) {
    Drafts made(work, rows.host());
    drafts.emplace_back(std::move(made.probs), rows.rows());
    drafts.emplace_back(std::move(made.tokens), rows.rows());
  }
}

sampling_rt::Spec spec_for(const Work& work, Dtype dtype, std::int64_t vocab, bool deterministic) {
  sampling_rt::Spec spec(tools::public_dtype(dtype), vocab,
                         work.every_feature ? kSmallTopK : work.largest_top_k());
  spec.op = static_cast<sampling_rt_op>(work.op);
  spec.chain = work.chain;
  spec.deterministic = deterministic ? 1 : 0;
  const Extras& extras = work.extras;
  spec.bitmask = work.every_feature || extras.mask != Mask::none ? 1 : 0;
  spec.logit_bias = work.every_feature || extras.bias.width() != 0 ? 1 : 0;
  spec.penalties = work.every_feature || extras.has_history() ? 1 : 0;
  if (work.logprobs || (work.every_feature && work.op == Op::sample))
    spec.logprobs = SAMPLING_RT_LOGPROBS_RAW;
  tools::turn_on_features(args_of(work, {}), spec);
  spec.entropy = work.entropy ? 1 : 0;
  spec.kept = work.kept ? 1 : 0;
  spec.rule = static_cast<sampling_rt_rule>(work.rule);
  return spec;
}

sampling_rt::Spec Cell::spec() const {
  return spec_for(work, rows.logits.host().dtype, rows.logits.host().vocab, deterministic);
}

std::optional<double> Cell::read(std::size_t more) const {
  if (bytes() + more == rows.logits.bytes_of(batch * work.rows_each())) return std::nullopt;
  return timer.time_reading(bytes() + more, calls());
}

sampling_rt::SampleArgs Cell::on_host(std::int64_t request) const {
  sampling_rt::SampleArgs args = args_of(work, work.parameters_of(request));
  args.logits = rows.logits.on_host(request * work.rows_each());
  rows.lists.fill(args, request, false);
  args.batch = 1;
  return args;
}

sampling_rt::SampleArgs Cell::on_device(std::int64_t request) const {
  sampling_rt::SampleArgs args = args_of(work, work.parameters[0]);
  args.logits = rows.logits.on_device(request * work.rows_each());
  rows.lists.fill(args, request, true);
  args.batch = batch;
  launch.apply_to(args);
  return args;
}

std::runtime_error Cell::wrong(std::int64_t row) const {
  return std::runtime_error(fmt::format("{} is wrong in row {} at batch {}: {}", work.name, row,
                                        batch, spec().to_json()));
}

void check_some(std::int64_t rows, const std::function<void(std::int64_t)>& check) {
  parallel_for(12, [&](std::size_t i) { check(static_cast<std::int64_t>(i) * 7919 % rows); });
}

}  // namespace srt::bench

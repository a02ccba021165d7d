#include "tools/bench/cell.hpp"

#include <fmt/format.h>

#include "common/parallel.hpp"

namespace srt::bench {
namespace {

template <class Place>
sampling_rt::SampleArgs args_at(const WorkRows& rows, const Parameters& parameters, Place place) {
  sampling_rt::SampleArgs args;
  args.logits = place(rows.logits);
  args.temperature = parameters.temperature;
  args.top_k = parameters.top_k;
  args.top_p = parameters.top_p;
  args.min_p = parameters.min_p;
  if (rows.lists.empty()) return args;
  auto list = rows.lists.begin();
  for (sampling_rt_lists* field : {&args.bitmask, &args.bias_ids, &args.bias_values,
                                   &args.prompt_tokens, &args.output_tokens}) {
    *field = {place(*list), field == &args.bias_values ? SAMPLING_RT_F32 : SAMPLING_RT_I32,
              static_cast<std::int32_t>(list->host().vocab), SAMPLING_RT_DENSE};
    ++list;
  }
  args.repetition_penalty = kRepetitionPenalty;
  args.frequency_penalty = kFrequencyPenalty;
  args.presence_penalty = kPresencePenalty;
  return args;
}

}  // namespace

WorkRows::WorkRows(const Work& work, const DeviceRows& rows) : logits(rows) {
  if (work.prepared) {
    RequestLists made(rows.host());
    for (tools::Logits* list :
         {&made.mask, &made.bias_ids, &made.bias_values, &made.prompt, &made.output})
      lists.emplace_back(std::move(*list), rows.rows());
  }
  if (work.op == Op::verify) {
    Drafts made(rows.host());
    drafts.emplace_back(std::move(made.probs), rows.rows());
    drafts.emplace_back(std::move(made.tokens), rows.rows());
  }
}

sampling_rt::Spec spec_for(const Work& work, Dtype dtype, std::int64_t vocab, bool deterministic) {
  sampling_rt::Spec spec(tools::public_dtype(dtype), vocab, work.largest_top_k());
  spec.op = static_cast<sampling_rt_op>(work.op);
  spec.chain = work.chain;
  spec.deterministic = deterministic ? 1 : 0;
  spec.bitmask = spec.logit_bias = spec.penalties = work.prepared ? 1 : 0;
  if (work.top_logprobs != 0) spec.logprobs = SAMPLING_RT_LOGPROBS_RAW;
  spec.rule = static_cast<sampling_rt_rule>(work.rule);
  return spec;
}

sampling_rt::Spec Cell::spec() const {
  return spec_for(work, rows.logits.host().dtype, rows.logits.host().vocab, deterministic);
}

sampling_rt::SampleArgs Cell::on_host(std::int64_t row) const {
  sampling_rt::SampleArgs args =
      args_at(rows, work.parameters_of(row), [&](const DeviceRows& of) { return of.on_host(row); });
  args.batch = 1;
  return args;
}

sampling_rt::SampleArgs Cell::on_device(std::int64_t row) const {
  sampling_rt::SampleArgs args =
      args_at(rows, work.parameters[0], [&](const DeviceRows& of) { return of.on_device(row); });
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

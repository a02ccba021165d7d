#include "ops/outputs.hpp"

namespace srt::ops {

void convert_report(const SampleArgs& args, ReportParams& params) {
  if (args.top_count < 0 || args.top_count > std::int32_t{kMostTopLogprobs})
    reject("top_count", args.top_count, "from 0 to 1024");
  if (args.kept_width < 0 || args.kept_width > std::int32_t{kMaxVocabWithTables})
    reject("kept_width", args.kept_width, "from 0 to 1048576");
  params.wide_tokens = is_wide("token_dtype", args.token_dtype);
  params.logprobs = {.logprob = args.logprob,
                     .rank = args.rank,
                     .top_ids = args.top_ids,
                     .top_logprobs = args.top_logprobs,
                     .entropy = args.entropy,
                     .top_count = static_cast<u32>(args.top_count),
                     .wanted = args.logprob != nullptr || args.rank != nullptr ||
                               args.top_count != 0 || args.entropy != nullptr,
                     .needs_entropy = args.entropy != nullptr,
                     .ranks_ties = flag("rank_counts_ties", args.rank_counts_ties)};
  params.kept = {args.kept_count, args.kept_ids, args.kept_bitmask,
                 static_cast<u32>(args.kept_width)};
}

void convert_draw(const Spec& spec, const SampleArgs& args, SampleParams& params) {
  if (args.draws < 1 || args.draws > kMostOutputs || args.batch * args.draws > kMostOutputs) {
    reject("draws", args.draws, "at least 1, with batch * draws at most 2^27 - 1");
  }
  if (args.draw_version < 0 || args.draw_version > 2)
    reject("draw_version", args.draw_version, "1 or 2");
  params.draw_version = args.draw_version != 0 ? static_cast<u32>(args.draw_version)
                        : spec.deterministic   ? 1
                                               : 2;
  params.tokens = args.tokens;
  params.draws = static_cast<u32>(args.draws);
  params.token_stride = output_stride_of("token_row_stride", args.token_row_stride, params.batch,
                                         "the draws", params.draws);
  convert_report(args, params);
}

void check_report(const Spec& spec, ReportParams& params, u64 rows, u32 tokens_each,
                  Arrays& arrays) {
  LogprobOutputs& logprobs = params.logprobs;
  KeptOutputs& kept = params.kept;
  if (logprobs.wanted && spec.logprobs == Logprobs::none)
    fail(Fault::invalid_argument, "an output for logprobs is set, but the spec's logprobs is none");
  if (logprobs.top_count == 0 && (logprobs.top_ids != nullptr || logprobs.top_logprobs != nullptr))
    reject("top_count", 0, "from 1 to 1024 when top_ids or top_logprobs is set");
  if (logprobs.entropy != nullptr) require_feature(spec, "entropy", &Spec::entropy);
  if (kept.wanted()) require_feature(spec, "an output for the kept set", &Spec::kept);
  if (kept.width == 0 && kept.ids != nullptr) reject("kept_width", 0, "1 or more with kept_ids");
  refuse_unread("rank_counts_ties", logprobs.ranks_ties && spec.logprobs == Logprobs::none,
                "without the spec's logprobs");

  const u32 id_bytes = params.id_bytes();
  const u64 tops = rows * logprobs.top_count;
  arrays.add("logprob", logprobs.logprob, {sizeof(float), rows * tokens_each});
  arrays.add("rank", logprobs.rank, {id_bytes, rows * tokens_each});
  arrays.add("top_ids", logprobs.top_ids, {id_bytes, tops}, Need::required);
  arrays.add("top_logprobs", logprobs.top_logprobs, {sizeof(float), tops}, Need::required);
  arrays.add("entropy", logprobs.entropy, {sizeof(float), rows});
  arrays.add("kept_count", kept.count, {id_bytes, rows});
  arrays.add("kept_ids", kept.ids, {id_bytes, rows * kept.width}, Need::required);
  arrays.add("kept_bitmask", kept.mask, {sizeof(u32), rows * divide_up(spec.vocab, 32U)});
}

void check_draw(const Spec& spec, SampleParams& params, u32 row_tokens, Arrays& arrays) {
  arrays.add("tokens", params.tokens,
             {params.id_bytes(), row_tokens, params.batch, params.token_stride}, Need::required);
  check_report(spec, params, u64{params.batch} * row_tokens, 1, arrays);
}

void refuse_draw(const Spec& spec, const SampleArgs& args, std::string_view where) {
  refuse_unread("tokens", args.tokens != nullptr || args.token_row_stride != SAMPLING_RT_DENSE,
                where);
  refuse_unread("draws", args.draws != 1, where);
  refuse_unread("draw_version", args.draw_version != 0, where);
  if (spec.chain.has(Stage::xtc)) return;  // Its coin reads the rest.
  refuse_unread("seed", args.seed != 0 || args.seeds.data != nullptr, where);
  if (args.banned_until == kForever && args.banned_untils.data == nullptr &&
      (args.position != 0 || args.positions.data != nullptr))
    refuse_unread("position", true, fmt::format("{} without banned_until", where));
}

void refuse_report(const SampleArgs& args, std::string_view where) {
  refuse_unread("tokens", args.token_dtype != SAMPLING_RT_I32, where);
  refuse_unread("an output for logprobs",
                args.logprob != nullptr || args.rank != nullptr || args.top_ids != nullptr ||
                    args.top_logprobs != nullptr || args.top_count != 0 ||
                    args.entropy != nullptr || args.rank_counts_ties != 0,
                where);
  refuse_unread("an output for the kept set",
                args.kept_count != nullptr || args.kept_ids != nullptr ||
                    args.kept_bitmask != nullptr || args.kept_width != 0,
                where);
}

}  // namespace srt::ops

#include "ops/shards.hpp"

#include "cpu/shards.hpp"
#include "ops/convert.hpp"
#include "ops/plan.hpp"

namespace srt::ops {
namespace {

/// With its padding, a row has at most this many columns.
constexpr std::int64_t kMostColumns = std::int64_t{2} * kMaxVocab;

void place_shards(const Spec& spec, const sampling_rt_shard_args& args, ShardParams& shards) {
  shards.ranks = count_of("ranks", args.ranks, kMaxRanks);
  if (args.rank < 0 || args.rank >= args.ranks)
    reject("rank", args.rank, fmt::format("from 0 to {}", args.ranks - 1));
  shards.rank = static_cast<u32>(args.rank);
  if (args.widths == nullptr) reject("widths", "null", "set");
  for (u32 rank = 0; rank < shards.ranks; ++rank) {
    const std::int64_t width = args.widths[rank];
    if (width < 0 || width > kMostColumns - shards.starts[rank])
      reject(fmt::format("widths[{}]", rank), width, "0 or more, with a sum of at most 2^23");
    shards.starts[rank + 1] = shards.starts[rank] + static_cast<u32>(width);
  }
  if (shards.starts[shards.ranks] < spec.vocab) {
    reject("the sum of the widths", shards.starts[shards.ranks],
           fmt::format("at least the vocab ({})", spec.vocab));
  }
}

bool is_scalar(const auto& parameter, auto value) {
  return parameter.array == nullptr && parameter.scalar == value;
}

/// The most tokens that a row may keep, or 0 if the arguments do not say.
std::int64_t bound_of(const StageParams& params, std::int64_t given) {
  if (given < 0) reject("top_k_bound", given, "0 (none) or more");
  if (is_scalar(params.temperature, 0.0F)) return 1;
  if (params.top_k.array != nullptr) return given;
  const std::int64_t top_k = std::max<std::int64_t>(params.top_k.scalar, 0);
  if (given != 0 && (top_k > given || (top_k == 0 && params.temperature.array == nullptr)))
    reject("top_k", params.top_k.scalar, fmt::format("from 1 to top_k_bound ({})", given));
  return top_k != 0 ? top_k : lesser<std::int64_t>(given, 1);
}

/// Why a call cannot take the route by candidates, or null.
const char* obstacle_to_candidates(const Spec& spec, const ReportParams& params,
                                   std::int64_t bound) {
  if (spec.op != Op::sample) return "only sample has that route";
  if (bound == 0) return "nothing bounds every row's top-k; set top_k_bound";
  if (bound > kMaxTopKBound || bound >= spec.vocab)
    return "top-k must be at most 1024, and below the vocab";
  if (params.logprobs.wanted && spec.logprobs != Logprobs::processed)
    return "raw and scaled logprobs describe the whole row";
  if (first_on(kExtraStageInputs, params.extra, spec.vocab) != nullptr)
    return "an extra stage or min_keep is on";
  if (is_scalar(params.temperature, 0.0F)) return nullptr;
  if (!is_scalar(params.top_p, 1.0F) && !spec.chain.before(Stage::top_k, Stage::top_p))
    return "the chain has top-p before top-k, so that needs the whole row";
  if (spec.ties != Ties::first && !params.exact_top_k)
    return "the spec's ties may keep more than top-k tokens; set exact_top_k";
  return nullptr;
}

/// Calls visit(pointer, words in a row) for each output but the status.
template <class Params, class Visit>
void for_each_output(const Spec& spec, Params& params, Visit visit) {
  constexpr bool kDraws = std::derived_from<Params, SampleParams>;
  u64 rows = 1;  // Of reports, for each row of the batch.
  u64 tokens = 1;
  const u32 id = params.id_bytes() / 4;
  if constexpr (kDraws) {
    rows = tokens = params.draws;
    visit(params.tokens, tokens * id);
  } else {
    tokens = params.scored.width;
  }
  visit(params.logprobs.logprob, tokens);
  visit(params.logprobs.rank, tokens * id);
  visit(params.logprobs.top_ids, rows * params.logprobs.top_count * id);
  visit(params.logprobs.top_logprobs, rows * params.logprobs.top_count);
  visit(params.logprobs.entropy, rows);
  visit(params.kept.count, rows * id);
  visit(params.kept.ids, rows * params.kept.width * id);
  visit(params.kept.mask, rows * divide_up(spec.vocab, 32U));
}

/// Lays out a message of results: the statuses, and then a section for each output.
template <class Params>
void lay_out_results(const Spec& spec, const Params& params, ShardParams& shards) {
  const auto bytes_for = [&](u64 row_words) {
    return divide_up<u64>(shards.share * row_words, 4) * 16;
  };
  shards.sections = 0;
  shards.message_bytes = bytes_for(1);
  for_each_output(spec, params, [&](void* output, u64 words) {
    if (output == nullptr) return;
    if (words > kLargestInt32) reject("an output's row", 4 * words, "under 8 GiB");
    shards.section[shards.sections++] = {output, words, static_cast<u32>(words),
                                         shards.message_bytes};
    shards.message_bytes += bytes_for(words);
  });
  if constexpr (std::derived_from<Params, SampleParams>)
    shards.section[0].output_stride = params.token_stride * (params.id_bytes() / 4);
}

/// Where row 0 would lie, if the row `first` is at `address`.
template <class T>
T* from_row_zero(const void* address, u32 first, u64 row_bytes) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie outside the array.
  return reinterpret_cast<T*>(reinterpret_cast<std::uintptr_t>(address) - first * row_bytes);
}

template <class Params>
void write_results_to_message(const Spec& spec, Params& params, const ShardParams& shards) {
  const char* message = static_cast<const char*>(shards.message);
  const u32 first = shards.rows.start;
  params.status = from_row_zero<u32>(message, first, sizeof(u32));
  params.valid = nullptr;
  const Section* section = shards.section;
  for_each_output(spec, params, [&]<class T>(T*& output, u64 words) {
    if (output != nullptr) output = from_row_zero<T>(message + section++->offset, first, 4 * words);
  });
  if constexpr (std::derived_from<Params, SampleParams>) {
    params.token_stride = params.draws;
  } else if (params.gradient != nullptr) {
    params.gradient =
        from_row_zero<void>(params.gradient, first, params.gradient_stride * size_of(spec.dtype));
  }
}

u32 draws_of(const SampleParams& params) { return params.draws; }
u32 draws_of(const ScoreParams& /*params*/) { return 1; }

Span share_of(const ShardParams& shards, u32 batch) {
  const u32 first = static_cast<u32>(lesser<u64>(u64{shards.share} * shards.rank, batch));
  return {first, lesser(shards.share, batch - first)};
}

bool is_by_rows(ShardPass pass) { return pass == ShardPass::own_rows || pass == ShardPass::spread; }

}  // namespace

template <class Whole>
void ShardedCall<Whole>::divide(const Spec& spec, Side side, const sampling_rt_shard_args& args,
                                std::int64_t row_stride) {
  place_shards(spec, args, shards_);
  if (args.route < SAMPLING_RT_ROUTE_ANY || args.route > SAMPLING_RT_ROUTE_CANDIDATES)
    reject("route", args.route, "SAMPLING_RT_ROUTE_ANY, _ROWS or _CANDIDATES");
  const std::int64_t bound = bound_of(params, args.top_k_bound);
  const char* obstacle = obstacle_to_candidates(spec, params, bound);
  if (args.route == SAMPLING_RT_ROUTE_CANDIDATES && obstacle != nullptr)
    fail(Fault::invalid_argument, "the route by candidates cannot be taken: {}", obstacle);

  const bool before = side == Side::before;
  shards_.rows = {0, params.batch};
  if (args.route == SAMPLING_RT_ROUTE_ROWS || obstacle != nullptr) {
    shards_.pass = before ? ShardPass::own_rows : ShardPass::spread;
    shards_.share = divide_up(params.batch, shards_.ranks);
    lay_out_results(spec, params, shards_);
    if (before) shards_.rows = share_of(shards_, params.batch);
    refuse_unread("row_stride", before && row_stride != SAMPLING_RT_DENSE, "on the route by rows");
  } else {
    shards_.pass = before ? ShardPass::nominate : ShardPass::settle;
    shards_.top_k_bound = static_cast<u32>(bound);
    shards_.message_bytes = sizeof(u64) * params.batch * (kNomineeKeys + shards_.top_k_bound);
    params.row_stride = stride_of("row_stride", row_stride, params.logits_rows, "this rank's width",
                                  shards_.width(shards_.rank));
  }
  shards_.message = before ? args.message : nullptr;
  shards_.messages = before ? nullptr : args.messages;
}

template <class Whole>
sampling_rt_shard_plan ShardedCall<Whole>::plan() const {
  const bool by_rows = is_by_rows(shards_.pass);
  const Span rows = by_rows ? share_of(shards_, params.batch) : Span{0, params.batch};
  return {.size = 0,
          .route = by_rows ? SAMPLING_RT_ROUTE_ROWS : SAMPLING_RT_ROUTE_CANDIDATES,
          .share = shards_.share,
          .first_row = rows.start,
          .rows = rows.length,
          .message_bytes = static_cast<std::int64_t>(shards_.message_bytes)};
}

template <class Whole>
Arrays ShardedCall<Whole>::arrays(const Spec& spec) {
  const ShardPass pass = shards_.pass;
  const u32 bytes = size_of(spec.dtype);
  const u32 own_rows = pass == ShardPass::own_rows ? shards_.rows.length : 0;
  Arrays arrays = whole_.arrays(
      spec,
      pass == ShardPass::nominate
          ? Extent{bytes, shards_.width(shards_.rank), params.logits_rows, params.row_stride}
          : Extent{bytes, shards_.starts[shards_.ranks], own_rows, shards_.starts[shards_.ranks]});
  const u64 words = shards_.message_bytes / sizeof(u64);
  if (pass == ShardPass::own_rows || pass == ShardPass::nominate) {
    arrays.add("message", shards_.message, {sizeof(u64), words}, Need::required);
  } else {
    arrays.add("messages", shards_.messages, {sizeof(u64), words * shards_.ranks}, Need::required);
  }
  return arrays;
}

template <class Whole>
auto ShardedCall<Whole>::argument(const Spec& spec) const -> Sharded<Params> {
  Sharded<Params> result{params, shards_};
  if (is_by_rows(shards_.pass))
    lay_out_results(spec, params, result.shards);  // They may be staged.
  if (shards_.pass == ShardPass::own_rows)
    write_results_to_message<Params>(spec, result, result.shards);
  if constexpr (std::derived_from<Params, SampleParams>) {
    if (shards_.pass == ShardPass::nominate) {
      result.draws = 1;
      result.logprobs = {};
      result.kept = {};
    }
  }
  return result;
}

template <class Whole>
void ShardedCall<Whole>::run_on_cpu(const Spec& spec, const cpu::Settings& settings) const {
  cpu::run_pass(spec, argument(spec), settings);
}

template <class Whole>
void ShardedCall<Whole>::launch(const Spec& spec, const OnGpu& gpu, CUstream stream) const {
  const Sharded<Params> given = argument(spec);
  const u32 outputs =
      shards_.rows.length * (shards_.pass == ShardPass::spread ? 1 : draws_of(given));
  if (given.shards.pass == ShardPass::spread || given.shards.pass == ShardPass::settle) {
    const auto shared_bytes = static_cast<u32>(shards_.top_k_bound * sizeof(Key));
    return gpu.launch(outputs, 1, {kThreads, shared_bytes}, {0, route.ordinary}, stream, &given);
  }
  Spec read = spec;
  read.vocab = lesser(shards_.present().length, spec.vocab);
  launch_rows(read, gpu, outputs, route, stream, given);
}

template class ShardedCall<Sample>;
template class ShardedCall<Score>;

}  // namespace srt::ops

#include "audit/replay.hpp"

#include <any>
#include <list>

#include "audit/logits.hpp"
#include "ops/inputs.hpp"

namespace srt::audit {
namespace {

/// Whether `call`, which starts at `first_row` of `drawn`, gives the tokens that are there.
bool repeats(const ops::Kernel& kernel, ops::Sample call, const SampleParams& drawn,
             u32 first_row) {
  std::vector<i64> tokens(std::size_t{call.params.batch} * call.params.draws, -1);
  call.params.tokens = tokens.data();
  call.params.token_stride = call.params.draws;
  call.params.wide_tokens = true;
  call.params.status = nullptr;
  call.params.valid = nullptr;
  call.params.logprobs = {};
  call.params.kept = {};
  ops::run_host(kernel, call);
  for (u32 row = 0; row < call.params.batch; ++row) {
    for (u32 draw = 0; draw < call.params.draws; ++draw) {
      if (token_at(call.params, row, draw) != token_at(drawn, first_row + row, draw)) return false;
    }
  }
  return true;
}

/// Calls visit(input, part) for each row of the tables, with the part of `params` that it fills.
template <class Visit>
void for_each_input(SampleParams& params, Visit visit) {
  const auto in = [&](auto& part) { return [&](const auto& input) { visit(input, part); }; };
  for_each_row(ops::kStageInputs, in(params));
  for_each_row(ops::kExtraStageInputs, in(params.extra));
  for_each_row(ops::kHistoryInputs, in(params.history));
  for_each_row(ops::kPreparationInputs, in(params.preparation));
  for_each_row(ops::kBanInputs, in(params.bans));
  for_each_row(ops::kPositionInputs, in(params));
  for_each_row(ops::kDrawInputs, in(params));
}

/// An audit has one seed.
i64 seed_of_row(const SampleParams& params, u32 row) {
  return static_cast<i64>(mix_seed(static_cast<u64>(params.seed.at(0)), row));
}

}  // namespace

bool replays(const ops::Kernel& kernel, const ops::Sample& drawn) {
  return repeats(kernel, drawn, drawn.params, 0);
}

bool arrays_agree(const ops::Kernel& kernel, const ops::Sample& drawn) {
  ops::Sample call = drawn;
  SampleParams& params = call.params;
  std::list<std::any> arrays;
  const auto as_array = [&](auto& parameter, u32 rows, auto value_at) {
    auto& values = arrays.emplace_back().emplace<std::vector<decltype(parameter.scalar)>>();
    for (u32 row = 0; row < rows; ++row) values.push_back(value_at(row));
    parameter = {values.data(), parameter.scalar,
                 sizeof values[0] == 8 ? Element::bits64 : Element::bits32, true};
  };
  for_each_input(params, [&]<class Input>(const Input& input, auto& part) {
    if constexpr (!ops::IsList<Input>) {
      auto& member = part.*input.member;
      if (ops::allows(kernel.spec, input.rules))
        as_array(member, input.rules.by_row ? params.batch : params.slots,
                 [&](u32 row) { return member.at(row); });
    }
  });
  if (params.slot_index.array != nullptr) {
    params.seed = drawn.params.seed;  // Rows that share a slot would share its seed.
  } else {
    as_array(params.seed, params.batch, [&](u32 row) { return seed_of_row(drawn.params, row); });
    params.one_seed = false;
  }
  return repeats(kernel, call, drawn.params, 0);
}

bool scalars_agree(const ops::Kernel& kernel, const ops::Sample& drawn) {
  constexpr u32 kMostRows = 64;
  constexpr u32 kMostDraws = 256;
  const SampleParams& all = drawn.params;
  for (u32 row = 0; row < all.batch; row += divide_up(all.batch, kMostRows)) {
    const RowInputs inputs = all.inputs_at(row);
    const Preparation& own = inputs.preparation;
    if (!parameters_of(all, inputs).valid()) continue;
    ops::Sample call = drawn;
    SampleParams& one = call.params;
    one.logits = static_cast<const char*>(all.logits) +
                 all.source(row).index * all.row_stride * size_of(kernel.spec.dtype);
    one.batch = one.logits_rows = one.slots = 1;
    one.row_index = one.slot_index = {};
    const u32 slot = all.slot(row).index;
    PreparationParams& preparation = one.preparation;
    preparation.mask =
        own.mask == nullptr ? Table{} : Table{own.mask, 0, preparation.mask.width, false};
    preparation.mask_rows = 1;
    preparation.mask_index = {};
    one.draws = std::min(all.draws, kMostDraws);
    for_each_input(one, [&]<class Input>(const Input& input, auto& part) {
      auto& member = part.*input.member;
      if constexpr (ops::IsList<Input>) {
        member.data = member.row(slot);
        if (input.lengths.name == nullptr) return;
        IntegerParameter& length = part.*input.lengths.member;
        if (length.per_row)
          length.array =
              static_cast<const char*>(length.array) + u64{slot} * length.element_bytes();
      } else {
        member = member.of(member.at(input.rules.by_row ? row : slot));
      }
    });
    one.seed.scalar = seed_of_row(all, row);
    if (!repeats(kernel, call, all, row)) return false;
  }
  return true;
}

}  // namespace srt::audit

// No instruction set and no number of threads changes a bit. The emulated kernels, the audit and
// the golden tokens say that those bits are right.
#include "common/json.hpp"
#include "cpu/simd/passes.hpp"
#include "tests/support/cpu.hpp"
#include "tests/support/drafted.hpp"
#include "tests/support/scored.hpp"
#include "tests/support/selection.hpp"

namespace srt::test {
namespace {

/// Has `check` compare what `run` gives with each instruction set on five threads, and what it
/// gives with the scalar one on one thread.
template <class Run, class Check>
void on_each_instruction_set(Run run, Check check) {
  const auto expected = run(CpuWith("1", "scalar").route());
  for (const cpu::Passes* passes : cpu::supported_passes()) {
    const std::string isa(passes->name);
    CAPTURE(isa);
    const CpuWith cpu("5", isa.c_str());
    REQUIRE(Json::parse(cpu.runtime.describe_system())["cpu"]["isa"] == isa);
    check(run(cpu.route()), expected);
  }
}

template <class Run>
void check_same_everywhere(Run run) {
  on_each_instruction_set(run, [](const auto& actual, const auto& expected) {
    const bool same = actual == expected;  // Catch would print them whole.
    CHECK(same);
  });
}

std::vector<Combination> without_the_largest(std::vector<Combination> all) {
  std::erase_if(all, [](const Combination& one) { return one.vocab > 200000; });
  return all;
}

TEST_CASE("every instruction set samples and reports the same bits") {
  for (const Combination& wanted : without_the_largest(reporting_combinations())) {
    CAPTURE(wanted.vocab, wanted.features);
    const ReportingBatch batch(wanted, wanted.vocab);
    on_each_instruction_set([&](Route route) { return batch.sampled(route, {70, 300, true}); },
                            [](const auto& actual, const auto& expected) {
                              CHECK(actual.first == expected.first);
                              CHECK(actual.second.difference(expected.second).empty());
                            });
  }
}

TEST_CASE("every instruction set gives the same scores and gradients") {
  for (const Combination& wanted : without_the_largest(reporting_combinations())) {
    CAPTURE(wanted.vocab, wanted.features);
    const ReportingBatch batch(wanted, wanted.vocab);
    const Ids tokens = tokens_to_score(batch, batch.sampled(kCpu, {}).first.tokens, 6);
    on_each_instruction_set([&](Route route) { return scored(route, batch, {3}, tokens, true); },
                            [](const Scored& actual, const Scored& expected) {
                              CHECK(actual.reported.difference(expected.reported).empty());
                              CHECK(actual.status == expected.status);
                              const bool same_gradient = actual.gradient == expected.gradient;
                              CHECK(same_gradient);
                            });
  }
}

TEST_CASE("every instruction set filters to the same bits") {
  for (const Combination& wanted : without_the_largest(combinations())) {
    const RequestBatch batch(wanted, wanted.vocab);
    for (const sampling_rt_values output :
         {SAMPLING_RT_LOGITS, SAMPLING_RT_PROBS, SAMPLING_RT_LOGPROBS}) {
      CAPTURE(wanted.vocab, wanted.features, output);
      sampling_rt::Spec spec = batch.spec;
      spec.output = output;
      check_same_everywhere([&](Route route) {
        return filter(route, batch.logits, spec, batch.args, batch.logits.dtype);
      });
    }
  }
}

TEST_CASE("every instruction set accepts the same drafts") {
  for (const Speculation& wanted : speculations()) {
    CAPTURE(wanted.rule, wanted.vocab);
    const Drafted drafted(wanted, wanted.vocab);
    check_same_everywhere([&](Route route) { return drafted.verified(route); });
  }
}

TEST_CASE("every instruction set selects what a stable sort does") {
  Random random(3);
  for (const Dtype dtype : kDtypes) {
    const Logits scores = varied_rows(2 * kRowKinds, 40001, dtype, random);
    const Windows windows = Windows::random(scores, 100, random);
    for (const bool last_ties : {false, true}) {
      const Ranked ranked(scores, windows, last_ties);
      for (const auto& [k, sort] : {std::pair{7, SAMPLING_RT_SORT_VALUE},
                                    {300, SAMPLING_RT_SORT_ASCENDING},
                                    {5000, SAMPLING_RT_SORT_VALUE}}) {
        CAPTURE(dtype, last_ties, k);
        sampling_rt::Spec spec = topk_spec_of(scores, k, sort);
        if (last_ties) spec.ties = SAMPLING_RT_TIES_LAST;
        const Selected best = ranked.best(k, sort);
        on_each_instruction_set(
            [&](Route route) { return select(route, scores, spec, windows.args()); },
            [&](const Selected& actual, const Selected&) { CHECK_SELECTS(actual, best); });
      }
    }
  }
}

}  // namespace
}  // namespace srt::test

// An output may share no memory with another array of its call.
#include "tests/support/selection.hpp"
#include "tests/support/speculation.hpp"

namespace srt::test {
namespace {

TEST_CASE("every operation refuses an output that overlaps an input or another output") {
  std::vector<float> memory(64);
  float* const rows = memory.data();
  float* const apart = &memory[32];
  const auto kernel = [](sampling_rt_op op) {
    sampling_rt::Spec spec(SAMPLING_RT_F32, 8, 2);
    spec.op = op;
    if (op == SAMPLING_RT_OP_VERIFY) spec.rule = SAMPLING_RT_RULE_MATCH;
    return runtime().kernel(spec, SAMPLING_RT_DEVICE_CPU);
  };
  TopKArgs selection;
  selection.scores = selection.values = rows;
  selection.batch = 2;
  selection.columns = 8;
  selection.indices = apart;
  CHECK_REFUSES(kernel(SAMPLING_RT_OP_TOPK).topk(selection), "values overlaps scores");
  selection.values = apart + 3;
  CHECK_REFUSES(kernel(SAMPLING_RT_OP_TOPK).topk(selection), "indices overlaps values");

  SampleArgs args;
  args.logits = rows;
  args.batch = 2;
  args.temperatures = per_row(apart + 1);
  sampling_rt::FilterArgs filtering;
  filtering.out = apart;
  CHECK_REFUSES(kernel(SAMPLING_RT_OP_FILTER).filter(args, filtering), "out overlaps temperature");
  args.tokens = apart;
  CHECK_REFUSES(kernel(SAMPLING_RT_OP_SAMPLE).sample(args), "tokens overlaps temperature");

  args.temperatures = {};
  args.batch = 1;
  VerifyArgs drafts;
  drafts.nodes = 2;
  drafts.draft_tokens = {apart + 1, SAMPLING_RT_I32, 1, 0};
  CHECK_REFUSES(kernel(SAMPLING_RT_OP_VERIFY).verify(args, drafts), "tokens overlaps draft_tokens");
  CHECK(memory == std::vector<float>(64));
}

TEST_CASE("rows with gaps are refused exactly when they share an element") {
  const sampling_rt::Kernel kernel =
      runtime().kernel(sampling_rt::Spec::topk(SAMPLING_RT_F32, 8, 2), SAMPLING_RT_DEVICE_CPU);
  Random random(1);
  const auto below = [&](std::size_t end) { return static_cast<std::int64_t>(random.below(end)); };
  int interleaved = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    std::vector<float> memory(80);
    TopKArgs args;
    args.batch = 1 + below(4);
    args.columns = 1 + below(4);
    args.row_stride = below(5) == 0 ? 0 : args.columns + below(8);
    args.index_row_stride = 2 + below(8);
    const std::int64_t first_score = below(20);
    const std::int64_t first_index = below(20);
    args.scores = memory.data() + first_score;
    args.indices = memory.data() + first_index;

    std::set<std::int64_t> scores;
    for (std::int64_t i = 0; i < args.batch * args.columns; ++i)
      scores.insert(first_score + i / args.columns * args.row_stride + i % args.columns);
    bool shares = false;
    for (std::int64_t i = 0; i < args.batch * 2; ++i)
      shares |= scores.contains(first_index + i / 2 * args.index_row_stride + i % 2);
    REQUIRE(has(message_of([&] { kernel.topk(args); }), "overlaps") == shares);
    interleaved += !shares && first_index > first_score && first_index < *scores.rbegin() ? 1 : 0;
  }
  CHECK(interleaved > 100);
}

}  // namespace
}  // namespace srt::test

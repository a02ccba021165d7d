// What the API refuses of top-K selection.
#include <functional>

#include "tests/support/selection.hpp"

namespace srt::test {
namespace {

using sampling_rt::Spec;

TEST_CASE("a topk spec has one canonical form, with an exact k and one of two capacities") {
  CHECK(
      Spec::topk(SAMPLING_RT_BF16, 163840, 2047).to_json() ==
      R"({"op":"topk","dtype":"bf16","vocab":4194304,"k":2047,"deterministic":true,"sort":"ascending"})");
  CHECK(Spec::topk(SAMPLING_RT_F32, 1, 9).to_json() ==
        Spec::topk(SAMPLING_RT_F32, 8192, 9, SAMPLING_RT_SORT_ASCENDING).to_json());
  CHECK(Spec::topk(SAMPLING_RT_F32, 8193, 9).to_json() ==
        Spec::topk(SAMPLING_RT_F32, 1 << 22, 9).to_json());
}

TEST_CASE("a bad topk spec is refused by name") {
  const std::vector<std::pair<std::function<void(Spec&)>, const char*>> changes{
      {[](Spec& spec) { spec.k = 0; }, "k is 0, but must be from 1 to 8192"},
      {[](Spec& spec) { spec.k = 8193; }, "k is 8193"},
      {[](Spec& spec) { spec.vocab = (1 << 22) + 1; }, "vocab is 4194305"},
      {[](Spec& spec) { spec.sort = 3; }, "sort is 3"},
      {[](Spec& spec) { spec.deterministic = 0; }, "sort is value, but must be none unless"},
      {[](Spec& spec) { spec.chain = "hf"; }, "chain is set, but a topk spec"},
      {[](Spec& spec) { spec.ties = SAMPLING_RT_TIES_ALL; },
       "ties is all, but must be first or last for topk"},
      {[](Spec& spec) { spec.op = SAMPLING_RT_OP_SAMPLE; }, "sort is set, but a sample spec"}};
  for (const auto& [change, message] : changes) {
    Spec spec = Spec::topk(SAMPLING_RT_F32, 100, 4, SAMPLING_RT_SORT_VALUE);
    change(spec);
    CHECK_REFUSES(spec.to_json(), message);
  }
}

TEST_CASE("bad topk arguments are refused by name, and nothing is written") {
  const std::vector<float> scores(16);
  const Ids integers(4);
  const sampling_rt_array array = per_row(integers.data());
  Ids indices(8, -2);
  TopKArgs good;
  good.scores = scores.data();
  good.batch = 2;
  good.columns = 8;
  good.indices = indices.data();
  const auto with_table = [&](TopKArgs& args) -> TopKArgs& {
    args.page_table = integers.data();
    args.page_table_height = args.page_table_width = 2;
    return args;
  };
  const std::vector<std::pair<std::function<void(TopKArgs&)>, const char*>> changes{
      {[](auto& args) { args.scores = nullptr; }, "scores is null"},
      {[](auto& args) { args.indices = nullptr; }, "indices is null"},
      {[&](auto& args) { args.values = reinterpret_cast<char*>(indices.data()) + 2; }, "aligned"},
      {[](auto& args) { args.batch = -1; }, "batch is -1"},
      {[](auto& args) { args.columns = 0; }, "columns is 0"},
      {[](auto& args) { args.columns = 8193; }, "columns is 8193, but must be from 1 to 8192"},
      {[](auto& args) { args.k = 5; }, "k is 5, but must be from 1 to 4"},
      {[](auto& args) { args.k = -1; }, "k is -1"},
      {[](auto& args) { args.row_stride = 7; }, "row_stride is 7"},
      {[](auto& args) { args.index_row_stride = 3; }, "index_row_stride is 3"},
      {[](auto& args) { args.value_row_stride = 4; }, "not used without values"},
      {[](auto& args) { args.lengths_by_row = 1; }, "not used without lengths"},
      {[](auto& args) { args.index_dtype = SAMPLING_RT_F32; }, "index_dtype"},
      {[&](auto& args) { args.lengths = per_row(scores.data()); }, "lengths.dtype"},
      {[&](auto& args) { args.lengths = args.ends = array; }, "null when lengths is set"},
      {[](auto& args) { args.rows_per_request = 0; }, "rows_per_request is 0"},
      {[](auto& args) { args.rows_per_request = 2; }, "1 unless lengths"},
      {[](auto& args) { args.rows_per_request = 3; }, "a multiple of rows_per_request"},
      {[](auto& args) { args.page_size = 64; }, "page_table is null"},
      {[&](auto& args) { args.page_table_rows = array; }, "page_table is null"},
      {[&](auto& args) { with_table(args).page_size = 0; }, "page_size is 0"},
      {[&](auto& args) { with_table(args).page_size = 1 << 30; }, "page_table_width is 2"},
      {[&](auto& args) { with_table(args).page_table_height = 1; }, "at least the requests (2)"},
      {[&](auto& args) { with_table(args).page_table_stride = 1; }, "page_table_stride is 1"},
      {[](auto& args) { args.blocks_per_row = 1; }, "0 for a CPU kernel"}};
  const sampling_rt::Kernel kernel =
      runtime().kernel(Spec::topk(SAMPLING_RT_F32, 8, 4), SAMPLING_RT_DEVICE_CPU);
  for (const auto& [change, message] : changes) {
    TopKArgs args = good;
    change(args);
    CHECK_REFUSES(kernel.topk(args), message);
  }
  CHECK_REFUSES(kernel.sample({}), "op is topk, but must be sample");
  CHECK_REFUSES(kernel.audit({}), "op is topk, but must be sample");
  CHECK_REFUSES(runtime().kernel({SAMPLING_RT_F32, 8}, SAMPLING_RT_DEVICE_CPU).topk(good),
                "op is sample, but must be topk");
  good.batch = 0;
  kernel.topk(good);
  CHECK(indices == Ids(8, -2));
}

}  // namespace
}  // namespace srt::test

// The C ABI's guards.
#include <cstring>
#include <functional>
#include <thread>

#include "tests/support/rows.hpp"

namespace srt::test {
namespace {

struct Call {
  std::array<float, 8> logits{1, 2, 3, 4, 4, 3, 2, 1};
  std::array<std::int32_t, 2> tokens{-1, -1};
  sampling_rt::Spec spec{SAMPLING_RT_F32, 4};
  SampleArgs args;

  Call() {
    args.logits = logits.data();
    args.tokens = tokens.data();
    args.batch = 2;
  }

  void run() const { runtime().kernel(spec, SAMPLING_RT_DEVICE_CPU).sample(args); }
};

TEST_CASE("an invalid argument is refused by name before anything is written") {
  const std::vector<std::pair<const char*, std::function<void(Call&)>>> faults{
      {"temperature is -1", [](Call& c) { c.args.temperature = -1; }},
      {"temperature is nan", [](Call& c) { c.args.temperature = kNan; }},
      {"temperature is inf", [](Call& c) { c.args.temperature = kInf; }},
      {"top_p is 0", [](Call& c) { c.args.top_p = 0; }},
      {"top_p is 1.5", [](Call& c) { c.args.top_p = 1.5F; }},
      {"top_p is nan", [](Call& c) { c.args.top_p = kNan; }},
      {"min_p is -0.5", [](Call& c) { c.args.min_p = -0.5F; }},
      {"min_p is 2", [](Call& c) { c.args.min_p = 2; }},
      {"batch is -1", [](Call& c) { c.args.batch = -1; }},
      {"batch is 4294967298", [](Call& c) { c.args.batch = (1L << 32) + 2; }},
      {"draws is 0", [](Call& c) { c.args.draws = 0; }},
      {"draws is 67108864", [](Call& c) { c.args.draws = 1 << 26; }},
      {"row_stride is 3", [](Call& c) { c.args.row_stride = 3; }},
      {"row_stride is -4", [](Call& c) { c.args.row_stride = -4; }},
      {"to fit in memory", [](Call& c) { c.args.row_stride = 1L << 62; }},
      {"logits is null", [](Call& c) { c.args.logits = nullptr; }},
      {"tokens is null", [](Call& c) { c.args.tokens = nullptr; }},
      {"4-byte elements",
       [](Call& c) { c.args.logits = static_cast<const char*>(c.args.logits) + 2; }},
      {"token_dtype is 1", [](Call& c) { c.args.token_dtype = SAMPLING_RT_F32; }},
      {"top_ks.dtype is 1", [](Call& c) { c.args.top_ks = per_row(c.logits.data()); }},
      {"top_ps.dtype is 0", [](Call& c) { c.args.top_ps.data = c.logits.data(); }},
      {"seeds.single is 3", [](Call& c) { c.args.seeds = {c.tokens.data(), SAMPLING_RT_I32, 3}; }},
      {"token_row_stride is 0", [](Call& c) { c.args.token_row_stride = 0; }},
      {"exact_top_k is 2", [](Call& c) { c.args.exact_top_k = 2; }},
      {"blocks_per_row is 1", [](Call& c) { c.args.blocks_per_row = 1; }},
      {"ordinary_launch is 2", [](Call& c) { c.args.ordinary_launch = 2; }},
      {"sampling_rt_sample_args.size is 0", [](Call& c) { c.args.size = 0; }},
      {"no older than its header", [](Call& c) { c.args.size += 8; }},
      {"dtype is 4", [](Call& c) { c.spec.dtype = SAMPLING_RT_F64; }},
      {"op is 0", [](Call& c) { c.spec.op = 0; }},
      {"ties is last, but must be first, all or top_k", [](Call& c) { c.spec.ties = 2; }},
      {"deterministic is 2", [](Call& c) { c.spec.deterministic = 2; }},
  };
  for (const auto& [message, spoil] : faults) {
    Call call;
    spoil(call);
    CHECK_REFUSES(call.run(), message);
    CHECK(call.tokens == std::array{-1, -1});
  }
}

TEST_CASE("a zeroed struct never means greedy") {
  Call call;
  call.args.temperature = call.args.top_p = 0;
  CHECK_REFUSES(call.run(), "top_p is 0");
}

TEST_CASE("turning on a stage that the chain lacks is an error") {
  Call call;
  call.spec.chain = "min_p";
  call.args.top_k = 4;
  call.args.min_p = 0.9F;
  call.run();
  CHECK(call.tokens == std::array{3, 0});
  call.args.top_ps = per_row(call.logits.data());
  CHECK_REFUSES(call.run(), "top_p is set, but the chain \"min_p\" has no such stage");
  call.args.top_k = 3;
  CHECK_REFUSES(call.run(), "top_k is set");
  call.args.temperature = 0;
  CHECK_REFUSES(call.run(), "temperature is set");
}

TEST_CASE("a stride of zero repeats a row") {
  Call call;
  call.args.temperature = 0;
  call.args.row_stride = 0;
  call.run();
  CHECK(call.tokens == std::array{3, 3});
}

TEST_CASE("null pointers give a result, and each thread has its own message") {
  const Call call;
  const sampling_rt_kernel* kernel = nullptr;
  CHECK(sampling_rt_create(nullptr, nullptr) == SAMPLING_RT_INVALID_ARGUMENT);
  CHECK(sampling_rt_get_kernel(nullptr, &call.spec, 0, &kernel, nullptr) ==
        SAMPLING_RT_INVALID_ARGUMENT);
  CHECK(sampling_rt_get_kernel(runtime().get(), nullptr, 0, &kernel, nullptr) ==
        SAMPLING_RT_INVALID_ARGUMENT);
  CHECK(sampling_rt_get_kernel(runtime().get(), &call.spec, -3, &kernel, nullptr) ==
        SAMPLING_RT_INVALID_ARGUMENT);
  CHECK(sampling_rt_prewarm(runtime().get(), &call.spec, nullptr, nullptr) ==
        SAMPLING_RT_INVALID_ARGUMENT);
  CHECK(sampling_rt_get_stats(runtime().get(), nullptr, sizeof(sampling_rt_stats)) ==
        SAMPLING_RT_INVALID_ARGUMENT);
  CHECK(sampling_rt_audit_tokens(&call.spec, &call.args, nullptr) == SAMPLING_RT_INVALID_ARGUMENT);
  CHECK(sampling_rt_sample(nullptr, &call.args, nullptr) == SAMPLING_RT_INVALID_ARGUMENT);
  std::thread([] { sampling_rt_spec_to_json(nullptr, nullptr); }).join();
  CHECK_HAS(sampling_rt_last_error(), "kernel is null");
  sampling_rt_destroy(nullptr);
}

TEST_CASE("an init function writes no more than the size it is given") {
  std::array<unsigned char, sizeof(sampling_rt_spec)> ones{};
  ones.fill(0xff);
  auto spec = std::bit_cast<sampling_rt_spec>(ones);
  sampling_rt_spec_init(&spec, offsetof(sampling_rt_spec, vocab));
  CHECK(spec.op == SAMPLING_RT_OP_SAMPLE);
  CHECK(spec.vocab == -1);
}

TEST_CASE("the audit refuses per-row seeds, which may make rows depend on each other") {
  Call call;
  const std::array<std::uint64_t, 2> seeds{1, 1};
  call.args.seeds = per_row(seeds.data());
  CHECK_REFUSES(runtime().kernel(call.spec, SAMPLING_RT_DEVICE_CPU).audit(call.args),
                "seeds is an array");
}

}  // namespace
}  // namespace srt::test

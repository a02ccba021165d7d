// The kernels on the architectures and the compilers that no test runs them with.
#include "tests/support/modules.hpp"

namespace srt::test {
namespace {

const Spec kHeadline = sample_spec(Dtype::bf16, 151936, 50, true, false, "hf");
const Words kNoSpills{"--ptxas-options=--warn-on-spills", "--ptxas-options=--warning-as-error"};

std::vector<Spec> each_operation() {
  return {kHeadline, with_fields(kHeadline, R"({"op": "filter"})"),
          with_fields(kHeadline, R"({"op": "verify"})"),
          topk_spec(Dtype::f32, 1 << 22, 2048, true, Sort::ascending)};
}

std::string compiled(const Spec& spec, int arch, const Words& options = {},
                     const std::optional<std::string>& nvrtc = {}) {
  return jit::Recipe(spec, arch, {.options = jit::default_options() + options})
      .compile(driver::Nvrtc(nvrtc));
}

bool has_its_kernel(const std::string& cubin, const Spec& spec) {
  return cubin.starts_with("\177ELF") && has(cubin, "sampling_rt_" + std::string(name_of(spec.op)));
}

TEST_CASE("each operation compiles for sm_80 and sm_100") {
  for (const int arch : {80, 100}) {
    for (const Spec& spec : each_operation()) CHECK(has_its_kernel(compiled(spec, arch), spec));
  }
}

TEST_CASE(
    "each operation compiles for sm_89 and sm_120, with registers for the one block that fits") {
  for (const int arch : {89, 120}) {
    for (const Spec& spec : each_operation()) {
      // `verify` has all the registers that a block can have on every target, and may want more.
      CHECK(
          has_its_kernel(compiled(spec, arch, spec.op == Op::verify ? Words{} : kNoSpills), spec));
    }
  }
}

// Once ptxas cannot prove that warps stay whole, these spill about 220 and 880 bytes.
TEST_CASE("on sm_90 the sampler keeps its uniform registers, and so spills little") {
  const auto spilled_bytes = [](const Spec& spec) {
    const std::string message = message_of([&] { return compiled(spec, 90, kNoSpills); });
    if (message == "nothing was thrown") return 0;
    const std::string_view before = "'sampling_rt_sample', ";
    REQUIRE(has(message, "Registers are spilled"));
    if (!has(message, before)) return 0;  // Only a function that it calls has spilled.
    return std::stoi(message.substr(message.find(before) + before.size()));
  };
  CHECK(spilled_bytes(kHeadline) < 100);
  const char* features = R"({"bitmask": true, "logit_bias": true, "penalties": true})";
  CHECK(spilled_bytes(with_fields(kHeadline, features)) < 650);
}

TEST_CASE("the extreme specs compile") {
  const std::vector<std::pair<int, Spec>> wanted{
      {80, sample_spec(Dtype::f16, 1, 0, false, true, "mlx")},
      {80, topk_spec(Dtype::f16, 1 << 22, 8192, true, Sort::value)},
      {86, topk_spec(Dtype::bf16, 1 << 22, 8192, false, Sort::none)},
      {100, topk_spec(Dtype::f32, 8192, 1, true, Sort::ascending)},
      {90, sample_spec(Dtype::f32, 1 << 22, 1024, true, false, "temperature")},
      {100, with_fields(sample_spec(Dtype::bf16, 50257, 50, true, false, "hf"),
                        R"({"op": "filter", "input": "probs", "bitmask": true})")},
      {86, with_fields(sample_spec(Dtype::f16, 270336, 1024, true, false, "hf"),
                       R"({"op": "verify", "logit_bias": true, "penalties": true})")},
      {86, with_fields(sample_spec(Dtype::bf16, 1 << 20, 1024, true, false, "hf"),
                       R"({"sharded": true, "logit_bias": true, "kept": true})")},
      {80, with_fields(sample_spec(Dtype::f32, 1 << 20, 0, true, false, "hf"),
                       R"({"penalties": true, "logprobs": "raw"})")},
      {86, with_fields(sample_spec(Dtype::f32, 1 << 20, 1024, true, false, "hf"),
                       R"({"op": "score", "logprobs": "scaled", "bans": true, "entropy": true,
                           "kept": true, "gradient": true})")}};
  for (const auto& [arch, spec] : wanted) CHECK(has_its_kernel(compiled(spec, arch), spec));
}

TEST_CASE("no load is non-coherent, since the kernel before may still be writing") {
  // With line numbers a cubin holds the text of its PTX.
  for (const Spec& spec :
       {with_fields(kHeadline, R"({"op": "verify", "bitmask": true, "logit_bias": true})"),
        each_operation().back()}) {
    const std::string cubin = compiled(spec, 90, {"-lineinfo"});
    CHECK((has(cubin, "ld.global.v4") && !has(cubin, "ld.global.nc")));
  }
}

TEST_CASE("one kernel can use both the sampler and the selector") {
  jit::Ingredients ingredients;
  std::ranges::find(ingredients.sources, "sample.cu", &driver::SourceFile::name)->text = R"(
    #include "sampler/sampler.cuh"
    #include "topk/list.cuh"
    using namespace srt;
    struct Policy {
      static constexpr u32 kResidentBlocks = 1;
      static constexpr bool kKeepsCut = true, kKeepsTileMaxima = false;
    };
    struct Storage {
      sampler::RowStorage row;
      union { sampler::ScratchStorage scratch; topk::Histogram histogram; };
    };
    extern "C" __global__ void sampling_rt_sample(SampleParams params) {
      Storage& s = ptx::dynamic_shared<Storage>();
      const sampler::Sampler<Policy> sampler(s.row, s.scratch);
      const sampler::Row row = sampler.begin(params, 0);
      const u32 token = sampler.choose(row, sampler.scan(row), {1, true});
      const topk::Window before(static_cast<const char*>(params.logits), token);
      topk::Scale(topk::Scale::probe(before), 0.5F).count(s.histogram, before.at(threadIdx.x));
      params.write_token(0, threadIdx.x, s.histogram.find(topk::Team::of_block(), 1).index);
    })";
  const Spec spec = spec_with(1000, 50);
  CHECK(has_its_kernel(jit::Recipe(spec, 90, ingredients).compile(driver::Nvrtc({})), spec));
}

TEST_CASE("NVRTC 12 compiles the sampler") {
  CHECK(has_its_kernel(compiled(kHeadline, 90, {}, require_nvrtc_12_8()), kHeadline));
}

TEST_CASE("an architecture that NVRTC does not know takes the nearest lower minor version") {
  Site site;
  site.settings.nvrtc = require_nvrtc_12_8();
  for (const auto& [arch, lower] : {std::pair{103, 100}, {121, 120}}) {
    CHECK(site.modules().get(spec_with(10), {arch, 13000}).origin == jit::Origin::built);
    CHECK((site.log().back()["arch"] == arch_name(arch) &&
           site.log().back()["served_arch"] == arch_name(lower)));
    CHECK(site.modules().get(spec_with(10), {arch}).origin == jit::Origin::disk);
    CHECK(site.modules().get(spec_with(10), {lower}).origin == jit::Origin::disk);
  }
  CHECK_HAS(cli({"report", site.folder / "log.jsonl"}).out, "served by sm_100");
  CHECK_HAS(cli({"prewarm", "--op", "topk", "--dtype", "f32", "--vocab", "9", "--k", "1",
                 "--cache-dir", site.folder / "cache"},
                with_gpus("103") + Words{"SAMPLING_RT_NVRTC=" + require_nvrtc_12_8()})
                .err,
            "for sm_103, as sm_100");
  CHECK_HAS(
      cli({"doctor"}, with_gpus("121") + Words{"SAMPLING_RT_NVRTC=" + require_nvrtc_12_8()}).out,
      "can sample on the GPU");
}

TEST_CASE("a cached module of a lower minor version serves a GPU that it fits") {
  const Spec small = topk_spec(Dtype::f32, 1 << 22, 64, true, Sort::ascending);
  const Spec large = topk_spec(Dtype::f32, 1 << 22, 8192, true, Sort::ascending);
  Site site;
  const auto arch_served = [&](const Spec& spec, jit::Target target) {
    return site.modules({}).get(spec, target).module->arch;
  };
  for (const Spec& spec : {small, large}) arch_served(spec, {80});
  site.settings.no_compile = true;
  CHECK(arch_served(small, {86, 13000}) == 80);
  CHECK(site.modules({}).stored(small, 89));
  // sm_80's list for this k takes 112 KiB, and a block of sm_86 has 99.
  CHECK_REFUSES(arch_served(large, {86, 13000}), "--arch sm_86");
  for (const int other : {87, 90}) CHECK_REFUSES(arch_served(small, {other, 13000}), "not cached");

  site.settings.no_compile = false;
  CHECK(arch_served(small, {86, 13000}) == 80);
  CHECK(arch_served(small, {86}) == 86);  // A prewarm builds the architecture's own.
  CHECK(arch_served(small, {89, 13000}) == 86);
}

}  // namespace
}  // namespace srt::test

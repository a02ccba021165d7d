#include "tests/support/modules.hpp"

#include <latch>
#include <set>

#include "common/parallel.hpp"
#include "tests/support/catch.hpp"

namespace srt::test {
namespace {

using jit::Origin;

TEST_CASE("dtype, vocab, k and determinism each change the machine code") {
  const std::vector<Spec> specs{sample_spec(Dtype::bf16, 4096, 50, true, false, "hf"),
                                sample_spec(Dtype::f16, 4096, 50, true, false, "hf"),
                                sample_spec(Dtype::bf16, 4104, 50, true, false, "hf"),
                                sample_spec(Dtype::bf16, 4096, 0, true, false, "hf"),
                                sample_spec(Dtype::bf16, 4096, 500, true, false, "hf"),
                                sample_spec(Dtype::bf16, 4096, 50, false, false, "hf"),
                                sample_spec(Dtype::bf16, 4096, 50, true, false, "hf")};
  const Site site;
  const driver::Nvrtc compiler(site.settings.nvrtc);
  std::vector<std::string> cubins(specs.size());
  parallel_for(specs.size(),
               [&](std::size_t i) { cubins[i] = jit::Recipe(specs[i], 90, {}).compile(compiler); });
  CHECK((cubins.front() == cubins.back()));  // So a difference is the spec's doing.
  CHECK(std::set(cubins.begin(), cubins.end()).size() == specs.size() - 1);
}

TEST_CASE("the key covers the spec, every source file, the options, the architecture and NVRTC") {
  std::vector<std::string> keys;
  const auto add = [&](const Spec& spec, int arch = 90, const jit::Ingredients& ingredients = {},
                       int nvrtc = 13000) {
    keys.push_back(jit::Recipe(spec, arch, ingredients).address(nvrtc).key.hex());
  };
  const Spec spec = spec_with(1000);
  for (const Spec& other : {spec, spec_with(1001), spec_with(1000, 5),
                            sample_spec(Dtype::f16, 1000, 0, true, false, "hf"),
                            sample_spec(Dtype::bf16, 1000, 0, false, false, "hf"),
                            sample_spec(Dtype::bf16, 1000, 0, true, true, "hf"),
                            sample_spec(Dtype::bf16, 1000, 0, true, false, "vllm")}) {
    add(other);
  }
  add(spec, 80);
  add(spec, 90, {}, 12090);
  add(spec, 90, {.options = {"--std=c++20"}});
  REQUIRE(jit::embedded_sources().size() > 10);
  for (std::size_t i = 0; i < jit::embedded_sources().size(); ++i) {
    jit::Ingredients changed;
    CHECK(changed.sources[i].text == read_file("kernels/" + changed.sources[i].name));
    changed.sources[i].text.back() = ' ';
    add(spec, 90, changed);
  }
  CHECK(std::set(keys.begin(), keys.end()).size() == keys.size());
}

TEST_CASE("a module comes from the compiler, then from memory, then from disk") {
  const Site site;
  jit::Modules first = site.modules();
  const jit::Served built = first.get(spec_with(10, 3), {90});
  CHECK(built.origin == Origin::built);
  CHECK(first.get(spec_with(10, 7), {90}).origin == Origin::memory);
  jit::Modules second = site.modules();
  const jit::Served read = second.get(spec_with(10, 3), {90});
  CHECK(read.origin == Origin::disk);
  CHECK((read.module->cubin == built.module->cubin));
  CHECK(second.get(spec_with(10, 3), {80}).origin == Origin::built);
  CHECK(site.entries().size() == 2);

  CHECK(first.counters().built == 1);
  CHECK(first.counters().reused_from_memory == 1);
  CHECK(first.counters().compile_seconds > 0);
  CHECK(second.counters().reused_from_disk == 1);
  REQUIRE(site.events() == Words{"built", "reused", "reused", "built"});
  const Json line = site.log()[2];
  CHECK(line["from"] == "disk");
  CHECK(line["key"] == built.module->key.hex());
  CHECK(line["arch"] == "sm_90");
  CHECK(line["spec"]["vocab"] == 10);
  CHECK(line["duration_ms"] > 0);
}

TEST_CASE("many threads that ask for two specs cause two compiles") {
  const Site site;
  jit::Modules modules = site.modules();
  std::latch start(16);
  std::array<const jit::Module*, 16> got{};
  const auto ask = [&](std::size_t i) {
    start.arrive_and_wait();
    got.at(i) = modules.get(spec_with(i % 2 == 0 ? 10 : 11), {90}).module;
  };
  parallel_for(16, ask, 16);
  CHECK(std::set(got.begin(), got.end()).size() == 2);
  CHECK(modules.counters().built == 2);
  CHECK(modules.counters().reused_from_memory == 14);
  CHECK(site.log().size() == 16);
}

TEST_CASE("a failed compile gives NVRTC's log, is counted, and is not remembered") {
  const Site site;
  jit::Modules modules = site.modules(tiny_kernel("no_such_name();"));
  CHECK_REFUSES(modules.get(spec_with(10), {90}),
                "sample.cu(3): error: identifier \"no_such_name\" is undefined");
  CHECK_REFUSES(modules.get(spec_with(10), {90}), "no_such_name");
  CHECK_REFUSES(modules.get(spec_with(10), {999}), "cannot compile for sm_999; it knows sm_80");
  CHECK(modules.counters().failed == 3);
  CHECK(site.events() == Words{"failed", "failed", "failed"});
}

TEST_CASE("a truncated, altered, emptied or swapped entry is rebuilt and counted") {
  const Site site;
  site.modules().get(spec_with(10), {90});
  const std::string path = site.entries()[0];
  const std::string good = read_file(path);
  std::string altered = good;
  altered[good.size() / 2] ^= 1;
  const Site other;
  other.modules().get(spec_with(11), {90});
  for (const std::string& bad :
       {good.substr(0, good.size() - 1), altered, std::string(), read_file(other.entries()[0])}) {
    write_file(path, bad);
    jit::Modules modules = site.modules();
    CHECK(modules.get(spec_with(10), {90}).origin == Origin::built);
    CHECK(modules.counters().damaged == 1);
    CHECK((read_file(path) == good));
  }
}

TEST_CASE("without a usable cache folder there is one warning, and modules stay in memory") {
  for (const bool has_folder : {true, false}) {
    Site site;
    site.settings.cache_dir = write_file(site.folder / "file", "") + "/cache";
    if (!has_folder) site.settings.cache_dir.reset();
    jit::Modules modules = site.modules();
    for (const std::int64_t vocab : {10, 11, 10}) modules.get(spec_with(vocab), {90});
    CHECK(site.events() == Words{"warning", "built", "built", "reused"});
  }
}

TEST_CASE("a driver that is older than NVRTC is refused with both versions and the remedy") {
  CHECK_REFUSES(
      jit::check_driver_runs(13000, 12040),
      "the driver runs CUDA 12.4 and cannot load what NVRTC 13.0 compiles; upgrade the driver");
  CHECK_NOTHROW(jit::check_driver_runs(12090, 12000));
  CHECK_REFUSES(Site().modules().get(spec_with(10), {90, 11080}), "CUDA 11.8");
}

}  // namespace
}  // namespace srt::test

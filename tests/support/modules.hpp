// A JIT runtime whose kernel is tiny, so that real compiles take a moment.
#pragma once

#include "common/text.hpp"
#include "jit/modules.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/files.hpp"
#include "tests/support/specs.hpp"

namespace srt::test {

inline jit::Ingredients tiny_kernel(const std::string& statement = "") {
  jit::Ingredients ingredients;
  for (driver::SourceFile& file : ingredients.sources) {
    if (file.name != "sample.cu") continue;
    file.text =
        "#include \"config.hpp\"\nextern \"C\" __global__ void tiny(unsigned* out) {\n*out = "
        "srt::Config::kVocab;" +
        statement + "}\n";
  }
  return ingredients;
}

inline Spec spec_with(std::int64_t vocab, std::int64_t k = 0) {
  return sample_spec(Dtype::bf16, vocab, k, true, false, "hf");
}

/// The path of NVRTC 12.8, which torch's cu128 wheels bring. Without one the test is skipped.
inline std::string require_nvrtc_12_8() {
  const std::optional<std::string> path = environment("SAMPLING_RT_TEST_NVRTC_12_8");
  if (!path) skip("SAMPLING_RT_TEST_NVRTC_12_8 does not name a libnvrtc.so.12");
  return *path;
}

/// A cache folder and a log file that several runtimes can share, as processes would.
struct Site {
  TemporaryFolder folder;
  jit::Settings settings = [this] {
    jit::Settings made;
    made.cache_dir = folder / "cache";
    made.log_file = folder / "log.jsonl";
    made.log_level = "off";
    return made;
  }();

  [[nodiscard]] jit::Modules modules(jit::Ingredients ingredients = tiny_kernel()) const {
    return jit::Modules(settings, std::move(ingredients));
  }
  [[nodiscard]] cache::Store store() const { return cache::Store(folder / "cache"); }
  [[nodiscard]] Words entries() const { return files_under(folder / "cache", ".module"); }
  [[nodiscard]] std::vector<Json> log() const { return read_lines(folder / "log.jsonl"); }
  [[nodiscard]] Words events() const {
    Words names;
    for (const Json& line : log()) names.push_back(line["event"]);
    return names;
  }
};

}  // namespace srt::test

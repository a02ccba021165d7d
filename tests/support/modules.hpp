// A JIT runtime whose kernel is tiny, so that real compiles take a moment.
#pragma once

#include "jit/modules.hpp"
#include "tests/support/files.hpp"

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

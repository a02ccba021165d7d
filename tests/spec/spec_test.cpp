#include "spec/spec.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "common/text.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/specs.hpp"

namespace srt::test {
namespace {

TEST_CASE("orders that mean the same have one canonical chain") {
  CHECK(name_of(parse_chain("temperature,top_k,top_p,min_p")) == "hf");
  CHECK(name_of(parse_chain("top_k, temperature, Top-P, min_p")) == "hf");
  CHECK(name_of(parse_chain("temperature,\ttop_k,\n  top_p,min_p\r\n")) == "hf");
  CHECK(name_of(parse_chain("temperature,top_k,min_p,top_p")) == "vllm");
  CHECK(name_of(parse_chain("temperature,top_p,min_p,top_k")) == "joint");
  CHECK(name_of(parse_chain("top_p,top_k,min_p,temperature")) == "mlx");
  CHECK(name_of(parse_chain("LLAMACPP")) == "llamacpp");
  CHECK(name_of(parse_chain("top_k,temperature")) == "temperature,top_k");
  CHECK(name_of(parse_chain("min_p,temperature")) == "min_p,temperature");

  // Temperature, top-p and min-p have 6 orders, and top-k comes before or after top-p.
  std::set<std::string> names;
  std::vector<std::string> stages{"min_p", "temperature", "top_k", "top_p"};
  do {
    const Chain chain =
        parse_chain(stages[0] + "," + stages[1] + "," + stages[2] + "," + stages[3]);
    CHECK((parse_chain(name_of(chain)) == chain));
    names.insert(name_of(chain));
  } while (std::ranges::next_permutation(stages).found);
  CHECK(names.size() == 12);
}

TEST_CASE("a chain with an unknown or repeated stage is refused") {
  for (const char* text : {"", "top_q", "top_k,", "hf,top_k"})
    CHECK_REFUSES(parse_chain(text), "hf, vllm, joint");
  CHECK_REFUSES(parse_chain("top_k,top_k"), "top_k only once");
  CHECK_REFUSES(parse_chain("\x1b[2J\n"), R"("\u001b[2J\n")");
}

TEST_CASE("k is rounded to its bucket, and to 0 where top-k cannot be on") {
  const auto bucket = [](std::int64_t k, const char* chain = "hf") {
    return sample_spec(Dtype::f32, 32000, k, true, false, chain).k;
  };
  CHECK(std::vector{bucket(0), bucket(1), bucket(64), bucket(65), bucket(31999), bucket(32000)} ==
        std::vector<u32>{0, 64, 64, 1024, 1024, 0});
  CHECK(bucket(50, "top_p") == 0);
  CHECK_REFUSES(bucket(-1), "k is -1");
}

TEST_CASE("a spec's JSON is canonical") {
  CHECK(
      one_line(to_json(
          sample_spec(Dtype::bf16, 151936, 50, false, true, "top_k,temperature,top_p,min_p"))) ==
      R"({"op":"sample","dtype":"bf16","vocab":151936,"k":64,"deterministic":false,"chain":"hf","ties":"all"})");
  CHECK(sample_spec(Dtype::f32, 9, 0, true, true, "temperature,min_p").ties == Ties::first);
}

/// The chain of a spec with these fields, with every stage spelled out.
std::string stages_of(const std::string& fields) {
  const Spec spec = spec_from_json(parse_json(R"({"dtype":"f32","vocab":9,)" + fields + "}"));
  CHECK((spec_from_json(to_json(spec)) == spec));
  std::string names;
  for (const Stage stage : spec.chain) names += std::string(name_of(stage)) + " ";
  return names;
}

TEST_CASE("an extra stage takes its place in a preset, and any other chain must list it") {
  CHECK(stages_of(R"("eta_cutoff":true,"typical_p":true)") ==
        "temperature top_k top_p min_p typical_p eta_cutoff ");
  CHECK(stages_of(R"("chain":"llamacpp","xtc":true,"typical_p":true,"top_n_sigma":true)") ==
        "top_n_sigma top_k typical_p top_p min_p xtc temperature ");
  CHECK(stages_of(R"("chain":"xtc,top_k,dynatemp,temperature")") ==
        "xtc top_k dynatemp temperature ");
  CHECK_REFUSES(stages_of(R"("chain":"vllm","xtc":true)"), "xtc is on, but the chain");
  // This order means the same as hf only until the temperature depends on what top-k has kept.
  CHECK_REFUSES(stages_of(R"("chain":"top_k,temperature,top_p,min_p","dynatemp":true)"),
                "dynatemp is on");
  CHECK_REFUSES(stages_of(R"("chain":"temperature,dynatemp")"), "temperature after dynatemp");
  CHECK_REFUSES(stages_of(R"("input":"probs","typical_p":true)"), "input is probs");
}

TEST_CASE("the vocabulary is from 1 to 2^22") {
  for (const std::int64_t vocab : {0L, -5L, (1L << 22) + 1, (1L << 32) + 7}) {
    CHECK_REFUSES(sample_spec(Dtype::f32, vocab, 0, true, false, "hf"),
                  "vocab is " + std::to_string(vocab));
  }
}

TEST_CASE("a block's shared memory fits every GPU at every vocabulary") {
  for (u32 vocab = 1; vocab <= 1U << 22; vocab += 1021) {
    const bool has_tables = vocab <= kMaxVocabWithTables;
    for (const bool edits : {false, has_tables}) {
      for (const bool drafts : {false, true}) {
        const SamplerShape shape{vocab,
                                 1024,
                                 edits,
                                 has_tables,
                                 has_tables,
                                 has_tables && drafts,
                                 has_tables && !drafts,
                                 has_tables,
                                 edits};
        REQUIRE(shape.shared_bytes() <= 99 * 1024);
      }
    }
  }
}

TEST_CASE("dtypes and architectures are read as people write them") {
  for (const char* text : {"bf16", "BF16", "bfloat16", "torch.bfloat16"})
    CHECK(parse_dtype(text) == Dtype::bf16);
  for (const char* text :
       {"sm_90", "sm90", "SM_90", "90", "9.0", "9.0a", "sm_90a", "9.0+PTX", "9.0a+PTX"})
    CHECK(parse_arch(text) == 90);
  CHECK(parse_arch("12.0") == 120);
  CHECK_REFUSES(parse_dtype("int8"), "f32, f16 or bf16");
  CHECK_REFUSES(parse_arch("sm_75"), "sm_80 or newer");
  for (const char* text : {"", "compute_90", "sm_90b", "a", "sm_99999999999"})
    CHECK_REFUSES(parse_arch(text), "such as sm_90");
}

}  // namespace
}  // namespace srt::test

#include "spec/manifest.hpp"

#include <set>

#include "common/text.hpp"
#include "common/units.hpp"
#include "tests/support/catch.hpp"

namespace srt::test {
namespace {

std::set<std::string> modules_of(const std::string& text) {
  std::set<std::string> modules;
  for (const Wanted& one : read_manifest(text)) {
    modules.insert(describe_spec(to_json(spec_from_json(one.spec))) + " " +
                   (one.arch.is_null() ? "none" : arch_name(arch_from_json(one.arch))));
  }
  return modules;
}

TEST_CASE("a manifest's lists multiply out") {
  const auto modules = modules_of(R"({"arch": ["sm_80", "sm_90"], "specs": [
      {"op": "sample", "dtype": ["bf16", "f32"], "vocab": 151936, "k": [0, 50]},
      {"dtype": "f16", "vocab": 7, "chain": "top_p,temperature", "ties": "all", "deterministic": false, "arch": 100}]})");
  CHECK(modules.size() == 9);
  CHECK(modules.contains(
      "sample f32 vocab=151936 k=64 deterministic=true chain=hf ties=first sm_80"));
  CHECK(modules.contains(
      "sample f16 vocab=7 k=0 deterministic=false chain=top_p,temperature ties=all sm_100"));
}

TEST_CASE("a manifest is read as people save it") {
  CHECK(
      modules_of(
          "\xef\xbb\xbf\r\n{\"specs\":\r\n\r\n"
          R"([{"op": "Sample", "dtype": ["BF16", " bfloat16 "], "vocab": [32000, "32000", 32000.0, 3.2e4],
                        "deterministic": [true, "True"], "arch": ["sm90", "9.0", 9.0, 90]}]})"
          "\r\n") ==
      std::set<std::string>{
          "sample bf16 vocab=32000 k=0 deterministic=true chain=hf ties=first sm_90"});
}

TEST_CASE("a fault in a manifest is named") {
  const auto spec = [](const std::string& fields) {
    return R"({"specs": [{"dtype": "f32", )" + fields + "}]}";
  };
  std::string many = "[1";
  for (int i = 2; i <= 100; ++i) many.append(",").append(std::to_string(i));
  many += "]";
  const std::vector<std::pair<std::string, const char*>> manifests{
      {spec(R"("vocab_size": 5)"),
       R"(specs[0]: unknown field "vocab_size"; did you mean "vocab"?)"},
      {spec(R"("vocab": 5, "determinstic": true)"), R"(did you mean "deterministic"?)"},
      {spec(R"("vocab": 5, "top_k": 5)"), R"(did you mean "k"?)"},
      {R"({"spec": []})", R"(did you mean "specs"?)"},
      {R"({"specs": []})", "at least one spec"},
      {R"({"specs": [3]})", "a spec is 3"},
      {R"({"version": 2, "specs": []})", "version is 2"},
      {"[]", "must be an object"},
      {spec(R"("vocab": 5,)"), "line 1, column"},
      {spec(R"("vocab": 5, "vocab": 6)"), R"(the field "vocab" twice)"},
      {spec(R"("vocab": [])"), "an empty list"},
      {spec(R"("k": 5)"), "vocab is missing"},
      {spec(R"("vocab": 5.5)"), "a whole number"},
      {spec(R"("vocab": true)"), "a whole number"},
      {spec(R"("vocab": 5, "k": null)"), "k is null"},
      {spec(R"("vocab": 5, "op": "sort")"), R"(op is "sort")"},
      {spec(R"("vocab": 5, "chain": ")" + std::string(300, 'x') + "\""), "at most 256 bytes"},
      {spec(R"("vocab": )" + many + R"(, "k": )" + many + R"(, "ties": ["first", "all"])"),
       "more than 10000 modules"},
      {std::string(100000, '['), "nested more than 8 deep"},
      {std::string(kLargestManifest + 1, ' '), "larger than 1 MiB"},
      {std::string("\xff\xfe{\0}\0", 6), "UTF-16"},
  };
  for (const auto& manifest : manifests) CHECK_REFUSES(modules_of(manifest.first), manifest.second);
}

TEST_CASE("sizes, times and switches are read as people write them") {
  CHECK(parse_size("x", "1.5 GiB") == 3U << 29);
  CHECK(parse_size("x", "512m") == 1U << 29);
  CHECK(parse_size("x", "2GB") == 2000000000);
  CHECK(parse_duration("x", "2d").count() == 172800);
  CHECK(parse_duration("x", "0.5").count() == 0.5);
  CHECK((parse_switch("x", "True") && !parse_switch("x", "0")));
  for (const char* text : {"", "-1", "nan", "inf", "1,5G", "1X", "99999999999T"})
    CHECK_REFUSES(parse_size("x", text), "such as 512MiB");
  CHECK_REFUSES(parse_duration("x", "3 months"), "such as 90s");
  CHECK_REFUSES(parse_switch("x", "2"), "x is \"2\"");
}

}  // namespace
}  // namespace srt::test

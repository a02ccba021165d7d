// What release 0.1.0 wrote still means what it meant.
#include <set>

#include "spec/manifest.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/modules.hpp"

namespace srt::test {
namespace {

const std::string kRelease = "tests/release/0.1.0/";

/// A site whose cache is a copy of the release's, which has a `topk` and a `sample` module.
struct Upgraded : Site {
  Upgraded() {
    std::filesystem::copy(kRelease + "cache", folder / "cache",
                          std::filesystem::copy_options::recursive);
  }

  [[nodiscard]] Json run(const Words& words) const {
    return Json::parse(cli(words + Words{"--json", "--cache-dir", folder / "cache"}).out);
  }
};

TEST_CASE("a released cache lists, verifies and prunes") {
  const Upgraded site;
  std::set<std::string> listed;
  const Json entries = site.run({"cache", "ls"})["entries"];
  for (const Json& entry : entries)
    listed.insert(describe_spec(entry["spec"]) + entry["arch"].dump() + entry["compiler"].dump());
  CHECK(listed ==
        std::set<std::string>{
            R"(sample bf16 vocab=9 k=0 deterministic=true chain=hf ties=first"sm_80""nvrtc 13.0")",
            R"(topk f32 vocab=8192 k=3 deterministic=true sort=ascending"sm_90""nvrtc 13.0")"});
  const Json verified = site.run({"cache", "verify"});
  CHECK((verified["checked"] == 2 && verified["damaged"] == 0));
  CHECK(site.run({"cache", "prune"})["kept"] == 2);
  CHECK(site.run({"cache", "prune", "--max-size", "120KB"})["removed"] == 1);
  CHECK(site.entries().size() == 1);
}

TEST_CASE("a released module is known as one from other source, and is kept beside the new one") {
  const Upgraded site;
  CHECK(site.modules().get(spec_with(9), {80}).origin == jit::Origin::built);
  CHECK(site.log().back()["reasons"][0] == "source");
  CHECK(site.entries().size() == 3);
}

TEST_CASE("a released log gives the report that it gave") {
  const Json released = Json::parse(read_file(kRelease + "report.json"));
  const Json today = Upgraded().run({"report", kRelease + "log.jsonl"});
  Json lost = Json::array();  // Fields may be added.
  for (const Json& change : Json::diff(released, today)) {
    if (change["op"] != "add") lost.push_back(change);
  }
  CHECK(lost == Json::array());
  CHECK(today["modules"].size() == 7);
}

TEST_CASE("a released manifest names the modules that it named") {
  const Json specs = Json::parse(read_file(kRelease + "manifest.json"))["specs"];
  Json modules = Upgraded().run({"prewarm", kRelease + "manifest.json", "--check"})["modules"];
  Json named = Json::array();
  for (Json& module : modules) named.emplace_back(module["spec"])["arch"] = module["arch"];
  CHECK(named == specs);
}

TEST_CASE("every chain of the released stages keeps its canonical form") {
  std::ifstream file(kRelease + "chains.txt");
  int chains = 0;
  for (std::string given, chain, k, ties; file >> given >> chain >> k >> ties; ++chains) {
    const Json spec = to_json(spec_from_json(
        {{"dtype", "f32"}, {"vocab", 99}, {"k", 5}, {"ties", "all"}, {"chain", given}}));
    CHECK(Words{spec["chain"], spec["k"].dump(), spec["ties"]} == Words{chain, k, ties});
  }
  CHECK(chains == 64);
}

}  // namespace
}  // namespace srt::test

// What `sampling-rt cache` does, through the C++ header.
#include <cmath>
#include <sampling_rt/sampling_rt.hpp>

#include "common/json.hpp"
#include "tests/support/modules.hpp"

namespace srt::test {
namespace {

TEST_CASE("a program lists, checks and prunes a cache, with no runtime") {
  const TemporaryFolder folder;
  const std::string path = folder / "cache";
  sampling_rt::Options options;
  options.cache_dir = path.c_str();
  const auto described = [&] { return Json::parse(sampling_rt::describe_cache(options)); };
  CHECK(one_line(described()["folders"]) ==
        one_line(Json::array({{{"path", path}, {"readonly", false}, {"exists", false}}})));

  jit::Modules modules(jit::with_environment({.cache_dir = path}), tiny_kernel());
  for (const std::int64_t vocab : {100, 200}) modules.get(spec_with(vocab), {90});
  const Json entries = described()["entries"];
  REQUIRE(entries.size() == 2);
  CHECK(entries[0]["spec"]["vocab"].get<int>() + entries[1]["spec"]["vocab"].get<int>() == 300);
  write_file(entries[0]["path"], "cut short");
  const Json after_damage = described()["entries"];
  CHECK(after_damage[0].contains("damage") != after_damage[1].contains("damage"));

  sampling_rt::PruneArgs args;
  const auto pruned = [&] { return Json::parse(sampling_rt::prune_cache(args, options)); };
  CHECK(pruned()["kept"].get<int>() == 2);
  args.max_age_seconds = 3600;
  CHECK(pruned()["kept"].get<int>() == 2);
  args.max_bytes = 0;
  CHECK(pruned()["removed"].get<int>() == 2);
  CHECK(described()["entries"].empty());

  args.max_age_seconds = NAN;
  CHECK_REFUSES(pruned(), "max_age_seconds is nan");
  args.max_bytes = -2;
  CHECK_REFUSES(pruned(), "max_bytes is -2");
}

}  // namespace
}  // namespace srt::test

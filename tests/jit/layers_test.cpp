// Read-only layers, no-compile mode, the size cap, and trust.
#include <sys/stat.h>
#include <unistd.h>

#include <map>

#include "common/text.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/modules.hpp"

namespace srt::test {
namespace {

using namespace std::chrono_literals;

/// Every path under a folder, with when it last changed in any way.
std::map<std::string, std::pair<long, long>> change_times(const std::string& folder) {
  std::map<std::string, std::pair<long, long>> times;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    struct stat status{};
    ::lstat(entry.path().c_str(), &status);
    times[entry.path()] = {status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
  }
  return times;
}

/// Stores an entry as another NVRTC would have, with a payload that tells which it is.
void plant(const Site& site, const Spec& spec, int nvrtc) {
  const jit::Recipe recipe(spec, 90, tiny_kernel());
  site.store().save(recipe.address(nvrtc), {one_line(recipe.description(nvrtc)),
                                            std::to_string(spec.k) + "/" + std::to_string(nvrtc)});
}

TEST_CASE("read-only layers are searched first and never written") {
  const Site image;
  for (const std::int64_t vocab : {10, 11}) image.modules().get(spec_with(vocab), {90});
  const std::string damaged = image.store().path_of(
      jit::Recipe(spec_with(11), 90, tiny_kernel()).address(image.modules().compiler().version()));
  write_file(damaged, "spoilt");
  const auto before = change_times(image.folder.path());

  Site host;
  host.settings.readonly_dirs = {host.folder / "not mounted", image.folder / "cache"};
  jit::Modules modules = host.modules();
  CHECK(modules.get(spec_with(10), {90}).origin == jit::Origin::disk);
  CHECK_FALSE(std::filesystem::exists(host.folder / "cache"));
  CHECK(modules.get(spec_with(11), {90}).origin == jit::Origin::built);
  CHECK(host.events() == Words{"warning", "reused", "damaged", "built"});
  CHECK(host.modules().get(spec_with(11), {90}).origin == jit::Origin::disk);
  CHECK(change_times(image.folder.path()) == before);
}

TEST_CASE("in no-compile mode a miss is a logged failure that gives the prewarm command") {
  Site site;
  site.modules(tiny_kernel("*out += 1;")).get(spec_with(10), {90});
  site.settings.no_compile = true;
  CHECK_REFUSES(site.modules().get(spec_with(100, 7), {90}),
                "sampling-rt prewarm --op sample --dtype bf16 --vocab 100 --k 64 --deterministic "
                "true --chain hf --ties first --arch sm_90");
  CHECK_REFUSES(site.modules().get(spec_with(10), {90}), "another version of this library");
  CHECK(site.events() == Words{"built", "failed", "failed"});
}

TEST_CASE(
    "no-compile mode needs no NVRTC, and takes the nearest k and the newest compiler that the "
    "driver runs") {
  Site site;
  site.settings.no_compile = true;
  site.settings.nvrtc = "./no-such-library.so";
  const auto served = [&](std::int64_t k, int driver) {
    return site.modules().get(spec_with(5000, k), {90, driver}).module->cubin;
  };
  plant(site, spec_with(5000, 0), 13010);
  CHECK(served(50, 13000) == "0/13010");
  CHECK(site.log().back()["served_k"] == 0);
  CHECK(site.log().back()["spec"]["k"] == 64);
  CHECK_REFUSES(served(0, 12040), "from NVRTC 13.1, which this driver, for CUDA 12.4, cannot load");

  plant(site, spec_with(5000, 0), 12080);
  plant(site, spec_with(5000, 500), 12080);
  CHECK(served(0, 12040) == "0/12080");
  CHECK(served(0, 13000) == "0/13010");
  CHECK_FALSE(site.log().back().contains("served_k"));
  CHECK(served(50, 13000) == "1024/12080");
  CHECK_REFUSES(site.modules().get(spec_with(5000), {80}), "--arch sm_80");
}

TEST_CASE("the log says why each module was built") {
  const Site site;
  const auto reasons = [&](const Spec& spec, const jit::Ingredients& ingredients) {
    site.modules(ingredients).get(spec, {90});
    return site.log().back()["reasons"].get<Words>();
  };
  CHECK(reasons(spec_with(10), tiny_kernel()) == Words{"new_spec"});
  write_file(site.entries()[0], "");
  CHECK(reasons(spec_with(10), tiny_kernel()) == Words{"damaged"});
  CHECK(files_under(site.folder.path(), ".damaged").size() == 1);
  CHECK(reasons(spec_with(10, 5), tiny_kernel()) == Words{"new_spec"});
  CHECK(reasons(spec_with(10), tiny_kernel(" ")) == Words{"source"});
  jit::Ingredients other = tiny_kernel();
  other.options.emplace_back("-DX");
  CHECK(reasons(spec_with(10), other) == Words{"options"});
  plant(site, spec_with(11), 11080);
  CHECK(reasons(spec_with(11), other) == Words{"compiler", "options"});
}

TEST_CASE("the size cap evicts the least recently used entry") {
  Site site;
  for (const std::int64_t vocab : {10, 11}) {
    site.modules().get(spec_with(vocab), {90});
    for (const std::string& entry : site.entries()) age(entry, 1h);
  }
  site.settings.cache_bytes = std::filesystem::file_size(site.entries()[0]) * 5 / 2;
  jit::Modules modules = site.modules();
  modules.get(spec_with(10), {90});
  modules.get(spec_with(12), {90});
  CHECK(modules.stored(spec_with(10), 90));
  CHECK_FALSE(modules.stored(spec_with(11), 90));
  CHECK(modules.stored(spec_with(12), 90));
}

TEST_CASE("a writable layer that anyone can write to is refused unless that is allowed") {
  Site site;
  site.modules().get(spec_with(10), {90});
  std::filesystem::path folder = site.entries()[0];
  CHECK(std::filesystem::status(folder).permissions() == std::filesystem::perms{0600});
  for (int level = 0; level < 3; ++level) {
    folder = folder.parent_path();
    CHECK(std::filesystem::status(folder).permissions() == std::filesystem::perms::owner_all);
    ::chmod(folder.c_str(), 01777);
    site.settings.allow_world_writable = false;
    CHECK_REFUSES(site.modules().get(spec_with(10), {90}),
                  "anyone can write to the cache folder \"" + folder.string());
    site.settings.allow_world_writable = true;
    CHECK(site.modules().get(spec_with(10), {90}).origin == jit::Origin::disk);
    ::chmod(folder.c_str(), 0700);
  }
}

TEST_CASE("a writable layer that another user owns is refused, unless our group shares it") {
  if (::geteuid() != 0) skip("only root can give a folder away");
  constexpr uid_t kStranger = 54321;
  Site site;
  site.modules().get(spec_with(10), {90});
  const auto is_reused = [&] {
    return site.modules().get(spec_with(10), {90}).origin == jit::Origin::disk;
  };
  std::filesystem::path folder = site.entries()[0];
  for (int level = 0; level < 3; ++level) {
    folder = folder.parent_path();
    REQUIRE(::chown(folder.c_str(), kStranger, kStranger) == 0);
    ::chmod(folder.c_str(), level == 2 ? 0775 : 0755);
    CHECK_REFUSES(is_reused(),
                  "another user (54321) owns the cache folder \"" + folder.string() + '"');
  }
  site.settings.allow_world_writable = true;
  CHECK(is_reused());
  site.settings.allow_world_writable = false;
  REQUIRE(::chown(folder.c_str(), kStranger, ::getegid()) == 0);
  CHECK(is_reused());
  ::chmod(folder.c_str(), 0755);
  CHECK_REFUSES(is_reused(), "another user");
}

TEST_CASE("no link out of the cache is followed") {
  for (const int levels : {1, 2}) {
    const Site site;
    site.modules().get(spec_with(10), {90});
    std::filesystem::path linked = site.entries()[0];
    for (int level = 0; level < levels; ++level) linked = linked.parent_path();
    std::filesystem::rename(linked, site.folder / "outside");
    std::filesystem::create_directory_symlink(site.folder / "outside", linked);
    const auto before = change_times(site.folder / "outside");
    CHECK(site.modules().get(spec_with(10), {90}).origin == jit::Origin::built);
    cli({"cache", "clear", "--cache-dir", site.folder / "cache"});
    CHECK(change_times(site.folder / "outside") == before);
  }
}

}  // namespace
}  // namespace srt::test

// prewarm, cache and report, as processes.
#include <fmt/format.h>

#include <deque>

#include "tests/support/catch.hpp"
#include "tests/support/modules.hpp"
#include "tests/support/prewarm.hpp"

namespace srt::test {
namespace {

std::string event(const std::string& kind, const std::string& rest = "",
                  const std::string& dtype = "bf16", const std::string& arch = "sm_90") {
  return R"({"version":1,"event":")" + kind + R"(","spec":{"dtype":")" + dtype +
         R"(","vocab":100,"k":64},"arch":")" + arch + R"(","duration_ms":1.5)" + rest + "}";
}

tools::Finished report_on(const std::string& log, const Words& flags = {"--json"}) {
  const TemporaryFolder folder;
  return cli(Words{"report", write_file(folder / "log", log)} + flags);
}

TEST_CASE("eight ranks that start together on an empty cache make one build and seven reuses") {
  const TemporaryFolder folder;
  std::deque<tools::Process> ranks;
  for (int rank = 0; rank < 8; ++rank) {
    ranks.emplace_back(
        cli_command({"prewarm", "--dtype", "f32", "--vocab", "9", "--arch", "sm_90", "--cache-dir",
                     folder / "cache"},
                    {"SAMPLING_RT_LOG_FILE=" + (folder / "log"), "SAMPLING_RT_LOCK_TIMEOUT=5m"}));
  }
  for (tools::Process& rank : ranks) CHECK(rank.wait().status == 0);
  const Json report = Json::parse(cli({"report", folder / "log", "--json"}).out);
  CHECK((report["built"] == 1 && report["reused"] == 7 && report["failed"] == 0 &&
         report["warnings"] == 0));
  CHECK(cli({"report", folder / "log", "--max-built", "1"}).status == 0);
  CHECK(cli({"report", folder / "log", "--max-built", "0"}).status == 1);
}

TEST_CASE("one bad spec of a manifest stops no other") {
  const TemporaryFolder folder;
  const Words prewarm{"prewarm",
                      write_file(folder / "m.json",
                                 R"({"specs": [{"dtype": ["int8\n\u001b", "f32"], "vocab": 9}]})"),
                      "--arch",
                      "90,999",
                      "--cache-dir",
                      folder / "cache"};
  const tools::Finished run = cli(prewarm);
  CHECK(run.status == 1);
  CHECK_HAS(run.out, "1 built, 0 reused, 3 failed");
  CHECK_HAS(run.err, "[4/4] ");
  CHECK_FALSE(has(run.out + run.err, "\x1b"));
  const tools::Finished check = cli(prewarm + Words{"--check"});
  CHECK_HAS(check.out, "1 cached, 1 missing, 2 failed");
  CHECK_HAS(check.out, "run: sampling-rt prewarm --op sample --dtype f32 --vocab 9 ");
}

TEST_CASE("a prewarm that cannot store its module fails, with one warning") {
  const tools::Finished run = cli({"prewarm", "--dtype", "f32", "--vocab", "9", "--arch", "90"},
                                  {"-u", "HOME", "XDG_CACHE_HOME=", "SAMPLING_RT_CACHE_DIR="});
  CHECK(run.status == 1);
  CHECK_HAS(run.err, "warning: HOME");
  CHECK_HAS(run.out, "the module is not in the cache");
}

TEST_CASE("prewarm takes its specs from a log") {
  const TemporaryFolder folder;
  const std::string log =
      write_file(folder / "log", event("reused") + "\n" + event("reused") + "\n" +
                                     event("failed", "", "f32", "sm_80") + "\n");
  CHECK(asked_for({"--from-log", log}) == Words{"bf16 100 64 sm_90", "f32 100 64 sm_80"});
  CHECK(asked_for({"--from-log", log, "--arch", "100"}) ==
        Words{"bf16 100 64 sm_100", "f32 100 64 sm_100"});
  CHECK_HAS(asked_for({"--from-log", log, "--k", "5"})[0], "needs --dtype and --vocab");
  CHECK_HAS(asked_for({"/dev/zero"})[0], "larger than 1 MiB");
  CHECK_HAS(asked_for({})[0], "nothing to prewarm");
}

TEST_CASE("architectures may be listed as TORCH_CUDA_ARCH_LIST has them") {
  const Words both{"f32 9 0 sm_80", "f32 9 0 sm_90"};
  for (const char* list : {"8.0;9.0+PTX", "8.0 9.0a", "sm_80, sm_90a"})
    CHECK(asked_for({"--dtype", "f32", "--vocab", "9", "--arch", list}) == both);
  const TemporaryFolder folder;
  CHECK(asked_for({write_file(
            folder / "m.json",
            R"({"arch": "8.0;9.0+PTX", "specs": [{"dtype": "f32", "vocab": 9}]})")}) == both);
  CHECK(asked_for({"--dtype", "f32", "--vocab", "9"}, with_gpus("80 75 90")) == both);
}

TEST_CASE("cache lists, verifies, prunes and clears its own files and no others") {
  const Site site;
  for (const std::int64_t vocab : {10, 11, 12}) {
    site.modules().get(spec_with(vocab), {90});
    for (const std::string& entry : site.entries()) age(entry, std::chrono::hours(24));
  }
  const auto run = [&](const Words& words) {
    return cli(Words{"cache"} + words + Words{"--json", "--cache-dir", site.folder / "cache"});
  };
  const Json newest = Json::parse(run({"ls"}).out)["entries"][0];
  CHECK((newest["spec"]["vocab"] == 12 && newest["arch"] == "sm_90" &&
         newest["size"] == std::filesystem::file_size(newest["path"])));
  CHECK(newest["compiler"] == "nvrtc " + driver::version_name(site.modules().compiler().version()));
  CHECK(run({"verify"}).status == 0);
  CHECK(Json::parse(run({"prune", "--max-age", "2.5d"}).out)["removed"] == 1);
  CHECK(Json::parse(run({"prune", "--max-size", newest["size"].dump()}).out)["removed"] == 1);
  CHECK(site.entries() == Words{newest["path"]});
  CHECK(run({"prune", "--max-age", "30"}).status == 2);

  write_file(newest["path"], "spoilt");
  CHECK(run({"verify"}).status == 1);
  CHECK(cli({"cache", "verify", "--cache-dir", site.folder / "mistyped"}).status == 2);

  const std::filesystem::path entry = newest["path"].get<std::string>();
  const Words others{
      site.folder / "cache/notes.module", site.folder / "cache/" + entry.filename().string(),
      site.folder / "cache/v1/x.tmp", entry.parent_path() / "x.module", entry.string() + ".bak"};
  for (const std::string& path : others) write_file(path, "mine");
  write_file(entry.string() + ".123.tmp", "");
  const Json cleared = Json::parse(run({"clear"}).out);
  CHECK((cleared["removed"] == 1 && cleared["leftovers"] == 1));
  for (const std::string& path : others) CHECK(read_file(path) == "mine");
}

TEST_CASE("report merges logs as people save them") {
  const tools::Finished run =
      report_on("\xef\xbb\xbf" + event("built", R"(,"reasons":["source"])") + "\r\n\r\n  \n" +
                event("reused", "", "BFloat16", "9.0") + "\r\n" + event("reused", "", "f32"));
  const Json report = Json::parse(run.out);
  CHECK((report["built"] == 1 && report["reused"] == 2 && report["total_ms"] == 4.5 &&
         report["cut_lines"] == 0));
  REQUIRE(report["modules"].size() == 2);
  CHECK((report["modules"][0]["reused"] == 1 && report["modules"][0]["build_ms"] == 1.5 &&
         report["modules"][0]["reasons"][0] == "source"));
  CHECK(report_on(event("failed"), {"--max-built", "9"}).status == 1);
}

TEST_CASE("a line cut off anywhere by a kill is reported, and the rest still counts") {
  const std::string line = event("reused", R"(,"key":"é")");
  for (std::size_t size = 1; size < line.size(); size += size + 8 < line.size() ? 3 : 1) {
    const tools::Finished run =
        report_on(fmt::format("{0}\n{1}{0}\n{1}", line, line.substr(0, size)));
    CAPTURE(size, run.err);
    REQUIRE(run.status == 0);
    CHECK((Json::parse(run.out)["reused"] == 2 && Json::parse(run.out)["cut_lines"] == 2));
    CHECK_HAS(run.err, "line 3 was cut off");
  }
}

TEST_CASE("a check fails on a line that was cut off, since it may hide a build") {
  const std::string log = event("reused") + "\n" + event("built").substr(0, 20);
  const tools::Finished run = report_on(log, {"--max-built", "0", "--json"});
  CHECK((run.status == 1 && Json::parse(run.out)["passed"] == false));
  CHECK_HAS(run.err, "may hide builds");
}

TEST_CASE("when the disk fills during a build, the check fails and doctor says why") {
  if (tools::run({"unshare", "-rm", "true"}).status != 0) skip("no small disk can be mounted");
  const TemporaryFolder folder;
  // The log ends 20 bytes short of a full page, and the filler takes every other page.
  write_file(folder / "log",
             event("reused") + std::string(4075 - event("reused").size(), ' ') + "\n");
  const std::string script =
      R"(cd "$0" && mkdir disk && mount -t tmpfs -o size=64k none disk && cp log disk
      cat /dev/zero >disk/filler
      export SAMPLING_RT_CACHE_DIR=disk/cache SAMPLING_RT_LOG_FILE=disk/log
      "$@" prewarm --op topk --dtype f32 --vocab 9 --k 1 --arch 90 >&2
      "$@" report disk/log --max-built 0 >&2 || echo "the check failed"
      "$@" doctor)";
  const std::string out =
      tools::run(Words{"unshare", "-rm", "sh", "-c", script, folder.path()} + cli_command({})).out;
  for (const char* part : {"the check failed", "is full (0 KiB free), so modules cannot be stored",
                           "so events are lost", "cannot prewarm"})
    CHECK_HAS(out, part);
}

TEST_CASE("a log that is missing, empty or not a log is an error and never a pass") {
  const std::string good = event("reused") + "\n";
  const std::vector<std::pair<std::string, const char*>> logs{
      {"", "is empty"},
      {"\n\n", "is empty"},
      {good.substr(0, 20), "is empty"},
      {good + "hello\n", "line 2: it is not JSON"},
      {good.substr(0, 20) + "\n" + good, "line 1: it is not JSON"},
      {good + event("build"), R"(did you mean "built"?)"},
      {event("reused", R"(,"form":"disk")"), R"(did you mean "from"?)"},
      {R"({"event":"built"})", "spec is missing"},
      {R"({"version":2,"new":1})", "use a newer"},
      {good + std::string(2 << 20, 'x'), "longer than 1 MiB"},
  };
  for (const auto& [log, cause] : logs) {
    const tools::Finished run = report_on(log, {"--max-built", "0"});
    CHECK(run.status == 2);
    CHECK_HAS(run.err, cause);
  }
  CHECK(cli({"report", "no such log"}).status == 2);
  CHECK(cli({"report", "tests"}).status == 2);
}

TEST_CASE("text from a log stays text in a report") {
  const std::string log = event("failed", R"(,"error":"a|b `c` <img src=x>\n\u001b[0m")");
  CHECK_HAS(report_on(log, {"--markdown"}).out,
            R"(| `error: "a\u007cb \u0060c\u0060 \u003cimg src=x>\n\u001b[0m"` |)");
  CHECK_HAS(report_on(log, {}).out, R"(error: "a|b `c` <img src=x>\n\u001b[0m")");
}

}  // namespace
}  // namespace srt::test

// sampling-rt topk, and prewarming for it.
#include <fmt/format.h>

#include "tests/support/files.hpp"
#include "tests/support/selection.hpp"

namespace srt::test {
namespace {

struct ScoreFiles {
  TemporaryFolder folder;
  Words topk{"topk", write_file(folder / "scores.npy",
                                npy("<f4", "(2, 8)",
                                    bytes_of(std::vector<float>{4, 9, 5, 10, 3, 2, 6, 8, 4, 9, 7, 9,
                                                                7, 2, 7, 8})))};

  [[nodiscard]] std::string integers(const char* name, const Ids& values) const {
    return write_file(folder / name,
                      npy("<i4", fmt::format("({},)", values.size()), bytes_of(values)));
  }
};

TEST_CASE("topk prints each row's indices, as text and as JSON") {
  const ScoreFiles files;
  const Words four = files.topk + Words{"--k", "4", "--device", "cpu"};
  CHECK(cli(four).out == "1 3 6 7\n1 2 3 7\n");
  const Json ranked = Json::parse(cli(four + Words{"--sort", "value", "--json"}).out);
  CHECK(ranked["device"] == "cpu");
  CHECK(ranked["indices"] == Json::parse("[[3, 1, 7, 6], [1, 3, 7, 2]]"));
  CHECK(cli(four + Words{"--lengths", files.integers("a.npy", {-1, 2})}).out ==
        "-1 -1 -1 -1\n0 1 -1 -1\n");
  CHECK(
      cli(four + Words{"--lengths", files.integers("b.npy", {3}), "--rows-per-request", "2"}).out ==
      "0 1 -1 -1\n0 1 2 -1\n");
  CHECK(cli(four + Words{"--starts", files.integers("c.npy", {2, 7}), "--ends",
                         files.integers("d.npy", {7, 8})})
            .out == "0 1 2 4\n0 -1 -1 -1\n");
}

TEST_CASE("topk exits 2 on bad usage, and names the cause") {
  const ScoreFiles files;
  const std::string three = files.integers("three.npy", {1, 2, 3});
  const std::vector<std::pair<Words, const char*>> flags{
      {{}, "--k"},
      {{"--k", "0"}, "from 1 to 8192"},
      {{"--k", "99999999999"}, "from 1 to 8192"},
      {{"--k", "4", "--sort", "value", "--deterministic", "false"}, "unless deterministic"},
      {{"--k", "4", "--lengths", three}, "it has 3 lengths, and must have 2"},
      {{"--k", "4", "--lengths", files.topk[1]}, "lengths must be integers"},
      {{"--k", "4", "--lengths", three, "--rows-per-request", "3"}, "a divisor of the rows"}};
  for (const auto& [more, message] : flags) {
    const tools::Finished run = cli(files.topk + more);
    CHECK(run.status == 2);
    CHECK(run.out.empty());
    CHECK_HAS(run.err, message);
  }
}

TEST_CASE("a prewarmed topk module serves any long row, and no other k") {
  const TemporaryFolder folder;
  const Words prewarm{"prewarm", "--cache-dir", folder.path(), "--op", "topk",
                      "--dtype", "bf16",        "--arch",      "sm_90"};
  REQUIRE(cli(prewarm + Words{"--vocab", "163840", "--k", "2048"}).status == 0);
  const Words no_compile{"SAMPLING_RT_NO_COMPILE=1"};
  CHECK(cli(prewarm + Words{"--vocab", "9000", "--k", "2048"}, no_compile).status == 0);
  const tools::Finished other = cli(prewarm + Words{"--vocab", "163840", "--k", "512"}, no_compile);
  CHECK(other.status == 1);
  CHECK_HAS(other.out,
            "prewarm --op topk --dtype bf16 --vocab 4194304 --k 512 --deterministic true --sort "
            "ascending --arch sm_90");
  CHECK_HAS(cli(prewarm + Words{"--vocab", "9000"}).err, "k is missing");
  CHECK_HAS(cli(prewarm + Words{"--vocab", "9000", "--k", "5", "--chain", "hf"}).err,
            "chain is set");
}

TEST_CASE("gpu: the topk command gives the CPU's output", "[gpu]") {
  require_gpu();
  const Words command{"topk", kRecording, "--k", "512", "--sort", "value", "--device"};
  const tools::Finished run = cli(command + Words{"cuda"});
  CHECK(run.status == 0);
  CHECK((run.out == cli(command + Words{"cpu"}).out));
}

TEST_CASE("topk takes a file of requests x n lengths as a length for each row") {
  const TemporaryFolder folder;
  const Words command{
      "topk",
      write_file(folder / "s.npy",
                 npy("<f4", "(1, 2, 3)", bytes_of(std::vector<float>{1, 2, 3, 1, 2, 3}))),
      "--lengths",
      write_file(folder / "l.npy", npy("<i4", "(1, 2)", bytes_of(Ids{3, 1}))),
      "--k",
      "1",
      "--rows-per-request",
      "2",
      "--device",
      "cpu"};
  CHECK(cli(command).out == "2\n0\n");
}

}  // namespace
}  // namespace srt::test

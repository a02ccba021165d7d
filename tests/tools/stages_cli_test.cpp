// The flags of `sample` and `audit` for the extra stages and the history.
#include "tests/support/files.hpp"
#include "tests/support/rows.hpp"

namespace srt::test {
namespace {

/// Two rows whose probabilities are 0.4, 0.3, 0.2 and 0.1.
struct FourTokens {
  FourTokens() {
    std::vector<float> values;
    for (const int tenths : {4, 3, 2, 1, 4, 3, 2, 1})
      values.push_back(std::log(static_cast<float>(tenths) / 10));
    logits = write_file(folder / "logits.npy", npy("<f4", "(2, 4)", bytes_of(values)));
  }

  [[nodiscard]] std::string ids(const char* name, const char* shape, const Ids& values) const {
    return write_file(folder / name, npy("<i4", shape, bytes_of(values)));
  }

  [[nodiscard]] tools::Finished run(const char* command, const Words& flags) const {
    return cli(Words{command, logits, "--device", "cpu", "--json"} + flags);
  }

  [[nodiscard]] std::vector<Ids> tokens(const Words& flags) const {
    const tools::Finished done = run("sample", flags + Words{"--draws", "500"});
    CAPTURE(flags, done.err);
    REQUIRE(done.status == 0);
    return Json::parse(done.out)["tokens"];
  }

  [[nodiscard]] std::set<int> support(const Words& flags, std::size_t row = 0) const {
    const Ids drawn = tokens(flags).at(row);
    return {drawn.begin(), drawn.end()};
  }

  TemporaryFolder folder;
  std::string logits;
};

TEST_CASE("staged flags: each extra stage keeps what arithmetic says") {
  const FourTokens files;
  // The logits' deviation is 0.52, and the entropy is 1.28 nats.
  CHECK(files.support({"--top-n-sigma", "1"}) == std::set{0, 1});
  CHECK(files.support({"--typical-p", "0.45"}) == std::set{1, 2});
  CHECK(files.support({"--epsilon-cutoff", "0.25"}) == std::set{0, 1});
  CHECK(files.support({"--eta-cutoff", "0.25"}) == std::set{0, 1, 2});
  CHECK(files.support({"--xtc-probability", "1", "--xtc-threshold", "0.15"}) == std::set{2, 3});
  CHECK(files.support({"--top-k", "1", "--min-keep", "3"}) == std::set{0, 1, 2});
  CHECK(files.support({"--dynatemp-range", "1", "--dynatemp-exponent", "100"}) == std::set{0});
  CHECK(files.support({"--chain", "xtc,top_k", "--top-k", "1", "--xtc-probability", "0.5",
                       "--xtc-threshold", "0.25"}) == std::set{0, 1});
}

TEST_CASE("staged flags: a history serves every row, or has a row for each") {
  const FourTokens files;
  const Words shared{"--history", files.ids("one.npy", "(6,)", {0, 1, 2, 0, -1, 1})};
  const Words dry = shared + Words{"--dry-multiplier", "50"};
  CHECK(files.support(shared + Words{"--repetition-penalty", "50"}, 1) == std::set{3});
  CHECK(files.support(shared + Words{"--frequency-penalty", "-50"}) == std::set{0, 1});
  CHECK(files.support(shared + Words{"--presence-penalty", "50", "--penalty-last-n", "2"}) ==
        std::set{2, 3});
  CHECK(files.support(dry) == std::set{0, 1, 3});
  CHECK(files.support(dry + Words{"--dry-allowed-length", "3"}).size() == 4);
  CHECK(files.support(dry + Words{"--dry-breakers", "3,0"}).size() == 4);
  CHECK(files.support(shared + Words{"--dry-multiplier", "0.1", "--dry-base", "500",
                                     "--dry-allowed-length", "1"}) == std::set{0, 1, 3});

  const Words own{"--history", files.ids("two.npy", "(2, 3)", {0, 1, 0, 2, 2, -1}),
                  "--no-repeat-ngram-size", "2"};
  CHECK(files.support(own, 0) == std::set{0, 2, 3});
  CHECK(files.support(own, 1) == std::set{0, 1, 3});
}

TEST_CASE("staged flags: the audit passes draws that had them, and fails draws that did not") {
  const FourTokens files;
  const std::string history = files.ids("history.npy", "(1, 3)", {1, 0, 1});
  const auto status_of = [&](const Words& claimed, const Words& actual) {
    std::vector<Ids> rows = files.tokens(actual);
    rows[0].insert(rows[0].end(), rows[1].begin(), rows[1].end());
    const Words tokens{"--tokens", files.ids("tokens.npy", "(2, 500)", rows[0])};
    return files.run("audit", claimed + tokens).status;
  };
  for (const Words& flags :
       {Words{"--xtc-probability", "0.5", "--xtc-threshold", "0.15"},
        Words{"--history", history, "--dry-multiplier", "2", "--dry-allowed-length", "1"}}) {
    CAPTURE(flags);
    CHECK(files.run("audit", flags).status == 0);
    CHECK(status_of(flags, flags) == 0);
    CHECK(status_of(flags, {}) == 1);
  }
}

TEST_CASE("staged flags: one that is invalid or would have no effect is refused by name") {
  const FourTokens files;
  const Words history{"--history", files.ids("good.npy", "(2,)", {0, 1})};
  const Words dry{"--dry-multiplier", "1"};
  const std::vector<std::pair<Words, std::string>> cases{
      {dry, "--dry-multiplier has no effect without --history"},
      {{"--presence-penalty", "1"}, "--presence-penalty has no effect without --history"},
      {{"--no-repeat-ngram-size", "2"}, "--no-repeat-ngram-size has no effect without --history"},
      {{"--dry-base", "2"}, "--dry-base has no effect without --dry-multiplier"},
      {{"--dry-breakers", "1"}, "--dry-breakers has no effect without --dry-multiplier"},
      {{"--xtc-threshold", "0.2"}, "--xtc-threshold has no effect without --xtc-probability"},
      {{"--dynatemp-exponent", "2"}, "--dynatemp-exponent has no effect without --dynatemp-range"},
      {{"--min-keep", "2"}, "--min-keep has no effect without one of --top-k, "},
      {history, "--history has no effect without one of --repetition-penalty, "},
      {history + dry + Words{"--penalty-last-n", "1"}, "--penalty-last-n has no effect"},
      {history + dry + Words{"--dry-breakers", "1,4"}, "--dry-breakers"},
      {history + dry + Words{"--dry-breakers", "x"}, "--dry-breakers"},
      {{"--typical-p", "0"}, "typical_p"},
      {{"--typical-p", "0.5", "--chain", "vllm"}, "typical_p is on, but the chain"},
      {dry + Words{"--history", files.ids("rows.npy", "(3, 1)", {0, 1, 2})}, "its shape is (3, 1)"},
      {dry + Words{"--history", files.ids("id.npy", "(2,)", {0, 4})}, "has the id 4"},
      {dry + Words{"--history", files.logits}, "must be integers"}};
  for (const auto& [flags, message] : cases) {
    for (const char* command : {"sample", "audit"}) {
      const tools::Finished done = files.run(command, flags);
      CAPTURE(command, flags);
      CHECK((done.status == 2 && done.out.empty()));
      CHECK_HAS(done.err, message);
    }
  }
}

}  // namespace
}  // namespace srt::test

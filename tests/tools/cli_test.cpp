// sampling-rt, as a process.
#include "tests/support/files.hpp"
#include "tests/support/rows.hpp"

namespace srt::test {
namespace {

const Words kNoGpu{"CUDA_VISIBLE_DEVICES="};

TEST_CASE("sample prints the library's tokens, as text and as JSON") {
  const Words flags{"sample",  kRecording, "--temperature", "1.2",
                    "--top-k", "50",       "--top-p",       "0.9",
                    "--min-p", "0.01",     "--chain",       "vllm",
                    "--ties",  "all",      "--seed",        "18446744073709551615",
                    "--draws", "02",       "--device",      "cpu"};
  const Logits logits = Logits::read(kRecording);
  const Ids ids = sample(kCpu, logits, spec_of(logits, "vllm", true),
                         args_of({1.2F, 50, 0.9F, 0.01F, 2, ~0ULL}))
                      .tokens;
  std::string text;
  std::vector<Ids> rows;
  for (std::size_t i = 0; i < ids.size(); i += 2) {
    text += std::to_string(ids[i]) + " " + std::to_string(ids[i + 1]) + "\n";
    rows.push_back({ids[i], ids[i + 1]});
  }
  const tools::Finished plain = cli(flags);
  CHECK(plain.out == text);
  CHECK(plain.err.empty());
  for (const Words& command : {flags + Words{"--json"}, Words{"--json"} + flags}) {
    const Json result = Json::parse(cli(command).out);
    CHECK(result["device"] == "cpu");
    CHECK(result["tokens"] == Json(rows));
    CHECK(result["status"] == Json(Ids(8, 0)));
  }
}

TEST_CASE("sample says which device it took, what it rounded, and which rows are bad") {
  const TemporaryFolder folder;
  const std::string path = write_file(
      folder / "x.npy",
      npy("<f8", "(2, 2)", bytes_of(std::vector<double>{kNan, 1, -HUGE_VAL, -HUGE_VAL})));
  const tools::Finished run = cli({"sample", path, "--json"}, kNoGpu);
  CHECK(run.status == 0);
  CHECK(Json::parse(run.out)["tokens"] == Json::parse("[[1], [0]]"));
  CHECK(Json::parse(run.out)["status"] == Json(Ids{SAMPLING_RT_ROW_NAN, SAMPLING_RT_ROW_EMPTY}));
  for (const char* part :
       {"device: cpu, because", "rounded to float32", "have NaN", "nothing to choose"})
    CHECK_HAS(run.err, part);

  const tools::Finished asked = cli({"sample", path, "--device", "cuda"}, kNoGpu);
  CHECK(asked.status == 1);
  CHECK(asked.out.empty());
  CHECK_HAS(asked.err, "NVIDIA driver");
}

TEST_CASE("the automatic device is the first GPU that is new enough, or else the CPU") {
  const tools::Finished old = cli({"sample", kRecording}, with_gpus("75"));
  CHECK(old.status == 0);
  CHECK_HAS(old.err,
            "device: cpu, because the emulated GPU 0 is sm_75, and the kernels need sm_80");
  CHECK_HAS(cli({"sample", kRecording}, with_gpus("75 90") + Words{"SAMPLING_RT_NO_COMPILE=1"}).err,
            "device: cuda:1");
}

TEST_CASE("a path of a setting that starts with ~ is in the home folder") {
  const TemporaryFolder home;
  const Words environment{"HOME=" + home.path(), "SAMPLING_RT_READONLY_DIRS=~:~/a",
                          "SAMPLING_RT_LOG_FILE=~/log"};
  const Json system = Json::parse(cli({"doctor", "--json", "--cache-dir=~/x"}, environment).out);
  CHECK(Words{system["cache"]["path"], system["readonly_dirs"][0]["path"],
              system["readonly_dirs"][1]["path"],
              system["log"]["path"]} == Words{home / "x", home.path(), home / "a", home / "log"});
  CHECK_HAS(cli({"doctor", "--cache-dir=~no-such-user/x"}).err, "a known home folder");
}

TEST_CASE("bad usage exits 2 and names the cause") {
  const Words sample{"sample", kRecording};
  const Words prewarm{"prewarm", "--dtype", "f32", "--vocab", "5"};
  const std::vector<std::pair<Words, const char*>> commands{
      {{}, "subcommand"},
      {{"sample"}, "LOGITS"},
      {{"sample", "LICENSE"}, "not a .npy or .safetensors file"},
      {{"sample", "\x1b[31mred"}, "\\u001b[31mred"},
      {sample + Words{"--top-q", "1"}, "--top-q"},
      {sample + Words{"--top-p", "0"}, "top_p is 0"},
      {sample + Words{"--temperature", "nan"}, "temperature is nan"},
      {sample + Words{"--temperature", ""}, "--temperature"},
      {sample + Words{"--temperature", "1e-60"}, "float32"},
      {sample + Words{"--top-k", "1.5"}, "whole number"},
      {sample + Words{"--seed", "-1"}, "whole number from 0"},
      {sample + Words{"--seed", "18446744073709551616"}, "whole number from 0"},
      {sample + Words{"--draws", "0"}, "--draws is 0"},
      {sample + Words{"--draws", "1000000000000"}, "2^27"},
      {sample + Words{"--device", "cuda:x"}, "cuda:N"},
      {sample + Words{"--chain", "top_k", "--top-p", "0.5"}, "no such stage"},
      {sample + Words{"--tensor", "scores"}, "no tensor called"},
      {prewarm, "give --arch"},
      {prewarm + Words{"--arch", "sm_70"}, "sm_80 or newer"},
      {prewarm + Words{"--arch", "90", "--k", "-1"}, "k is -1"},
      {prewarm + Words{"--arch", "90", "-j", "0"}, "--jobs"},
  };
  for (const auto& [arguments, cause] : commands) {
    const tools::Finished run = cli(arguments, kNoGpu);
    CAPTURE(arguments);
    CHECK(run.status == 2);
    CHECK(run.out.empty());
    CHECK_HAS(run.err, cause);
  }
}

TEST_CASE("audit passes its own draws and fails a greedy sampler's") {
  const Words audit{"audit", kRecording, "--top-p", "0.9", "--json"};
  const tools::Finished own = cli(audit + Words{"--device", "cpu"});
  const Json report = Json::parse(own.out);
  CHECK(own.status == 0);
  CHECK((report["passed"] == true && report["conclusive"] == true && report["draws"] == 100000));
  CHECK((report["replay"] == "passed" && report["per_row_parameters"] == "passed"));

  const TemporaryFolder folder;
  const auto greedy = [&](std::int64_t draws) {
    const Ids ids =
        sample(kCpu, Logits::read(kRecording), args_of({.temperature = 0, .draws = draws})).tokens;
    return cli(audit + Words{"--tokens", write_file(folder / "t.npy",
                                                    npy("<i4", "(8, " + std::to_string(draws) + ")",
                                                        bytes_of(ids)))});
  };
  CHECK(greedy(100).status == 1);
  const tools::Finished few = greedy(1);
  CHECK(few.status == 0);
  CHECK(Json::parse(few.out)["conclusive"] == false);
  CHECK_HAS(few.err, "too few");
}

TEST_CASE("prewarm builds once, then reuses, and logs both") {
  const TemporaryFolder folder;
  const Words prewarm{"prewarm", "--dtype", "BF16",   "--vocab", "1000",
                      "--k",     "0,20,50", "--arch", "sm_90",   "--json"};
  const Words environment{"XDG_CACHE_HOME=" + folder.path(),
                          "SAMPLING_RT_CACHE_DIR=", "SAMPLING_RT_LOG_FILE=" + (folder / "log"),
                          "CUDA_VISIBLE_DEVICES="};
  const tools::Finished first = cli(prewarm, environment);
  CHECK(Json::parse(first.out)["built"] == 2);
  CHECK_FALSE(has(first.err, "[sampling_rt]"));

  const tools::Finished second =
      cli(prewarm + Words{"--cache-dir", folder / "sampling_rt"},
          environment +
              Words{"SAMPLING_RT_CACHE_DIR=" + (folder / "other"), "SAMPLING_RT_LOG_LEVEL=info"});
  const Json result = Json::parse(second.out);
  CHECK((result["built"] == 0 && result["reused"] == 2 && result["failed"] == 0 &&
         result["modules"].size() == 2));
  CHECK_HAS(second.err, "[sampling_rt] info: reused sample bf16 vocab=1000 k=64");
  CHECK(read_lines(folder / "log").size() == 4);

  const tools::Finished unknown =
      cli({"prewarm", "--dtype", "f32", "--vocab", "5", "--arch", "sm_999", "--json"}, environment);
  CHECK(unknown.status == 1);
  CHECK(Json::parse(unknown.out)["failed"] == 1);
}

TEST_CASE("a setting that cannot be honoured is an error") {
  CHECK_HAS(cli({"doctor"}, {"SAMPLING_RT_LOG_LEVEL=loud"}).err, "log_level is \"loud\"");
  CHECK_HAS(cli({"doctor"}, {"SAMPLING_RT_LOG_FILE=README.md/log"}).err,
            "cannot open the log file");
}

TEST_CASE("doctor gives the remedy for what is missing") {
  const Words broken = kNoGpu + Words{"SAMPLING_RT_NVRTC=./no-such-library.so",
                                      "SAMPLING_RT_CACHE_DIR=README.md/cache"};
  const std::string text = cli({"doctor"}, broken).out;
  for (const char* part : {"NVIDIA driver", "pip install nvidia-cuda-nvrtc",
                           "not a writable folder", "the CPU only, and cannot prewarm"})
    CHECK_HAS(text, part);
  const TemporaryFolder folder;
  const Json healthy = Json::parse(cli({"doctor", "--json", "--cache-dir", folder / "new"}).out);
  CHECK((healthy["nvrtc"]["ok"] == true && healthy["can_prewarm"] == true &&
         healthy["cache"]["path"] == folder / "new"));
}

TEST_CASE("gpu: a first process builds, and a second reuses and gives the same tokens", "[gpu]") {
  require_gpu();
  const TemporaryFolder folder;
  const Words flags{"sample", kRecording, "--top-p",     "0.95",       "--draws",
                    "50",     "--json",   "--cache-dir", folder.path()};
  const Json first = Json::parse(cli(flags).out);
  const Json second = Json::parse(cli(flags).out);
  CHECK((first["device"] == "cuda:0" && first["built"] == 1 && second["built"] == 0 &&
         second["reused"] == 1));
  CHECK(first["tokens"] == second["tokens"]);
  CHECK(first["tokens"] == Json::parse(cli(flags + Words{"--device", "cpu"}).out)["tokens"]);
}

}  // namespace
}  // namespace srt::test

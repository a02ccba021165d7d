// sampling-rt: the flags of every command.
#include <charconv>
#include <functional>

#include "tools/cli/commands.hpp"
#include "tools/common/program.hpp"

namespace srt::cli {
namespace {

/// CLI11 alone would take an empty value as 0, read 010 as octal, and clamp or wrap what overflows.
template <class T>
CLI::Validator number() {
  const auto check = [](std::string& text) -> std::string {
    T value{};
    const char* end = text.data() + text.size();
    const auto parsed = std::from_chars(text.data() + (text.starts_with('+') ? 1 : 0), end, value);
    if (parsed.ec == std::errc{} && parsed.ptr == end) {
      text = fmt::format("{}", value);
      return {};
    }
    if constexpr (std::is_integral_v<T>) {
      return fmt::format("{} is not a whole number from {} to {}", in_quotes(text),
                         std::numeric_limits<T>::min(), std::numeric_limits<T>::max());
    }
    return in_quotes(text) + " is not a number that float32 holds";
  };
  return {check, ""};
}

class Parser {
 public:
  Parser() {
    app_.set_version_flag("--version", sampling_rt_version());
    app_.require_subcommand(1);
    add_common(app_);
    add_prewarm(command("prewarm", "Compile modules into the cache; needs no GPU",
                        [this] { return prewarm(common_, prewarm_); }));
    add_sampling(command("sample", "Draw tokens from a file of logits",
                         [this] { return sample(common_, sample_); }));
    add_audit(command("audit", "Check draws against the logits, in float64",
                      [this] { return audit(common_, sample_); }));
    command("doctor", "Show the driver, NVRTC, the GPUs and the cache folder",
            [this] { return doctor(common_); });
  }

  int run(int argc, char** argv) {
    const std::optional<int> status = tools::parse(app_, argc, argv);
    return status ? *status : chosen_();
  }

 private:
  CLI::App& command(const char* name, const char* description, const std::function<int()>& action) {
    CLI::App& app = *app_.add_subcommand(name, description);
    app.callback([this, action] { chosen_ = action; });
    add_common(app);
    return app;
  }

  void add_common(CLI::App& app) {
    app.add_flag("--json", common_.json, "Print the result as JSON");
    app.add_option("--cache-dir", common_.cache_dir, "The cache folder");
  }

  void add_prewarm(CLI::App& app) {
    const auto list = [&](const char* name, auto& values, const char* description) {
      return app.add_option(name, values, description)->delimiter(',')->allow_extra_args(false);
    };
    list("--op", prewarm_.ops, "sample")->check(CLI::IsMember({"sample"}));
    list("--dtype", prewarm_.dtypes, "f32, f16 or bf16")->required();
    list("--vocab", prewarm_.vocabs, "Vocabulary sizes")
        ->transform(number<std::int64_t>())
        ->required();
    list("--k", prewarm_.ks, "The largest top-k expected; 0 (default) for none")
        ->transform(number<std::int64_t>());
    list("--deterministic", prewarm_.deterministic, "true (default) or false")
        ->check(CLI::IsMember({"true", "false"}));
    list("--ties", prewarm_.ties, "first (default) or all")->check(CLI::IsMember({"first", "all"}));
    list("--arch", prewarm_.archs, "Such as sm_90 (default: this machine's GPUs)");
    app.add_option("--chain", prewarm_.chains, "A preset or stages; repeat it for several")
        ->allow_extra_args(false);
    app.add_option("-j,--jobs", prewarm_.jobs, "Compiles at once (default: the cores)")
        ->transform(number<unsigned>())
        ->check(CLI::Range(1, 1024));
    app.footer("Flags but --chain take lists, such as --k 0,50, and the lists multiply out.");
  }

  void add_sampling(CLI::App& app) {
    app.add_option("LOGITS", sample_.logits, "A .npy or .safetensors file")->required();
    app.add_option("--tensor", sample_.tensor, "Which of several tensors (default: logits)");
    app.add_option("--temperature", sample_.temperature, "0 is greedy (default 1)")
        ->transform(number<float>());
    app.add_option("--top-k", sample_.top_k, "Default 0, which is off")
        ->transform(number<std::int64_t>());
    app.add_option("--top-p", sample_.top_p, "Default 1, which is off")->transform(number<float>());
    app.add_option("--min-p", sample_.min_p, "Default 0, which is off")->transform(number<float>());
    app.add_option("--chain", sample_.chain, "hf (default), vllm, joint, llamacpp, mlx, or stages");
    app.add_option("--ties", sample_.ties, "Default first")->check(CLI::IsMember({"first", "all"}));
    app.add_option("--deterministic", sample_.deterministic, "Default true")
        ->check(CLI::IsMember({"true", "false"}));
    app.add_option("--seed", sample_.seed, "Default 0")->transform(number<std::uint64_t>());
    app.add_option("--draws", sample_.draws, "For each row, at positions 0 to N-1")
        ->transform(number<std::int64_t>());
    app.add_option("--device", sample_.device, "auto (default), cpu, cuda or cuda:N");
  }

  void add_audit(CLI::App& app) {
    add_sampling(app);
    app.add_option("--tokens", sample_.tokens, "Another sampler's ids: rows, or rows x draws");
  }

  CLI::App app_{"Turns an LLM's logits into tokens.", "sampling-rt"};
  Common common_;
  SampleCommand sample_;
  PrewarmCommand prewarm_;
  std::function<int()> chosen_;
};

}  // namespace
}  // namespace srt::cli

int main(int argc, char** argv) {
  return srt::tools::exit_status_of("sampling-rt",
                                    [&] { return srt::cli::Parser().run(argc, argv); });
}

// sampling-rt: the flags of every command.
#include <fmt/ranges.h>

#include <charconv>
#include <functional>

#include "spec/engines.hpp"
#include "spec/fields.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/parameter_flags.hpp"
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

template <class Value, class Given>
std::string help_for(const SpecField<Value, Given>& field) {
  const Spec defaults;
  if constexpr (std::is_same_v<Value, bool>) {
    return fmt::format("{}: true or false (default {})", field.help, field.of(defaults));
  } else if constexpr (HasChoices<Value>) {
    const std::string help =
        fmt::format("{}: {}", field.help, fmt::join(choice_names<Value>(), ", "));
    return field.rules.required(defaults)
               ? help
               : fmt::format("{} (default {})", help, name_of(field.of(defaults)));
  } else {
    return field.help;
  }
}

class Parser {
 public:
  Parser() {
    app_.set_version_flag("--version", sampling_rt_version());
    app_.require_subcommand(1);
    add_common(app_);
    add_prewarm(command(app_, "prewarm", "Compile modules into the cache; needs no GPU",
                        [this] { return prewarm(common_, prewarm_); }));
    add_sampling(command(app_, "sample", "Draw tokens from a file of logits",
                         [this] { return sample(common_, sample_); }));
    add_audit(command(app_, "audit", "Check draws against the logits, in float64",
                      [this] { return audit(common_, sample_); }));
    add_topk(command(app_, "topk", "Select the k best scores of each row",
                     [this] { return topk(common_, topk_); }));
    add_cache();
    add_report(command(app_, "report", "Sum up the logs of many processes",
                       [this] { return report(common_, report_); }));
    command(app_, "doctor", "Show the driver, NVRTC, the GPUs and the cache folder",
            [this] { return doctor(common_); });
  }

  int run(int argc, char** argv) {
    const std::optional<int> status = tools::parse(app_, argc, argv);
    return status ? *status : chosen_();
  }

 private:
  CLI::App& command(CLI::App& parent, const char* name, const char* description,
                    const std::function<int()>& action) {
    CLI::App& app = *parent.add_subcommand(name, description);
    app.callback([this, action] { chosen_ = action; });
    add_common(app);
    return app;
  }

  void add_common(CLI::App& app) {
    app.add_flag("--json", common_.json, "Print the result as JSON");
    app.add_option("--cache-dir", common_.cache_dir, "The cache folder");
  }

  void add_prewarm(CLI::App& app) {
    const auto list = [&](const std::string& name, std::vector<std::string>& values,
                          const std::string& description) {
      return app.add_option("--" + name, values, description)
          ->delimiter(',')
          ->allow_extra_args(false);
    };
    app.add_option("MANIFEST", prewarm_.manifest, "A JSON file of specs");
    app.add_option("--from-log", prewarm_.logs, "Take the specs that these logs asked for");
    app.add_option("--model", prewarm_.model,
                   "Take the vocab and dtype from a Hugging Face model's folder or config.json");
    app.add_option("--engine", prewarm_.engine,
                   fmt::format("Build what an engine's plug-in loads: {}. Then --logprobs is the "
                               "engine's mode, and --rule turns on speculation",
                               fmt::join(engine_names(), ", ")));
    for_each_row(kSpecFields, [&]<class Value, class Given>(const SpecField<Value, Given>& field) {
      const std::string name = field.name;
      CLI::Option* option = list(dashed(name) == name ? name : name + ",--" + dashed(name),
                                 prewarm_.fields[name], help_for(field));
      if (std::is_same_v<Value, Chain>) option->delimiter('\0');
    });
    list("arch", prewarm_.archs,
         "Such as sm_90 (default: the manifest's or log's, else this machine's)");
    auto* check =
        app.add_flag("--check", prewarm_.check, "Compile nothing; exit 1 if a module is missing");
    app.add_option("--write-manifest", prewarm_.write_manifest,
                   "Also write the modules to this file, as a manifest")
        ->excludes(check);
    app.add_option("-j,--jobs", prewarm_.jobs, "Compiles at once (default: the cores)")
        ->transform(number<unsigned>())
        ->check(CLI::Range(1, 1024));
    app.footer("A spec's flags take lists such as --k 0,50, which multiply out. Repeat --chain.");
  }

  void add_cache() {
    CLI::App& cache = *app_.add_subcommand("cache", "Look after the cache")->require_subcommand(1);
    add_common(cache);
    command(cache, "ls", "List the entries of every layer", [this] { return cache_ls(common_); });
    command(cache, "verify", "Check every entry; exit 1 on damage",
            [this] { return cache_verify(common_); });
    CLI::App& prune = command(cache, "prune", "Remove the least recently used entries",
                              [this] { return cache_prune(common_, prune_); });
    prune.add_option("--max-size", prune_.max_size, "Such as 500MiB (default: the cache's cap)");
    prune.add_option("--max-age", prune_.max_age, "Since the last use, such as 30d");
    command(cache, "clear", "Remove every entry of the writable folder",
            [this] { return cache_clear(common_); });
  }

  void add_report(CLI::App& app) {
    app.add_option("LOG", report_.logs, "Files that SAMPLING_RT_LOG_FILE named")->required();
    app.add_option("--max-built", report_.max_built,
                   "Exit 1 if more were built, if any failed, or if a line was cut off")
        ->transform(number<std::uint64_t>());
    app.add_flag("--markdown", report_.markdown, "Print Markdown, for a CI job's summary");
  }

  void add_sampling(CLI::App& app) {
    app.add_option("LOGITS", sample_.logits, "A .npy or .safetensors file")->required();
    app.add_option("--tensor", sample_.tensor, "Which of several tensors (default: logits)");
    for_each_parameter_flag([&](const auto& input) {
      const char* help = input.rules.help != nullptr ? input.rules.help : "On the ids of --history";
      app.add_option("--" + dashed(input.name), sample_.parameters.*input.scalar,
                     fmt::format("{} (default {})", help, input.off))
          ->transform(number<decltype(input.off)>());
    });
    app.add_option("--dry-breakers", sample_.dry_breakers, "Ids that end a repeat, such as 1,2,3")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->transform(number<std::int32_t>());
    app.add_option("--history", sample_.history,
                   "A file with the ids of the output so far: one row, or one for each row");
    app.add_option("--chain", sample_.chain, "hf (default), vllm, joint, llamacpp, mlx, or stages");
    app.add_option("--ties", sample_.ties, "Default first")
        ->check(CLI::IsMember({"first", "all", "top_k"}));
    app.add_option("--seed", sample_.seed, "Default 0")->transform(number<std::uint64_t>());
    app.add_option("--draws", sample_.draws, "For each row, at positions 0 to N-1")
        ->transform(number<std::int64_t>());
    app.add_option("--draw-version", sample_.parameters.draw_version,
                   "1 (the default if deterministic) or 2")
        ->check(CLI::IsMember({1, 2}));
    add_running(app, sample_);
  }

  void add_topk(CLI::App& app) {
    app.add_option("SCORES", topk_.scores, "A .npy or .safetensors file")->required();
    app.add_option("--tensor", topk_.tensor, "Which of several tensors (default: scores)");
    app.add_option("--k", topk_.k, "From 1 to 8192")->required()->transform(number<std::int64_t>());
    app.add_option("--sort", topk_.sort, "By index (the default if deterministic), or best first")
        ->check(CLI::IsMember(choice_names<Sort>()));
    auto* lengths = app.add_option("--lengths", topk_.lengths, "A file with each request's length");
    app.add_option("--rows-per-request", topk_.rows_per_request,
                   "Row j of n has its request's length - n + 1 + j (default 1)")
        ->transform(number<std::int32_t>())
        ->check(CLI::PositiveNumber)
        ->needs(lengths);
    app.add_option("--starts", topk_.starts, "A file with each row's first column");
    app.add_option("--ends", topk_.ends, "A file with the column after each row's last")
        ->excludes(lengths);
    add_running(app, topk_);
  }

  template <class Command>
  static void add_running(CLI::App& app, Command& command) {
    app.add_option("--deterministic", command.deterministic, "Default true")
        ->check(CLI::IsMember({"true", "false"}));
    app.add_option("--device", command.device, "auto (default), cpu, cuda or cuda:N");
  }

  void add_audit(CLI::App& app) {
    add_sampling(app);
    app.add_option("--tokens", sample_.tokens, "Another sampler's ids: rows, or rows x draws");
  }

  CLI::App app_{"Turns an LLM's logits into tokens.", "sampling-rt"};
  Common common_;
  SampleCommand sample_;
  TopKCommand topk_;
  PrewarmCommand prewarm_;
  PruneCommand prune_;
  ReportCommand report_;
  std::function<int()> chosen_;
};

}  // namespace
}  // namespace srt::cli

int main(int argc, char** argv) {
  return srt::tools::exit_status_of("sampling-rt",
                                    [&] { return srt::cli::Parser().run(argc, argv); });
}

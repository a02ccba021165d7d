// sampling-rt sample, and sampling-rt audit.
#include <fmt/ranges.h>

#include <algorithm>

#include "common/error.hpp"
#include "common/json.hpp"
#include "common/text.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/device.hpp"
#include "tools/cli/parameter_flags.hpp"
#include "tools/common/features.hpp"
#include "tools/common/logits.hpp"

namespace srt::cli {
namespace {

/// A file of logits, with the spec and the arguments that the flags give for it.
struct Job {
  explicit Job(const SampleCommand& command)
      : logits(tools::Logits::read(command.logits, command.tensor)),
        spec(logits.spec(std::max<std::int64_t>(command.parameters.top_k, 0))),
        args(command.parameters) {
    refuse_idle_flags(command);
    tools::turn_on_features(args, spec);
    use_lists(command);
    if (logits.rounded_from_f64)
      fmt::print(stderr, "note: the float64 logits are rounded to float32\n");
    spec.chain = command.chain.c_str();
    spec.ties = constant_named<Ties>("--ties", command.ties);
    spec.deterministic = command.deterministic ? 1 : 0;
    args.seed = command.seed.value_or(0);
    args.token_dtype = SAMPLING_RT_I64;
    // With no rows yet this only checks the flags, before anything is compiled for them.
    static_cast<void>(sampling_rt::audit_tokens(spec, args));
    args.logits = logits.data.data();
    args.batch = logits.rows;
  }

  /// `command` outlives this.
  void use_lists(const SampleCommand& command) {
    if (command.history) {
      history = tools::Histories::read(*command.history, logits);
      args.output_tokens = history.lists();
    }
    const std::vector<std::int32_t>& breakers = command.dry_breakers;
    for (const std::int32_t id : breakers) {
      if (id < 0 || id >= logits.vocab)
        reject("--dry-breakers", id, fmt::format("ids from 0 to {}", logits.vocab - 1));
    }
    if (!breakers.empty())
      args.dry_breakers = sampling_rt::lists(breakers.data(), static_cast<int>(breakers.size()), 0);
  }

  void make_room_for(std::int64_t draws) {
    if (draws < 1 || draws > SAMPLING_RT_MAX_OUTPUTS / std::max<std::int64_t>(logits.rows, 1)) {
      reject("--draws", draws, "at least 1, with rows * draws at most 2^27 - 1");
    }
    use({draws, std::vector<std::int64_t>(static_cast<std::size_t>(logits.rows * draws))});
  }

  void use(tools::Tokens given) {
    tokens = std::move(given);
    args.draws = tokens.draws;
    args.tokens = tokens.ids.data();
  }

  tools::Logits logits;
  sampling_rt::Spec spec;
  sampling_rt::SampleArgs args;
  tools::Histories history;
  tools::Tokens tokens;
};

void warn_of_flags(const std::vector<std::uint32_t>& status) {
  for (const auto& [bit, meaning] :
       {std::pair{SAMPLING_RT_ROW_NAN, "NaN, which is never chosen"},
        {SAMPLING_RT_ROW_EMPTY, "nothing to choose, and give token 0"}}) {
    const auto flagged = [flag = static_cast<std::uint32_t>(bit)](std::uint32_t row) {
      return (row & flag) != 0;
    };
    const auto first = std::ranges::find_if(status, flagged);
    if (first == status.end()) continue;
    fmt::print(stderr, "warning: {} of {} rows, from row {} on, have {}\n",
               std::ranges::count_if(status, flagged), status.size(), first - status.begin(),
               meaning);
  }
}

const char* name_of(sampling_rt_check check) {
  return check == SAMPLING_RT_CHECK_SKIPPED  ? "skipped"
         : check == SAMPLING_RT_CHECK_PASSED ? "passed"
                                             : "failed";
}

Json to_json(const sampling_rt::AuditReport& report) {
  return {{"passed", report.passed != 0},
          {"conclusive", report.conclusive != 0},
          {"draws", report.draws},
          {"violations", report.violations},
          {"out_of_range", report.out_of_range},
          {"allowed_mean", report.allowed_mean},
          {"divergences", report.divergences},
          {"expected_divergences", report.expected_divergences},
          {"p_value", report.p_value},
          {"replay", name_of(report.replay)},
          {"per_row_parameters", name_of(report.per_row_parameters)}};
}

void print(const sampling_rt::AuditReport& report) {
  fmt::print(
      "audit {}{}: {} draws\n"
      "  ids out of range        {}\n"
      "  inadmissible tokens     {} (of {:.1f} admissible in a row, on average)\n"
      "  departures from greedy  {} ({:.1f} expected)\n"
      "  fit to distribution     p <= {:.3g} (fails below 1e-06)\n"
      "  seeded replay           {}\n"
      "  per-row parameters      {}\n",
      report.passed != 0 ? "passed" : "FAILED",
      report.passed != 0 && report.conclusive == 0 ? ", but is not conclusive" : "", report.draws,
      report.out_of_range, report.violations, report.allowed_mean, report.divergences,
      report.expected_divergences, report.p_value, name_of(report.replay),
      name_of(report.per_row_parameters));
}

}  // namespace

int sample(const Common& common, const SampleCommand& command) {
  Job job(command);
  job.make_room_for(command.draws.value_or(1));
  std::vector<std::uint32_t> status(static_cast<std::size_t>(job.logits.rows));
  job.args.status = status.data();
  const sampling_rt::Runtime runtime = common.runtime();
  const Device device = choose_device(runtime, command.device);
  runtime.kernel(job.spec, device.number).sample_host(job.args);
  warn_of_flags(status);

  Json tokens = Json::array();
  for (auto row = job.tokens.ids.begin(); row != job.tokens.ids.end(); row += job.args.draws) {
    if (common.json) {
      tokens.push_back(std::vector(row, row + job.args.draws));
    } else {
      fmt::print("{}\n", fmt::join(row, row + job.args.draws, " "));
    }
  }
  if (common.json) {
    Json result{{"device", device.name()}, {"tokens", std::move(tokens)}, {"status", status}};
    result.update(modules_of(runtime));
    fmt::print("{}\n", one_line(result));
  }
  return 0;
}

int audit(const Common& common, const SampleCommand& command) {
  Job job(command);
  sampling_rt::AuditReport report;
  Json source = Json::object();
  if (command.tokens) {
    job.use(tools::Tokens::read(*command.tokens, job.logits));
    if (command.draws && *command.draws != job.tokens.draws) {
      reject("--draws", *command.draws,
             fmt::format("{}, as in the file of tokens", job.tokens.draws));
    }
    if (command.seed || command.device != "auto") {
      fmt::print(stderr,
                 "note: with --tokens nothing is drawn, so --seed and --device have no effect\n");
    }
    report = sampling_rt::audit_tokens(job.spec, job.args);
  } else {
    constexpr std::int64_t kUsualDraws = 100'000;
    job.make_room_for(
        command.draws.value_or(divide_up(kUsualDraws, std::max<std::int64_t>(job.logits.rows, 1))));
    const sampling_rt::Runtime runtime = common.runtime();
    const Device device = choose_device(runtime, command.device);
    report = runtime.kernel(job.spec, device.number).audit(job.args);
    source = modules_of(runtime);
    source["device"] = device.name();
  }
  if (report.passed != 0 && report.conclusive == 0) {
    fmt::print(stderr, "warning: {} draws are too few to tell a greedy sampler from a right one\n",
               report.draws);
  }
  if (common.json) {
    Json result = to_json(report);
    result.update(source);
    fmt::print("{}\n", one_line(result));
  } else {
    print(report);
  }
  return report.passed != 0 ? 0 : 1;
}

}  // namespace srt::cli

// sampling-rt report.
#include <fmt/ranges.h>

#include "common/error.hpp"
#include "common/text.hpp"
#include "spec/spec.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/log.hpp"

namespace srt::cli {
namespace {

Json counts_json(const Counts& counts) {
  return {{"built", counts.built},
          {"reused", counts.reused},
          {"failed", counts.failed},
          {"build_ms", counts.build_ms},
          {"total_ms", counts.total_ms}};
}

Json logs_json(const Logs& logs) {
  Json result = counts_json(logs.total);
  result.update({{"damaged", logs.damaged},
                 {"warnings", logs.warnings},
                 {"cut_lines", logs.cut_lines},
                 {"modules", Json::array()}});
  for (const auto& [name, module] : logs.modules) {
    Json& entry =
        result["modules"].emplace_back(Json{{"spec", module.spec}, {"arch", module.arch}});
    entry.update(counts_json(module.counts));
    entry.update({{"reasons", module.reasons},
                  {"served_k", module.served_k},
                  {"served_arch", module.served_arch}});
    if (!module.first_error.empty()) entry["error"] = module.first_error;
  }
  return result;
}

std::string notes_on(const LoggedModule& module) {
  std::vector<std::string> notes;
  if (!module.reasons.empty())
    notes.push_back(fmt::format("built for: {}", fmt::join(module.reasons, ", ")));
  if (!module.served_k.empty())
    notes.push_back(fmt::format("served by k={}", fmt::join(module.served_k, ", ")));
  if (!module.served_arch.empty())
    notes.push_back(fmt::format("served by {}", fmt::join(module.served_arch, ", ")));
  if (!module.first_error.empty()) notes.push_back("error: " + in_quotes(module.first_error));
  return fmt::format("{}", fmt::join(notes, "; "));
}

/// A code span, in which nothing is markup and no address becomes a link, for a table's cell.
std::string as_code(std::string_view text) {
  std::string code;
  for (const char c : text)
    code += c == '|' ? "\\u007c" : c == '`' ? "\\u0060" : c == '<' ? "\\u003c" : std::string(1, c);
  return code.empty() ? code : '`' + code + '`';
}

std::string summary_of(const Logs& logs) {
  std::string text = fmt::format("{} built ({:.1f} s), {} reused, {} failed", logs.total.built,
                                 logs.total.build_ms / 1e3, logs.total.reused, logs.total.failed);
  if (logs.damaged > 0) text += fmt::format(", {} damaged entries", logs.damaged);
  if (logs.warnings > 0) text += fmt::format(", {} warnings", logs.warnings);
  if (logs.cut_lines > 0) text += fmt::format(", {} lines cut off", logs.cut_lines);
  return text;
}

void print_markdown(const Logs& logs, bool passed) {
  fmt::print(
      "### sampling_rt: {}{}\n\n| Module | Arch | Built | Reused | Failed | Time, ms | Notes "
      "|\n|---|---|--:|--:|--:|--:|---|\n",
      passed ? "" : "FAILED: ", summary_of(logs));
  for (const auto& [name, module] : logs.modules) {
    const Counts& counts = module.counts;
    fmt::print("| {} | {} | {} | {} | {} | {:.1f} | {} |\n", as_code(describe_spec(module.spec)),
               module.arch, counts.built, counts.reused, counts.failed, counts.total_ms,
               as_code(notes_on(module)));
  }
}

void print_text(const Logs& logs) {
  fmt::print("built reused failed   time, ms  module\n");
  for (const auto& [name, module] : logs.modules) {
    const Counts& counts = module.counts;
    fmt::print("{:5} {:6} {:6} {:10.1f}  {} for {}\n", counts.built, counts.reused, counts.failed,
               counts.total_ms, describe_spec(module.spec), module.arch);
    if (const std::string notes = notes_on(module); !notes.empty())
      fmt::print("{:32}{}\n", "", notes);
  }
  fmt::print("{}\n", summary_of(logs));
}

}  // namespace

int report(const Common& common, const ReportCommand& command) {
  if (common.json && command.markdown)
    fail(Fault::invalid_argument, "give --json or --markdown, not both");
  const Logs logs = read_logs(command.logs);
  const bool passed = !command.max_built || (logs.total.built <= *command.max_built &&
                                             logs.total.failed == 0 && logs.cut_lines == 0);
  if (common.json) {
    Json result = logs_json(logs);
    if (command.max_built) result["passed"] = passed;
    fmt::print("{}\n", one_line(result));
  } else if (command.markdown) {
    print_markdown(logs, passed);
  } else {
    print_text(logs);
  }
  if (passed) return 0;
  fmt::print(stderr, "check failed: {} built where --max-built allows {}, and {} failed\n",
             logs.total.built, command.max_built.value_or(0), logs.total.failed);
  if (logs.cut_lines > 0) {
    fmt::print(stderr, "{} lines were cut off, by a kill or a full disk, and may hide builds\n",
               logs.cut_lines);
  }
  return 1;
}

}  // namespace srt::cli

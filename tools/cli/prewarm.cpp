// sampling-rt prewarm.
#include <fmt/ranges.h>
#include <unistd.h>

#include <fstream>

#include "common/error.hpp"
#include "common/text.hpp"
#include "spec/spec.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/wanted.hpp"

namespace srt::cli {
namespace {

/// A spec that failed is as its manifest wrote it, so it may hold any text.
std::string line_for(const Json& module) {
  const std::string arch =
      module["arch"].is_string() ? module["arch"].get<std::string>() : shown(module["arch"]);
  std::string what = fmt::format("{} {} for {}", module["result"].get<std::string>(),
                                 describe_spec(module["spec"]), arch);
  if (module.contains("served_arch")) what += ", as " + module["served_arch"].get<std::string>();
  std::erase(what, '\n');
  return printable(what);
}

void show_progress(void* /*user*/, const char* module, std::int64_t done, std::int64_t total) {
  if (::isatty(STDERR_FILENO) == 0) {
    fmt::print(stderr, "[{}/{}] {}\n", done, total, line_for(Json::parse(module)));
    return;
  }
  constexpr std::int64_t kWidth = 40;
  const std::string bar(static_cast<std::size_t>(kWidth * done / total), '#');
  fmt::print(stderr, "\r[{:{}}] {}/{}{}", bar, kWidth, done, total, done == total ? "\n" : "");
}

/// One canonical spec on each line, so that changes to it read well in a diff.
void write_manifest(const std::string& path, const Json& modules) {
  std::vector<std::string> lines;
  for (const Json& module : modules) {
    Json spec = module["spec"];
    spec["arch"] = module["arch"];
    lines.push_back(one_line(spec));
  }
  std::ofstream file(path);
  if (!(file << fmt::format("{{\"specs\": [\n  {}\n]}}\n", fmt::join(lines, ",\n  "))
             << std::flush)) {
    fail(Fault::io_failed, "cannot write {}: {}", in_quotes(path),
         std::generic_category().message(errno));
  }
}

void print_report(const Json& report, bool check) {
  for (const Json& module : report["modules"]) {
    if (module.contains("error"))
      fmt::print("{}: {}\n", line_for(module), printable(module["error"].get<std::string>()));
    if (module.contains("command"))
      fmt::print("{}; run: {}\n", line_for(module), module["command"].get<std::string>());
  }
  const auto count = [&](const char* name) { return report[name].get<int>(); };
  if (check) {
    fmt::print("{} cached, {} missing, {} failed\n", count("reused"), count("missing"),
               count("failed"));
  } else {
    fmt::print("{} built, {} reused, {} failed\n", count("built"), count("reused"),
               count("failed"));
  }
}

}  // namespace

int prewarm(const Common& common, const PrewarmCommand& command) {
  const std::string manifest = one_line(manifest_for(command));
  const std::string archs = fmt::format("{}", fmt::join(command.archs, ","));
  sampling_rt::ManifestArgs args;
  args.manifest = manifest.c_str();
  args.archs = command.archs.empty() ? nullptr : archs.c_str();
  args.jobs = command.jobs;
  args.check = command.check ? 1 : 0;
  args.progress = command.check ? nullptr : show_progress;
  const sampling_rt::PrewarmReport done = common.runtime().prewarm(args);

  const Json report = Json::parse(done.json);
  if (common.json) {
    fmt::print("{}\n", done.json);
  } else {
    print_report(report, command.check);
  }
  if (command.write_manifest) write_manifest(*command.write_manifest, report["modules"]);
  return done.complete ? 0 : 1;
}

}  // namespace srt::cli

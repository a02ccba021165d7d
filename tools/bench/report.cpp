#include "tools/bench/report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "common/json.hpp"
#include "spec/spec.hpp"

namespace srt::bench {
namespace {

constexpr double kWorstCell = 1.25;
constexpr double kDeterminismLimit = 1.10;

double geometric_mean(const std::vector<double>& ratios) {
  double sum = 0;
  for (const double ratio : ratios) sum += std::log(ratio);
  return std::exp(sum / static_cast<double>(ratios.size()));
}

/// Each piece of work is judged alone, so an easy one cannot carry a hard one on the same line.
Json verdicts(const std::vector<Result>& results) {
  std::map<const Work*, std::vector<double>> ratios;
  for (const Result& result : results) ratios[result.work].push_back(result.over_line());
  Json lines = Json::array();
  for (const auto& [work, over_line] : ratios) {
    const double mean = geometric_mean(over_line);
    const double worst = std::ranges::max(over_line);
    lines.push_back({{"work", work->name},
                     {"line", fmt::format("{} R + {}", work->line.slope, work->line.offset)},
                     {"geometric_mean", mean},
                     {"worst", worst},
                     {"met", mean <= 1 && worst <= kWorstCell}});
  }
  return lines;
}

const char* verdict(const Json& item) { return item["met"].get<bool>() ? "met" : "MISSED"; }

std::string text(const Json& value) { return value.get<std::string>(); }

double number(const Json& value) { return value.get<double>(); }

}  // namespace

Json summarize(const std::vector<Result>& results, std::vector<Cost> costs) {
  Json summary{{"cells", Json::array()}, {"lines", verdicts(results)}, {"costs", Json::array()}};
  std::vector<double> determinism;
  for (const Result& result : results) {
    Json& cell =
        summary["cells"].emplace_back(Json{{"work", result.work->name},
                                           {"dtype", name_of(result.dtype)},
                                           {"vocab", result.vocab},
                                           {"batch", result.batch},
                                           {"read_us", result.read},
                                           {"time_us", result.time},
                                           {"line_us", result.work->line.at(result.read)}});
    if (result.non_deterministic) {
      cell["non_deterministic_us"] = *result.non_deterministic;
      determinism.push_back(result.time / *result.non_deterministic);
    }
  }
  if (!determinism.empty()) {
    costs.push_back({"deterministic over non-deterministic", geometric_mean(determinism),
                     kDeterminismLimit, "times"});
  }
  for (const Cost& cost : costs) {
    summary["costs"].push_back({{"name", cost.name},
                                {"value", cost.value},
                                {"limit", cost.limit},
                                {"unit", cost.unit},
                                {"met", cost.value <= cost.limit}});
  }
  const auto all_met = [&](const char* part) {
    return std::all_of(summary[part].begin(), summary[part].end(),
                       [](const Json& item) { return item["met"].get<bool>(); });
  };
  summary["met"] = all_met("lines") && all_met("costs");
  return summary;
}

std::string as_tables(const Json& summary) {
  std::string tables =
      "| work | dtype | vocab | batch | R, us | time, us | line, us | time / line |\n"
      "|---|---|--:|--:|--:|--:|--:|--:|\n";
  for (const Json& cell : summary["cells"]) {
    tables +=
        fmt::format("| {:18} | {:4} | {:7} | {:4} | {:6.1f} | {:6.1f} | {:6.1f} | {:.2f} |\n",
                    text(cell["work"]), text(cell["dtype"]), number(cell["vocab"]),
                    number(cell["batch"]), number(cell["read_us"]), number(cell["time_us"]),
                    number(cell["line_us"]), number(cell["time_us"]) / number(cell["line_us"]));
  }
  tables +=
      "\n| work | line, us | time / line, geometric mean | worst cell | |\n|---|---|--:|--:|---|\n";
  for (const Json& line : summary["lines"]) {
    tables += fmt::format("| {:18} | {:10} | {:.2f} | {:.2f} | {} |\n", text(line["work"]),
                          text(line["line"]), number(line["geometric_mean"]), number(line["worst"]),
                          verdict(line));
  }
  if (!summary["costs"].empty()) tables += "\n| cost | measured | limit | |\n|---|--:|--:|---|\n";
  for (const Json& cost : summary["costs"]) {
    tables +=
        fmt::format("| {:38} | {:.2f} {} | {} | {} |\n", text(cost["name"]), number(cost["value"]),
                    text(cost["unit"]), number(cost["limit"]), verdict(cost));
  }
  return tables;
}

}  // namespace srt::bench

#include "tools/bench/report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "common/json.hpp"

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
  std::map<std::tuple<Op, Line, std::string>, std::vector<double>> ratios;
  for (const Result& result : results)
    ratios[{result.op, result.line, result.work}].push_back(result.over_line());
  Json lines = Json::array();
  for (const auto& [name, over_line] : ratios) {
    const auto& [op, line, work] = name;
    const double mean = geometric_mean(over_line);
    const double worst = std::ranges::max(over_line);
    lines.push_back({{"work", work},
                     {"line", fmt::format("{:g} R + {:g}", line.slope, line.offset)},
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
  std::map<Op, std::vector<double>> determinism;
  for (const Result& result : results) {
    Json& cell = summary["cells"].emplace_back(Json{{"work", result.work},
                                                    {"dtype", name_of(result.dtype)},
                                                    {"vocab", result.vocab},
                                                    {"k", result.k},
                                                    {"batch", result.batch},
                                                    {"read_us", result.read},
                                                    {"time_us", result.time},
                                                    {"line_us", result.line.at(result.read)}});
    if (result.accepted_drafts) cell["accepted_drafts"] = *result.accepted_drafts;
    if (result.non_deterministic) {
      cell["non_deterministic_us"] = *result.non_deterministic;
      determinism[result.op].push_back(result.time / *result.non_deterministic);
    }
  }
  for (const auto& [op, ratios] : determinism) {
    costs.push_back({fmt::format("{}: deterministic over not", name_of(op)), geometric_mean(ratios),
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
      "| work | dtype | vocab | k | batch | R, us | time, us | line, us | time / line |\n"
      "|---|---|--:|--:|--:|--:|--:|--:|--:|\n";
  for (const Json& cell : summary["cells"]) {
    tables += fmt::format(
        "| {:18} | {:4} | {:7} | {:4} | {:4} | {:6.1f} | {:6.1f} | {:6.1f} | {:.2f} |\n",
        text(cell["work"]), text(cell["dtype"]), number(cell["vocab"]), number(cell["k"]),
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

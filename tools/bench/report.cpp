#include "tools/bench/report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

namespace srt::bench {
namespace {

constexpr double kWorstCell = 1.25;
constexpr double kDeterminismLimit = 1.10;
constexpr double kDeterminismGoal = 1.02;

double geometric_mean(const std::vector<double>& ratios) {
  double sum = 0;
  for (const double ratio : ratios) sum += std::log(ratio);
  return std::exp(sum / static_cast<double>(ratios.size()));
}

Json judge(const std::vector<const Result*>& cells, Line line, bool in_every_cell) {
  std::vector<double> over_line;
  over_line.reserve(cells.size());
  for (const Result* cell : cells) over_line.push_back(cell->time / line.at(cell->read));
  const double mean = geometric_mean(over_line);
  const double worst = std::ranges::max(over_line);
  return {{"line", fmt::format("{:g} R + {:g}", line.slope, line.offset)},
          {"geometric_mean", mean},
          {"worst", worst},
          {"met", mean <= 1 && worst <= (in_every_cell ? 1 : kWorstCell)}};
}

/// Each piece of work is judged alone, so an easy one cannot carry a hard one on the same line.
/// Where every cell counts, as in a search, the slowest work comes first.
Json verdicts(const std::vector<Result>& results) {
  std::map<std::tuple<Op, Bar, std::string>, std::vector<const Result*>> groups;
  for (const Result& result : results)
    groups[{result.op, result.bar, result.work}].push_back(&result);
  Json lines = Json::array();
  for (const auto& [name, cells] : groups) {
    const auto& [op, bar, work] = name;
    Json& line = lines.emplace_back(Json{{"work", work}});
    line.update(judge(cells, bar.must, bar.in_every_cell));
    line["goal"] = judge(cells, bar.goal, bar.in_every_cell);
  }
  if (!results.empty() && results[0].bar.in_every_cell) {
    std::ranges::stable_sort(lines.get_ref<Json::array_t&>(), std::greater{},
                             [](const Json& line) { return line["worst"].get<double>(); });
  }
  return lines;
}

const char* verdict(const Json& item) { return item["met"].get<bool>() ? "met" : "MISSED"; }

const char* goal_verdict(const Json& met) { return met.get<bool>() ? "met" : "short"; }

std::string text(const Json& value) { return value.get<std::string>(); }

double number(const Json& value) { return value.get<double>(); }

}  // namespace

Json summarize(const std::vector<Result>& results, std::vector<Cost> costs) {
  Json summary{{"cells", Json::array()}, {"lines", verdicts(results)}, {"costs", Json::array()}};
  std::map<Op, std::vector<double>> determinism;
  for (const Result& result : results) {
    Json& cell = summary["cells"].emplace_back(Json{{"work", result.work},
                                                    {"op", name_of(result.op)},
                                                    {"dtype", name_of(result.dtype)},
                                                    {"vocab", result.vocab},
                                                    {"k", result.k},
                                                    {"batch", result.batch},
                                                    {"read_us", result.read},
                                                    {"time_us", result.time},
                                                    {"line_us", result.bar.must.at(result.read)},
                                                    {"goal_us", result.bar.goal.at(result.read)},
                                                    {"calls", result.calls}});
    if (!result.task.is_null()) cell.update(result.task);
    if (result.accepted_drafts) cell["accepted_drafts"] = *result.accepted_drafts;
    if (result.non_deterministic) {
      cell["non_deterministic_us"] = *result.non_deterministic;
      determinism[result.op].push_back(result.time / *result.non_deterministic);
    }
  }
  for (const auto& [op, ratios] : determinism) {
    costs.push_back({fmt::format("{}: deterministic over not", name_of(op)), geometric_mean(ratios),
                     kDeterminismLimit, kDeterminismGoal, "times"});
  }
  for (const Cost& cost : costs) {
    summary["costs"].push_back({{"name", cost.name},
                                {"value", cost.value},
                                {"limit", cost.limit},
                                {"unit", cost.unit},
                                {"met", cost.value <= cost.limit},
                                {"goal", cost.goal},
                                {"goal_met", cost.value <= cost.goal}});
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
      "| work | dtype | vocab | k | batch | R, us | time, us | line, us | time / line | time / "
      "goal |\n"
      "|---|---|--:|--:|--:|--:|--:|--:|--:|--:|\n";
  for (const Json& cell : summary["cells"]) {
    const double time = number(cell["time_us"]);
    tables += fmt::format(
        "| {:18} | {:4} | {:7} | {:4} | {:4} | {:6.1f} | {:6.1f} | {:6.1f} | {:.2f} | {:.2f} |\n",
        text(cell["work"]), text(cell["dtype"]), number(cell["vocab"]), number(cell["k"]),
        number(cell["batch"]), number(cell["read_us"]), time, number(cell["line_us"]),
        time / number(cell["line_us"]), time / number(cell["goal_us"]));
  }
  tables +=
      "\n| work | line, us | time / line, geometric mean | worst cell | "
      "| goal, us | time / goal | worst cell | |\n|---|---|--:|--:|---|---|--:|--:|---|\n";
  const auto standing = [](const Json& line) {
    return fmt::format("{:12} | {:.2f} | {:.2f}", text(line["line"]),
                       number(line["geometric_mean"]), number(line["worst"]));
  };
  for (const Json& line : summary["lines"]) {
    tables += fmt::format("| {:18} | {} | {:6} | {} | {} |\n", text(line["work"]), standing(line),
                          verdict(line), standing(line["goal"]), goal_verdict(line["goal"]["met"]));
  }
  if (!summary["costs"].empty())
    tables += "\n| cost | measured | limit | | goal | |\n|---|--:|--:|---|--:|---|\n";
  for (const Json& cost : summary["costs"]) {
    tables += fmt::format("| {:38} | {:.2f} {} | {} | {} | {} | {} |\n", text(cost["name"]),
                          number(cost["value"]), text(cost["unit"]), number(cost["limit"]),
                          verdict(cost), number(cost["goal"]), goal_verdict(cost["goal_met"]));
  }
  return tables;
}

}  // namespace srt::bench

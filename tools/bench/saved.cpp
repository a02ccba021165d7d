#include "tools/bench/saved.hpp"

#include <fmt/format.h>

#include <array>
#include <fstream>

#include "common/error.hpp"
#include "common/text.hpp"

namespace srt::bench {
namespace {

struct Role {
  const char* name;
  const char* dtype;
};

constexpr std::array kRowKinds{"model", "flat", "equal", "sorted"};

// In the order of WorkRows.
constexpr std::array kListRoles{Role{"mask", "i32"}, Role{"bias_ids", "i32"},
                                Role{"bias_values", "f32"}, Role{"prompt", "i32"},
                                Role{"output", "i32"}};
constexpr std::array kDraftRoles{Role{"draft_probs", "f32"}, Role{"draft_tokens", "i32"}};

std::string file_for(std::string_view name, const tools::Logits& logits) {
  return fmt::format("{}-{}-{}.bin", name, name_of(logits.dtype), logits.vocab);
}

Json parameters_of(const Work& work) {
  Json rows = Json::array();
  for (const Parameters& row : work.parameters) {
    rows.push_back({{"temperature", row.temperature},
                    {"top_k", row.top_k},
                    {"top_p", row.top_p},
                    {"min_p", row.min_p}});
  }
  return rows;
}

}  // namespace

Json SavedInputs::task(const Work& work, const WorkRows& rows) {
  if (folder_.empty()) return nullptr;
  const tools::Logits& logits = rows.logits.host();
  Json inputs;
  const auto add = [&](const char* role, const DeviceRows& of, std::string_view dtype) {
    const char* kind = kRowKinds.at(static_cast<std::size_t>(work.rows));
    inputs[role] = save(file_for(fmt::format("{}/{}", kind, role), logits), of.host(), dtype);
  };
  add("logits", rows.logits, name_of(logits.dtype));
  for (std::size_t i = 0; i < rows.lists.size(); ++i)
    add(kListRoles.at(i).name, rows.lists[i], kListRoles.at(i).dtype);
  for (std::size_t i = 0; i < rows.drafts.size(); ++i)
    add(kDraftRoles.at(i).name, rows.drafts[i], kDraftRoles.at(i).dtype);

  Json task{{"inputs", inputs}, {"chain", work.chain}, {"parameters", parameters_of(work)}};
  if (work.prepared) {
    task["penalties"] = {{"repetition", kRepetitionPenalty},
                         {"frequency", kFrequencyPenalty},
                         {"presence", kPresencePenalty}};
  }
  if (work.top_logprobs != 0) task["top_logprobs"] = work.top_logprobs;
  if (work.op == Op::verify) {
    task["drafts"] = kDrafts;
    task["rule"] = name_of(work.rule);
    task["draft_normalized"] = !work.sums_drafts;
  }
  return task;
}

Json SavedInputs::task(const SelectionWork& work, const tools::Logits& scores) {
  if (folder_.empty()) return nullptr;
  Json task;
  task["inputs"]["logits"] = save(file_for(work.name, scores), scores, name_of(scores.dtype));
  return task;
}

Json SavedInputs::save(const std::string& file, const tools::Logits& rows, std::string_view dtype) {
  if (files_.insert(file).second) {
    const std::filesystem::path path = folder_ / file;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream out(path, std::ios::binary);
    if (!out.write(rows.data.data(), std::ssize(rows.data)).flush())
      fail(Fault::io_failed, "cannot write {}", in_quotes(path.string()));
  }
  return {{"file", file}, {"dtype", dtype}, {"rows", rows.rows}, {"columns", rows.vocab}};
}

}  // namespace srt::bench

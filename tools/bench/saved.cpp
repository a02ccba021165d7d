#include "tools/bench/saved.hpp"

#include <fmt/format.h>

#include <array>
#include <fstream>
#include <map>

#include "common/error.hpp"
#include "common/text.hpp"

namespace srt::bench {
namespace {

struct Role {
  const char* name;
  const char* dtype;
};

// In the order of WorkRows.
constexpr std::array kDraftRoles{Role{"draft_probs", "f32"}, Role{"draft_tokens", "i32"}};

std::string file_for(std::string_view name, const tools::Logits& logits) {
  return fmt::format("{}-{}-{}.bin", name, name_of(logits.dtype), logits.vocab);
}

/// Of the inputs that a row uses only in part, or not at all.
std::map<std::string, std::int64_t> used_columns(const UsedWords& words) {
  std::map<std::string, std::int64_t> used{{"bias_ids", words.bias},
                                           {"bias_values", words.bias},
                                           {"prompt", words.prompt},
                                           {"output", words.output}};
  if (words.mask == 0) used["mask"] = 0;
  if (words.prompt == 0) used["prompt_bitmask"] = 0;
  return used;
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
  const auto add = [&](const char* role, const DeviceRows& of, std::string_view dtype,
                       std::string_view folder) {
    inputs[role] = save(file_for(fmt::format("{}/{}", folder, role), logits), of.host(), dtype);
  };
  add("logits", rows.logits, name_of(logits.dtype),
      work.rows == Rows::one_flat ? fmt::format("one-flat-in-{}", work.batches[0])
                                  : name_of(work.rows));
  for (const RequestLists::Input& list : rows.lists.inputs())
    add(list.role, list.rows, list.dtype == SAMPLING_RT_F32 ? "f32" : "i32", work.name);
  for (std::size_t i = 0; i < rows.drafts.size(); ++i) {
    add(kDraftRoles.at(i).name, rows.drafts[i], kDraftRoles.at(i).dtype,
        work.tree ? work.name : name_of(work.rows));
  }

  Json task{{"inputs", inputs}, {"chain", work.chain}, {"parameters", parameters_of(work)}};
  if (const Extras& extras = work.extras; extras.used_bytes(logits.vocab) != 0) {
    task["penalties"] = {{"repetition", extras.repetition},
                         {"frequency", extras.frequency},
                         {"presence", extras.presence}};
  }
  for (const auto& [role, used] : used_columns(work.extras.used_words(logits.vocab))) {
    if (inputs.contains(role)) task["inputs"][role]["used_columns"] = used;
  }
  if (work.logprobs) task["top_logprobs"] = *work.logprobs;
  if (work.kept) task["kept"] = *work.kept;
  if (work.op == Op::verify) {
    task["drafts"] = work.drafts;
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

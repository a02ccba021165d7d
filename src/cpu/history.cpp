#include "cpu/history.hpp"

#include <algorithm>

namespace srt::cpu {
namespace {

Ending ending_of(const History& history) {
  Ending ending{};
  for (u32 end = history.size(); end != 0 && ending.size < kLongestRepeat; --end) {
    if (history[end - 1] != IdList::kPadding) ending.ids[ending.size++] = history[end - 1];
  }
  const i32* const last = ending.ids;
  ending.unbroken = ending.size;
  for (u32 i = 0; i < history.breakers.size; ++i) {
    ending.unbroken =
        static_cast<u32>(std::find(last, last + ending.unbroken, history.breakers[i]) - last);
  }
  return ending;
}

}  // namespace

Preparation within_window(Preparation preparation, const History& history) {
  if (!history.has_window) return preparation;
  u32 start = history.size();
  for (u32 seen = 0; start != 0 && seen < history.window;)
    seen += history[--start] != IdList::kPadding ? 1 : 0;
  history.apply_window(start, preparation);
  return preparation;
}

bool apply_repeats(Workspace& workspace, std::span<float> values, const History& history) {
  if (!history.finds_repeats()) return true;
  const Workspace::Scope scope(workspace);
  const std::span<float> costs = workspace.take<float>(values.size());
  std::ranges::fill(costs, 0.0F);
  bool in_range = true;
  const auto cost_of = [&](i32 id) {
    in_range = in_range && static_cast<u32>(id) + 1 <= values.size();
    return static_cast<u32>(id) < values.size() ? &costs[static_cast<u32>(id)] : nullptr;
  };

  const Ending ending = ending_of(history);
  const u32 longest = history.longest_repeat(ending);
  const float most = history.cost_of(longest, ending);
  for (u32 place = 0; place < history.size(); ++place) {
    const i32 id = history[place];
    if (float* own = cost_of(id); own != nullptr && history.ngram_size == 1) *own = infinity();
    if (ending.size == 0 || id != ending.ids[0]) continue;
    if (float* next = cost_of(history.id_after(place)); next != nullptr && *next < most)
      *next = greater(*next, history.cost_of(history.repeat_at(place, ending, longest), ending));
  }
  for (u32 i = 0; i < history.breakers.size; ++i) {
    if (float* own = cost_of(history.breakers[i]); own != nullptr && *own < infinity()) *own = 0;
  }
  std::ranges::transform(values, costs, values.begin(), less_cost);
  return in_range;
}

}  // namespace srt::cpu

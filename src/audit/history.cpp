#include "audit/history.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

namespace srt::audit {
namespace {

void append_ids(std::vector<i32>& ids, const IdList& list) {
  for (u32 entry = 0; entry < list.size; ++entry) {
    if (list[entry] != IdList::kPadding) ids.push_back(list[entry]);
  }
}

/// For each token of the text, the longest repeat that it would continue.
std::map<i32, std::size_t> repeats_in(const std::vector<i32>& text, std::size_t vocab) {
  std::map<i32, std::size_t> longest;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] < 0 || static_cast<std::size_t>(text[at]) >= vocab) continue;
    std::size_t length = 0;
    while (length < std::min<std::size_t>(at, kLongestRepeat) &&
           text[at - 1 - length] == text[text.size() - 1 - length])
      ++length;
    longest[text[at]] = std::max(longest[text[at]], length);
  }
  return longest;
}

}  // namespace

Text::Text(const History& history) {
  append_ids(ids, history.parts[0]);
  prompt_size = ids.size();
  append_ids(ids, history.parts[1]);
  append_ids(ids, history.parts[2]);
}

void lower_repeats(std::vector<double>& logits, const History& history) {
  if (history.multiplier == 0 && history.ngram_size == 0) return;
  const std::vector<i32> text = Text(history).ids;
  std::vector<i32> listed;
  append_ids(listed, history.breakers);
  const std::set<i32> breakers(listed.begin(), listed.end());
  const auto unbroken = static_cast<std::size_t>(
      std::find_if(text.rbegin(), text.rend(), [&](i32 id) { return breakers.contains(id); }) -
      text.rbegin());

  for (const auto& [token, length] : repeats_in(text, logits.size())) {
    double& logit = logits[static_cast<std::size_t>(token)];
    const double excess = static_cast<double>(std::min(length, unbroken)) - history.allowed_length;
    if (history.multiplier > 0 && excess >= 0 && !breakers.contains(token)) {
      const double amount = history.multiplier * std::pow(double{history.base}, excess);
      logit =
          static_cast<float>(logit) - static_cast<float>(std::min(amount, double{kLargestFloat}));
    }
    if (history.ngram_size != 0 && length + 1 >= history.ngram_size) logit = -HUGE_VAL;
  }
}

}  // namespace srt::audit

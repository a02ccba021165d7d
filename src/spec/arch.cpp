#include "spec/arch.hpp"

#include <algorithm>
#include <charconv>

#include "common/error.hpp"
#include "common/text.hpp"

namespace srt {

int parse_arch(std::string_view text) {
  std::string digits = lower_case(text);
  if (digits.starts_with("sm")) digits.erase(0, digits.starts_with("sm_") ? 3 : 2);
  if (digits.ends_with("+ptx")) digits.erase(digits.size() - 4);
  if (digits.ends_with('a') || digits.ends_with('f')) digits.pop_back();
  if (digits.size() > 2 && digits[digits.size() - 2] == '.') digits.erase(digits.size() - 2, 1);
  int arch = 0;
  const char* end = digits.data() + digits.size();
  const auto parsed = std::from_chars(digits.data(), end, arch);
  if (parsed.ec != std::errc{} || parsed.ptr != end)
    reject("arch", in_quotes(text), "an architecture such as sm_90 or 9.0");
  if (arch < kOldestArch) reject("arch", in_quotes(text), "sm_80 or newer");
  return arch;
}

std::vector<std::string> split_archs(std::string_view text) {
  std::string list(text);
  std::ranges::replace_if(list, [](char c) { return c == ';' || c == ' '; }, ',');
  std::vector<std::string> names = split(list, ',');
  std::erase(names, "");
  if (names.empty()) names.emplace_back();
  return names;
}

std::string arch_name(int arch) { return fmt::format("sm_{}", arch); }

std::vector<int> compatible_archs(int arch) {
  // Machine code runs on later minor versions, but not to or from a Tegra.
  const auto is_tegra = [](int one) { return one == 87 || one == 88 || one == 101; };
  std::vector<int> archs;
  for (int lower = arch - 1; !is_tegra(arch) && lower / 10 == arch / 10; --lower) {
    if (!is_tegra(lower)) archs.push_back(lower);
  }
  return archs;
}

}  // namespace srt

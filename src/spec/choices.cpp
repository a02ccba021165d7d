#include "spec/choices.hpp"

#include <fmt/ranges.h>

#include "common/error.hpp"
#include "common/text.hpp"

namespace srt {

std::string constant_name(std::string_view prefix, std::string_view name) {
  return fmt::format("SAMPLING_RT_{}{}", prefix, upper_case(name));
}

void reject_choice(std::string_view field, const std::string& given,
                   const std::vector<std::string>& allowed) {
  reject(field, given, fmt::format("{}", fmt::join(allowed, " or ")));
}

Dtype parse_dtype(std::string_view text) {
  std::string name = lower_case(text);
  if (name.starts_with("torch.")) name.erase(0, name.find('.') + 1);
  if (name == "f32" || name == "fp32" || name == "float32" || name == "float") return Dtype::f32;
  if (name == "f16" || name == "fp16" || name == "float16" || name == "half") return Dtype::f16;
  if (name == "bf16" || name == "bfloat16") return Dtype::bf16;
  reject("dtype", in_quotes(text), "f32, f16 or bf16");
}

bool flag(std::string_view field, std::int64_t value) {
  if (value != 0 && value != 1) reject(field, value, "0 or 1");
  return value == 1;
}

}  // namespace srt

#include "cpu/settings.hpp"

#include <fmt/ranges.h>

#include "common/error.hpp"
#include "common/text.hpp"
#include "cpu/simd/passes.hpp"

namespace srt::cpu {

const Passes& passes_for(const std::optional<std::string>& isa) {
  std::vector<std::string_view> names;
  for (const Passes* passes : supported_passes()) {
    if (!isa || passes->name == lower_case(*isa)) return *passes;
    names.push_back(passes->name);
  }
  reject("cpu_isa or SAMPLING_RT_CPU_ISA", in_quotes(isa.value_or("")),
         fmt::format("one that this processor has: {}", fmt::join(names, ", ")));
}

}  // namespace srt::cpu

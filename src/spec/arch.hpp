// GPU architectures, as numbers: 90 stands for sm_90.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace srt {

constexpr int kOldestArch = 80;

/// 90 for "sm_90", "sm90", "90" or "9.0". The kernels use no instruction that needs a suffix, so
/// "sm_90a" and "9.0+PTX" are 90 too.
int parse_arch(std::string_view text);

/// The names in a list with commas, semicolons or spaces, as TORCH_CUDA_ARCH_LIST has them. There
/// is at least one, which may be empty.
std::vector<std::string> split_archs(std::string_view text);

std::string arch_name(int arch);

/// The other architectures whose machine code runs on `arch`, nearest first.
std::vector<int> compatible_archs(int arch);

}  // namespace srt

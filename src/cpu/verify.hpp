// `verify` on host memory. It gives the deterministic kernel's results, bit for bit.
#pragma once

#include "core/draft_tree.hpp"
#include "cpu/settings.hpp"
#include "spec/spec.hpp"

namespace srt::cpu {

DraftTree tree_of(const VerifyParams& params, u32 request, u32 vocab);

void verify(const Spec& spec, const VerifyParams& params, const Settings& settings);

}  // namespace srt::cpu

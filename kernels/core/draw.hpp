// The versions of the draw. They give one distribution, and a released one never changes its
// tokens.
//
// Version 1 walks the kept tokens in rank order, so it needs the cut. Where top-p is the only
// filter, version 2 proposes tokens from the whole row, and takes the first that the cut keeps.
// That can be told from the mass ranked ahead of a proposal, without finding the cut. Attempt i
// proposes with random bits of its own, and if none is kept, a last attempt draws as version 1
// does.
#pragma once

#include "core/request.hpp"

namespace srt {

constexpr u32 kProposals = 16;

/// Whether a row with a finite maximum draws by proposals. Under a smaller top-p, a batch would
/// often have a row that keeps none of them.
inline bool proposes(const Request& request, u32 draw_version) {
  return draw_version == 2 && request.has_top_p() && request.top_p >= 0.5F &&
         !request.has_top_k() && !request.has_min_p &&
         request.top_p_inv_temp == request.draw_inv_temp;
}

}  // namespace srt

// A chain's stages in float64. Each takes the cuts that may have come before it to the cuts that
// may follow, so the slack of one stage reaches all the later ones.
#pragma once

#include "audit/cuts.hpp"
#include "audit/parameters.hpp"
#include "core/options.hpp"
#include "spec/chain.hpp"

namespace srt::audit {

/// Every cut that a sampler within `tolerance` may end with. XTC acts unless its probability is 0.
Cuts cuts_of(const Order& order, const Chain& chain, Ties ties, const RowParameters& asked,
             const Tolerance& tolerance);

}  // namespace srt::audit

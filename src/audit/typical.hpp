// Typical-p, on cuts that rounding leaves open.
#pragma once

#include "audit/cuts.hpp"
#include "audit/parameters.hpp"

namespace srt::audit {

/// Every cut that the stage may leave of any of `cuts`.
Cuts keep_typical(const Order& order, const Cuts& cuts, double typical_p, std::size_t min_keep,
                  const Tolerance& tolerance);

}  // namespace srt::audit

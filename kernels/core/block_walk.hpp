// Block verification (Sun et al., "Block Verification Accelerates Speculative Decoding", 2024).
//
// The root has a weight w of 1, and each later node has min(1, w p / q), from its parent's w and
// the probabilities of its token. A node's residual is the positive part of w p - q, over all
// tokens, and has the mass S. The last node has no q, so there S is w. Each node tosses a coin,
// which comes up with the probability S / (S + 1 - w). The deepest node whose coin does ends the
// chain, with a draw from its residual.
//
// So the walk goes forwards for the ratios p / q, which can be found in any order, and then
// backwards until a node ends the chain. That probability is at most w, so most nodes need no S.
#pragma once

#include "core/verdict.hpp"

namespace srt {

/// A ratio travels in a verdict, in place of the token and the child. That leaves it 22 bits after
/// the point, from kLeast up to the inverse of that.
class Ratio {
 public:
  /// A p that is below q only by rounding counts as equal.
  static Verdict verdict(float p, float q, u32 status) {
    const float ratio = p < q && accepts(p, q, 1) ? 1 : lesser(p / q, 0.5F / kLeast);
    const u32 code = ratio >= kLeast ? (bits_of(ratio) - bits_of(kLeast) + 1) / 2 : 0;
    return Verdict::unpack(status << kBits | code);
  }

  static float in(Verdict verdict) {
    const u32 code = verdict.packed() & ((1U << kBits) - 1);
    return code == 0 ? 0 : float_of(2 * code + bits_of(kLeast));
  }

 private:
  static constexpr u32 kBits = Verdict::kTokenBits + Verdict::kChildBits;
  static constexpr float kLeast = 0x1p-32F;
};

/// Whether a node of this weight ends the chain, if its residual has this mass.
inline bool ends_chain(float weight, u64 residual_mass, double coin) {
  const double mass = static_cast<double>(residual_mass) / kFullResidual;
  return weight == 1 || coin * (mass + (1 - double{weight})) < mass;
}

/// It is used as Walk is. Going forwards it takes a Ratio. Going backwards it takes a verdict whose
/// `child` is kEnds if the node ends the chain with that token, and otherwise 0.
struct BlockWalk {
  static constexpr u32 kEnds = 1;

  u32 node;
  bool backwards;
  bool done;
  float weights[kMostChainDrafts + 1];
  u8 statuses[kMostChainDrafts + 1];  ///< Of the nodes before each.

  /// For the node that it is at.
  [[nodiscard]] float weight() const { return weights[node]; }
  [[nodiscard]] bool takes_parallel_verdict() const { return !backwards; }

  void start(u32 first_node) {
    node = first_node;
    backwards = done = false;
    weights[0] = 1;
    statuses[0] = 0;
  }

  /// The last node of a chain, which needs no reading, gives a ratio of 0.
  void step(const VerifyParams& params, u32 request, const DraftTree& tree, Verdict verdict,
            bool writes = true) {
    if (!backwards) {
      const float next = lesser(weights[node] * Ratio::in(verdict), 1.0F);
      if (next == 0) return turn_back_from(node, params, request, tree);
      weights[node + 1] = next;
      statuses[node + 1] = static_cast<u8>(statuses[node] | verdict.status);
      ++node;
    } else if (verdict.child != kEnds && node != 0) {
      turn_back_from(node - 1, params, request, tree);
    } else {
      done = true;
      if (!writes) return;
      SRT_ROLLED
      for (u32 i = 0; i < node; ++i) emit(params, request, i, tree.token(i + 1), i);
      emit(params, request, node, verdict.token, node);
      finish_request(params, request, node + 1, statuses[node] | verdict.status);
    }
  }

 private:
  /// Moves to the deepest node up to `last` whose coin leaves it a chance.
  void turn_back_from(u32 last, const VerifyParams& params, u32 request, const DraftTree& tree) {
    backwards = true;
    node = last;
    SRT_ROLLED
    while (weights[node] < 1 &&
           coin_of(tree.random(params, request, node, Rule::block, Stream::accept).bits()) >=
               weights[node])
      --node;
  }
};

}  // namespace srt

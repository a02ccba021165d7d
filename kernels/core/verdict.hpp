// The rules that accept a draft, and the walk from the root that follows them.
//
// A node's verdict depends only on its own row, its children, and the random numbers of its depth.
// So nodes can be verified in any order, or all at once.
#pragma once

#include "core/draft_tree.hpp"
#include "core/options.hpp"
#include "core/sampler_shape.hpp"

namespace srt {

struct Verdict {
  u32 token;  ///< What follows the node.
  u32 child;  ///< The child that was accepted, or 0.
  u32 status;

  static constexpr u32 kTokenBits = 20;
  static constexpr u32 kChildBits = 8;
  static_assert(kMaxVocabWithTables <= 1U << kTokenBits && kMostNodes <= 1U << kChildBits &&
                kTokenBits + kChildBits + kStatusBits <= 32);

  [[nodiscard]] u32 packed() const { return (status << kChildBits | child) << kTokenBits | token; }

  static Verdict unpack(u32 bits) {
    return {bits & ((1U << kTokenBits) - 1), bits >> kTokenBits & ((1U << kChildBits) - 1),
            bits >> (kTokenBits + kChildBits)};
  }
};

/// Only `match` shares random bits with `sample`, which a drafter may have called with this seed.
inline Stream token_stream(Rule rule) {
  return rule == Rule::match ? Stream::draw : Stream::redraw;
}

/// Whether a draft can have this probability, allowing for 16-bit rounding.
inline bool is_possible(float q) { return q > 0 && q <= 1.01F; }

/// With probability min(1, p / q). A p that is below q only by rounding counts as equal.
inline bool accepts(float p, float q, double coin) { return coin * q * (1 - 0x1p-20) < p; }

/// The weight of a residual probability of 1.
constexpr float kFullResidual = 0x1p60F;

inline u64 residual_weight(float p, float q) {
  return static_cast<u64>(at_least(p - q, 0) * kFullResidual);
}

/// `target_only` with thresholds. With none, the accepted child is the one with the token `drawn`
/// from the target. That draw and the coin together are a uniform point among the children's
/// probabilities and the rest, so whenever no child is accepted, `drawn` is a draw from the rest.
/// `probabilities` has the target's for each child.
inline u32 loosely_accepted(const VerifyParams& params, const DraftTree& tree, u32 node, u32 drawn,
                            const float* probabilities, double coin) {
  const auto share = [&](u32 child) {
    return tree.child_with(node, tree.token(child)) == child ? double{probabilities[child]} : 0;
  };
  const u32 matched = tree.child_with(node, drawn);
  double before = 0;
  for (u32 child = tree.first_child(node); child != matched; child = tree.next_sibling(child))
    before += share(child);
  const double point = before + coin * (matched == 0 ? 1 - before : share(matched));
  double running = 0;
  for (u32 child = tree.first_child(node); child != matched; child = tree.next_sibling(child)) {
    const double p = share(child);
    running += p;
    if (p > 0 && (point * params.threshold_acc < running || p >= params.threshold_single))
      return child;
  }
  return matched;
}

/// Writes the token at `depth`, and the node that it follows.
inline void emit(const VerifyParams& params, u32 request, u32 depth, i64 token, i64 node) {
  const u64 at = u64{request} * params.nodes + depth;
  write_id(params.tokens, params.wide_tokens, at, token);
  if (params.path != nullptr) write_id(params.path, params.wide_tokens, at, node);
}

/// Writes what follows a request's last token.
inline void finish_request(const VerifyParams& params, u32 request, u32 emitted, u32 status) {
  SRT_ROLLED
  for (u32 depth = emitted; depth < params.nodes; ++depth) emit(params, request, depth, -1, -1);
  params.accepted.write(params.wide_tokens, request, emitted - 1);
  params.report(request, status);
}

/// Follows verdicts from the root:
///   for (walk.start(0); !walk.done;) walk.step(params, request, tree, verdict_on(walk.node));
struct Walk {
  u32 node;
  u32 emitted;
  u32 agreed;
  u32 status;
  bool rejected;  ///< From then on a chain is followed only to count what agrees.
  bool done;

  void start(u32 first_node) { *this = {first_node, 0, 0, 0, false, false}; }

  /// Whether the verdict that a parallel launch left for the node will do.
  [[nodiscard]] static bool takes_parallel_verdict() { return true; }

  /// If `writes`, it writes the request's outputs as it goes. It does not read the tree.
  void step(const VerifyParams& params, u32 request, const DraftTree& /*tree*/, Verdict verdict,
            bool writes = true) {
    if (verdict.child != 0) ++agreed;
    if (!rejected) {
      if (writes) emit(params, request, emitted, verdict.token, node);
      ++emitted;
      status |= verdict.status;
      rejected = verdict.child == 0;
    }
    done = rejected && (params.agreed.data == nullptr || node + 2 >= params.nodes);
    node = rejected ? node + 1 : verdict.child;
    if (!done || !writes) return;
    params.agreed.write(params.wide_tokens, request, agreed);
    finish_request(params, request, emitted, status);
  }
};

}  // namespace srt

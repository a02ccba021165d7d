#include "cpu/verify.hpp"

#include <algorithm>
#include <array>

#include "core/verdict.hpp"
#include "cpu/ieee.hpp"
#include "cpu/prepared_row.hpp"

namespace srt::cpu {
namespace {

/// What a node's child was drafted from.
struct Draft {
  std::vector<float> values;
  Distribution<Weigher> distribution;
  u32 status;

  [[nodiscard]] float probability(u32 token) const {
    return distribution.probability(values[token], token);
  }
};

Draft draft_of(const Spec& spec, const VerifyParams& params, u32 request, u32 node) {
  RowValues row(spec.dtype_of_draft(), spec.draft, params.draft_values,
                params.draft_offset(request, node), spec.vocab);
  if (row.kind == Values::logits) {
    const PreparedRow cut(
        spec, std::move(row),
        request_of(params.draft_stages, params.slot(request), spec.chain, spec.vocab));
    return {cut.values(), cut.distribution(), cut.status() & ~kStatusEmpty};
  }
  if (params.draft_normalized)
    return {row.values, {{InverseTemperature::of(1), 1, {true}}, 1, Kept::as_given()}, 0};
  if (is_finite(row.max)) return {row.values, whole_distribution(row), row.status};
  return {row.values, {{InverseTemperature::of(1), 1, {true}}, 1, Kept::nothing()}, row.status};
}

/// A tile by its mass, then a token of that tile by its weight. Nothing if none has any.
template <class Q>
std::optional<u32> draw_residual(const PreparedRow& target, Q q, Bits128 random) {
  const Distribution<Weigher> p = target.distribution();
  std::vector<u64> running{0};
  for (u32 token = 0; token < target.values().size(); ++token) {
    const float own = p.probability(target.values()[token], token);
    running.push_back(running.back() + (own > 0 ? residual_weight(own, q(token)) : 0));
  }
  if (running.back() == 0) return std::nullopt;
  const auto token_at = [&](u64 point) {
    return static_cast<u32>(std::ranges::lower_bound(running, point) - running.begin() - 1);
  };
  const std::size_t first =
      std::size_t{token_at(point_in(running.back(), random.low)) / kTileTokens} * kTileTokens;
  const std::size_t end = std::min(first + kTileTokens, target.values().size());
  return token_at(running[first] + point_in(running[end] - running[first], random.high));
}

Verdict verdict_on(const Spec& spec, const VerifyParams& params, u32 request, const DraftTree& tree,
                   u32 node) {
  if (!tree.reaches(node)) return {};
  std::array<i32, kMostNodes> path{};
  Preparation preparation = params.preparation_at(request, request * params.nodes + node);
  preparation.set_drafts(tree.path_to(node, path.data()));
  PreparedRow target(spec, params, request, params.target_offset(request, node), preparation);
  const u32 status = target.status() | tree.status(node);
  const u32 child = tree.first_child(node);
  const Rule rule = spec.rule;
  const RandomSource source = params.random(request, tree.depth(node), token_stream(rule));
  const u32 drawn = target.draw(source, params.draw_version);
  Verdict verdict{drawn, target.empty() ? 0 : tree.child_with(node, drawn), status};
  if (child == 0 || target.greedy() || rule == Rule::match) return verdict;

  const double coin = coin_of(params.random(request, tree.depth(node), Stream::accept).bits());
  const auto probability = [&](u32 token) {
    return target.distribution().probability(target.values()[token], token);
  };
  if (rule == Rule::target_only) {
    if (!params.has_thresholds() || target.empty()) return verdict;
    std::array<float, kMostNodes> probabilities{};
    for (u32 one = child; one != 0; one = tree.next_sibling(one))
      probabilities[one] = probability(tree.token(one));
    const u32 accepted = loosely_accepted(params, tree, node, drawn, probabilities.data(), coin);
    return {accepted == 0 ? drawn : tree.token(accepted), accepted, status};
  }

  const Draft draft = draft_of(spec, params, request, node);
  verdict.status |= draft.status;
  if (target.empty()) return verdict;
  const u32 token = tree.token(child);
  const bool possible = is_possible(draft.probability(token));
  if (!possible) verdict.status |= kStatusBadId;
  const Verdict accepted{token, child, verdict.status};
  if (accepts(probability(token), possible ? draft.probability(token) : 1, coin)) return accepted;
  const Bits128 random = source.bits();
  std::optional<u32> redrawn;
  if (possible)
    redrawn = draw_residual(target, [&](u32 other) { return draft.probability(other); }, random);
  if (!redrawn)
    redrawn = draw_residual(
        target, [&](u32 other) { return other == token ? kLargestFloat : 0; }, random);
  return redrawn ? Verdict{*redrawn, 0, verdict.status} : accepted;
}

}  // namespace

DraftTree tree_of(const VerifyParams& params, u32 request, u32 vocab) {
  DraftTree tree{};
  for (u32 node = 0; node < params.nodes; ++node) tree.load(params, request, node);
  tree.link(params, vocab);
  return tree;
}

void verify(const Spec& spec, const VerifyParams& params) {
  const IeeeArithmetic arithmetic;
  for (u32 request = 0; request < params.batch; ++request) {
    const DraftTree tree = tree_of(params, request, spec.vocab);
    for (Walk walk{}; !walk.done;)
      walk.step(params, request, verdict_on(spec, params, request, tree, walk.node));
  }
}

}  // namespace srt::cpu

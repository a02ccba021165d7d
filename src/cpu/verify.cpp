#include "cpu/verify.hpp"

#include <algorithm>
#include <array>

#include "core/block_walk.hpp"
#include "cpu/ieee.hpp"
#include "cpu/report.hpp"

namespace srt::cpu {
namespace {

/// What a node's child was drafted from.
struct Draft {
  std::vector<float> values;
  Distribution<Weigher> distribution;
  u32 status;

  [[nodiscard]] float probability(u32 token) const {
    return token < values.size() ? distribution.probability(values[token], token) : 0;
  }
};

Draft draft_of(const Spec& spec, const VerifyParams& params, u32 request, u64 offset) {
  RowValues row(spec.dtype_of_draft(), spec.draft, params.draft_values, offset,
                spec.vocab_of_draft());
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

struct Redrawn {
  std::optional<u32> token;  ///< Nothing if there is no mass.
  u64 mass;
};

/// From the positive part of scale * p - q: a tile by its mass, then a token of it by its weight.
template <class Q>
Redrawn draw_residual(const PreparedRow& target, float scale, Q q, Bits128 random) {
  const Distribution<Weigher> p = target.distribution();
  std::vector<u64> running{0};
  for (u32 token = 0; token < target.values().size(); ++token) {
    const float own = scale * p.probability(target.values()[token], token);
    running.push_back(running.back() + (own > 0 ? residual_weight(own, q(token)) : 0));
  }
  if (running.back() == 0) return {std::nullopt, 0};
  const auto token_at = [&](u64 point) {
    return static_cast<u32>(std::ranges::lower_bound(running, point) - running.begin() - 1);
  };
  const std::size_t first =
      std::size_t{token_at(point_in(running.back(), random.low)) / kTileTokens} * kTileTokens;
  const std::size_t end = std::min(first + kTileTokens, target.values().size());
  return {token_at(running[first] + point_in(running[end] - running[first], random.high)),
          running.back()};
}

/// A node that its tree reaches. It is the twin of the kernel's NodeVerifier.
class Node {
 public:
  Node(const Spec& spec, const VerifyParams& params, u32 request, const DraftTree& tree, u32 node)
      : params_(params),
        tree_(tree),
        rule_(spec.rule),
        node_(node),
        child_(tree.first_child(node)),
        request_(request),
        target_(spec, params, tree.inputs_at(params, request, node, path_.data())),
        status_(target_.status() | tree.status(node)),
        drawn_(target_.draw(random(token_stream(rule_)), params.draw_version)) {
    if (!weighs_drafts(rule_) || child_ == 0 || target_.greedy()) return;
    Draft draft = draft_of(spec, params, request, tree.draft_offset(params, node));
    status_ |= draft.status;
    if (target_.empty()) return;
    if (!is_possible(draft.probability(drafted()))) status_ |= kStatusBadId;
    draft_ = std::move(draft);
  }

  [[nodiscard]] Verdict verdict(const Walk& /*walk*/) const {
    if (draft_) return by_rejection(*draft_);
    const bool loose = rule_ == Rule::target_only && params_.has_thresholds() && child_ != 0 &&
                       !target_.greedy() && !target_.empty();
    if (!loose) return {drawn_, target_.empty() ? 0 : tree_.child_with(node_, drawn_), status_};
    std::array<float, kMostNodes> probabilities{};
    for (u32 one = child_; one != 0; one = tree_.next_sibling(one))
      probabilities[one] = p(tree_.token(one));
    const u32 accepted =
        loosely_accepted(params_, tree_, node_, drawn_, probabilities.data(), coin());
    return {accepted == 0 ? drawn_ : tree_.token(accepted), accepted, status_};
  }

  [[nodiscard]] Verdict verdict(const BlockWalk& walk) const {
    if (!draft_) {
      if (walk.backwards) return {drawn_, BlockWalk::kEnds, status_};
      const bool agrees = child_ != 0 && !target_.empty() && drawn_ == drafted();
      return Ratio::verdict(agrees ? 1 : 0, 1, status_);
    }
    if (!walk.backwards) return Ratio::verdict(p(drafted()), q_of_drafted(*draft_), status_);
    const Redrawn last = redraw(*draft_, walk.weight());
    return {last.token.value_or(drafted()),
            ends_chain(walk.weight(), last.mass, coin()) ? BlockWalk::kEnds : 0, status_};
  }

 private:
  [[nodiscard]] RandomSource random(Stream stream) const {
    return tree_.random(params_, request_, node_, rule_, stream);
  }
  [[nodiscard]] u32 drafted() const { return tree_.token(child_); }
  [[nodiscard]] double coin() const { return coin_of(random(Stream::accept).bits()); }

  [[nodiscard]] float p(u32 token) const {
    return target_.distribution().probability(target_.values()[token], token);
  }

  [[nodiscard]] float q_of_drafted(const Draft& draft) const {
    return is_possible(draft.probability(drafted())) ? draft.probability(drafted()) : 1;
  }

  [[nodiscard]] Redrawn redraw(const Draft& draft, float scale) const {
    const Bits128 bits = random(Stream::redraw).bits();
    if (is_possible(draft.probability(drafted()))) {
      const Redrawn redrawn =
          draw_residual(target_, scale, [&](u32 other) { return draft.probability(other); }, bits);
      if (redrawn.token || scale < 1) return redrawn;
    }
    return draw_residual(
        target_, scale, [&](u32 other) { return other == drafted() ? kLargestFloat : 0; }, bits);
  }

  [[nodiscard]] Verdict by_rejection(const Draft& draft) const {
    const Verdict accepted{drafted(), child_, status_};
    if (accepts(p(drafted()), q_of_drafted(draft), coin())) return accepted;
    const std::optional<u32> redrawn = redraw(draft, 1).token;
    return redrawn ? Verdict{*redrawn, 0, status_} : accepted;
  }

  const VerifyParams& params_;
  const DraftTree& tree_;
  Rule rule_;
  u32 node_;
  u32 child_;
  u32 request_;
  std::array<i32, kMostNodes> path_{};
  PreparedRow target_;
  u32 status_;
  u32 drawn_;
  std::optional<Draft> draft_;  ///< If the child is weighed against it.
};

template <class AnyWalk>
void walk_from_root(const Spec& spec, const VerifyParams& params, u32 request,
                    const DraftTree& tree) {
  AnyWalk walk{};
  for (walk.start(0); !walk.done;) {
    walk.step(params, request, tree,
              tree.reaches(walk.node) ? Node(spec, params, request, tree, walk.node).verdict(walk)
                                      : Verdict{0, 0, tree.status_without_row()});
  }
}

void report_tokens(const Spec& spec, const VerifyParams& params, u32 request,
                   const DraftTree& tree) {
  const IdList tokens = params.tokens_of(request);
  for (u32 depth = 0; depth < params.nodes; ++depth) {
    const u32 output = request * params.nodes + depth;
    if (!tree.reaches(0) || tokens[depth] < 0) {
      params.write_nothing(output, spec.vocab);
      continue;
    }
    std::array<i32, kMostNodes> path{};
    const RowInputs inputs =
        tree.inputs_at(params, request, tree.node_before(tokens, depth), path.data());
    const PreparedRow target(spec, params, inputs);
    const RowReport report(spec, params, target, inputs.offset);
    report.write_tokens(output, std::array{static_cast<u32>(tokens[depth])});
    report.write_row(output);
  }
}

}  // namespace

DraftTree tree_of(const VerifyParams& params, u32 request, u32 vocab) {
  DraftTree tree{};
  const NodeRows rows = params.rows_of(request);
  for (u32 node = 0; node < params.nodes; ++node) tree.load(params, request, rows, node);
  tree.link(params, vocab);
  return tree;
}

void verify(const Spec& spec, const VerifyParams& params) {
  const IeeeArithmetic arithmetic;
  for (u32 request = 0; request < params.batch; ++request) {
    const DraftTree tree = tree_of(params, request, spec.vocab);
    if (spec.rule == Rule::block) {
      walk_from_root<BlockWalk>(spec, params, request, tree);
    } else {
      walk_from_root<Walk>(spec, params, request, tree);
    }
    if (params.reports()) report_tokens(spec, params, request, tree);
  }
}

}  // namespace srt::cpu

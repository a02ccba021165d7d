#include "cpu/verify.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "core/block_walk.hpp"
#include "cpu/batch.hpp"
#include "cpu/report.hpp"

namespace srt::cpu {
namespace {

using TileOfFloats = std::array<float, kTileTokens>;

/// The probabilities of a row's tokens. Ids past the row have none.
struct Probabilities {
  RowValues row;
  Weighting weighting;

  [[nodiscard]] float of(u32 token) const {
    return token < row.size() ? weighting.distribution().probability(row[token], token) : 0;
  }

  [[nodiscard]] bool any_in_tile(u32 index) const {
    return index < row.tiles() && row.tile_max(index) >= value_of(weighting.kept.last);
  }

  void of_tile(const Passes& passes, u32 index, TileOfFloats& out) const {
    if (!any_in_tile(index)) return out.fill(0);
    passes.filter(row.tile(index), index * kTileTokens, weighting, FilterOutput::probs,
                  kLargestFloat, out.data());
  }
};

/// What a node's child was drafted from.
struct Draft : Probabilities {
  u32 status;
};

Draft draft_of(Workspace& workspace, const Spec& spec, const VerifyParams& params, u32 request,
               u64 offset) {
  const RowValues row(workspace, {spec.dtype_of_draft(), spec.draft, params.draft_values, offset,
                                  spec.vocab_of_draft()});
  const Workspace::Scope scope(workspace);
  if (spec.draft == Values::logits) {
    const PreparedRow cut(
        workspace, spec, row,
        request_of(params.draft_stages, params.slot(request), spec.chain, spec.vocab));
    return {{row, cut.weighting()}, cut.status() & ~kStatusEmpty};
  }
  const InverseTemperature one = InverseTemperature::of(1);
  if (params.draft_normalized) return {{row, {{one, 1, {true}}, 1, Kept::as_given()}}, 0};
  if (!is_finite(row.max())) return {{row, {{one, 1, {true}}, 1, Kept::nothing()}}, row.status()};
  const Kept all{last_key(), Tiles(workspace, row, one).mass()};
  return {{row, {{one, row.max(), {true}}, 1, all}}, row.status()};
}

struct Redrawn {
  std::optional<u32> token;  ///< Nothing if there is no mass.
  u64 mass;
};

/// From the positive part of scale * p - q: a tile by its mass, then a token of it by its weight.
/// `q_of_tile` fills a tile with q.
template <class Q>
Redrawn draw_residual(Workspace& workspace, const Probabilities& target, float scale, Q q_of_tile,
                      Bits128 random) {
  const Passes& passes = workspace.passes();
  TileOfFloats p;
  TileOfFloats q;
  std::array<u64, kTileTokens> weights;
  const auto weigh_tile = [&](u32 index) {
    target.of_tile(passes, index, p);
    q_of_tile(index, q);
    return passes.residual_weights(p, scale, q, weights.data());
  };
  const std::span<u64> running = workspace.take<u64>(target.row.tiles());
  u64 mass = 0;
  for (u32 index = 0; index < running.size(); ++index)
    running[index] = mass += target.any_in_tile(index) ? weigh_tile(index) : 0;
  if (mass == 0) return {std::nullopt, 0};
  const u32 index = pick(running, random.low);
  weigh_tile(index);
  std::partial_sum(weights.begin(), weights.end(), weights.begin());
  return {index * kTileTokens + pick(weights, random.high), mass};
}

/// A node that its tree reaches. It is the twin of the kernel's NodeVerifier.
class Node {
 public:
  Node(Workspace& workspace, const Spec& spec, const VerifyParams& params, u32 request,
       const DraftTree& tree, u32 node)
      : workspace_(workspace),
        params_(params),
        tree_(tree),
        rule_(spec.rule),
        node_(node),
        child_(tree.first_child(node)),
        request_(request),
        target_(workspace, spec, params, tree.inputs_at(params, request, node, path_.data())),
        status_(target_.status() | tree.status(node)),
        drawn_(target_.draw(random(token_stream(rule_)), params.draw_version)) {
    if (!weighs_drafts(rule_) || child_ == 0 || target_.greedy()) return;
    const Draft draft = draft_of(workspace, spec, params, request, tree.draft_offset(params, node));
    status_ |= draft.status;
    if (target_.empty()) return;
    if (!is_possible(draft.of(drafted()))) status_ |= kStatusBadId;
    draft_ = draft;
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

  [[nodiscard]] Probabilities target() const { return {target_.rest(), target_.weighting()}; }
  [[nodiscard]] float p(u32 token) const { return target().of(token); }

  [[nodiscard]] float q_of_drafted(const Draft& draft) const {
    return is_possible(draft.of(drafted())) ? draft.of(drafted()) : 1;
  }

  [[nodiscard]] Redrawn redraw(const Draft& draft, float scale) const {
    const Bits128 bits = random(Stream::redraw).bits();
    if (is_possible(draft.of(drafted()))) {
      const auto drafts = [&](u32 index, TileOfFloats& q) {
        draft.of_tile(workspace_.passes(), index, q);
      };
      const Redrawn redrawn = draw_residual(workspace_, target(), scale, drafts, bits);
      if (redrawn.token || scale < 1) return redrawn;
    }
    const auto only_drafted = [&](u32 index, TileOfFloats& q) {
      q.fill(0);
      if (drafted() / kTileTokens == index) q[drafted() % kTileTokens] = kLargestFloat;
    };
    return draw_residual(workspace_, target(), scale, only_drafted, bits);
  }

  [[nodiscard]] Verdict by_rejection(const Draft& draft) const {
    const Verdict accepted{drafted(), child_, status_};
    if (accepts(p(drafted()), q_of_drafted(draft), coin())) return accepted;
    const std::optional<u32> redrawn = redraw(draft, 1).token;
    return redrawn ? Verdict{*redrawn, 0, status_} : accepted;
  }

  Workspace& workspace_;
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
void walk_from_root(Workspace& workspace, const Spec& spec, const VerifyParams& params, u32 request,
                    const DraftTree& tree) {
  AnyWalk walk{};
  for (walk.start(0); !walk.done;) {
    const Workspace::Scope scope(workspace);
    walk.step(params, request, tree,
              tree.reaches(walk.node)
                  ? Node(workspace, spec, params, request, tree, walk.node).verdict(walk)
                  : Verdict{0, 0, tree.status_without_row()});
  }
}

void report_tokens(Workspace& workspace, const Spec& spec, const VerifyParams& params, u32 request,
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
    const Workspace::Scope scope(workspace);
    const PreparedRow target(workspace, spec, params, inputs);
    const RowReport report(workspace, spec, params, target, inputs.offset);
    report.write_token(output, static_cast<u32>(tokens[depth]));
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

void verify(const Spec& spec, const VerifyParams& params, const Settings& settings) {
  // A walk may stop at the root, but usually reads at least one more row.
  for_each_row(settings, params.batch, u64{2} * spec.vocab, [&](Workspace& workspace, u32 request) {
    const DraftTree tree = tree_of(params, request, spec.vocab);
    if (spec.rule == Rule::block) {
      walk_from_root<BlockWalk>(workspace, spec, params, request, tree);
    } else {
      walk_from_root<Walk>(workspace, spec, params, request, tree);
    }
    if (params.reports()) report_tokens(workspace, spec, params, request, tree);
  });
}

}  // namespace srt::cpu

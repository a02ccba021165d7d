// The verdict on one node of a request's tree, for a whole cluster. src/cpu has its twin.
#pragma once

#include "verify/estimate.cuh"
#include "verify/residual.cuh"

namespace srt {

constexpr bool kDraftProbs = kRejection && Config::kDraft == Values::probs;
constexpr bool kDraftLogits = kRejection && Config::kDraft == Values::logits;

class Judge {
 public:
  /// For the node that the request's walk is at, which its tree reaches. What can be read from
  /// shared memory is not kept in registers.
  Judge(const VerifyParams& params, u32 request) : params_(params), request_(request) {}

  Verdict verdict() const {
    Speculation& own = shared().speculation;
    const u32 depth = tree().depth(node());
    if (threadIdx.x == warp::kLanes)
      shared().random = params_.random(request_, depth, token_stream(Config::kRule));
    if (threadIdx.x == 4 * warp::kLanes)
      own.coin = coin_of(params_.random(request_, depth, Stream::accept));

    if (threadIdx.x == 0) shared().draws = !kRejection || child() == 0;

    // Draft logits take the same steps first, so the kernel holds one copy of them.
    bool of_draft = kDraftLogits && child() != 0;
#pragma unroll 1
    for (;; of_draft = false) {
      const Row row = of_draft ? Row(params_.draft_values, params_.draft_offset(request_, node()))
                               : Row(params_.logits, params_.target_offset(request_, node()));
      const Scan scan = read(row, of_draft);
      if constexpr (kRejection) {
        if (!of_draft && weighs_child() && warp::uniform(surely_accepts(row, scan.top)))
          return {tree().token(child()), child(), status_at(scan.top)};
      }
      const u32 drawn = choose(row, scan);
      if (!of_draft) return decide(row, scan.top, drawn);
      if (threadIdx.x == 0) {
        keep_draft(shared().kept, scan.top, shared().request.temperature);
        own.draft_status = status_of(scan.top) & ~kStatusEmpty;
      }
      cluster::sync();
    }
  }

 private:
  static const DraftTree& tree() { return shared().speculation.tree; }
  static u32 node() { return shared().speculation.walk.node; }
  static u32 child() { return tree().first_child(node()); }
  static bool weighs_child() { return child() != 0 && !shared().request.greedy; }

  static u32 status_at(float top) {
    return status_of(top) | tree().status(node()) |
           (kDraftLogits && weighs_child() ? shared().speculation.draft_status : 0);
  }

  static void keep_draft(Kept kept, float top, float temperature) {
    Speculation& own = shared().speculation;
    own.draft_kept = kept;
    own.draft_top = top;
    own.draft_temperature = temperature;
  }

  DraftRow draft_row() const {
    return {params_.draft_values, params_.draft_offset(request_, node())};
  }

  /// Draft probabilities are summed in the same pass, unless they are known to sum to 1.
  Scan read(Row row, bool of_draft) const {
    const StageParams& stages = of_draft ? params_.draft_stages : params_;
    begin(
        params_.preparation, request_, row,
        [&] { return request_of(stages, request_, Config::kOrder, kVocab); },
        [&] {
          if (of_draft) return Preparation::none();
          Preparation preparation =
              preparation_of(params_.preparation, request_, request_ * params_.nodes + node());
          if constexpr (Config::kPenalties)
            preparation.set_drafts(tree().path_to(node(), shared().speculation.path));
          return preparation;
        });
    if (kRejection && !of_draft && child() != 0 && threadIdx.x == 0) {
      row.prefetch_token(tree().token(child()));
      draft_row().prefetch_token(tree().token(child()));
    }
    const bool sums_draft = kDraftProbs && !params_.draft_normalized && weighs_child();
    if (sums_draft) draft_row().prefetch_first_tiles();
    const Scan scan = scan_row(row, [&](u32 slot, u32 tile) {
      if (!sums_draft) return;
      const auto stored = draft_row().load_tile(tile).stored;
      draft_row().prefetch(cluster::next_tile(tile));
      summarize_second<Values::probs>(slot, stored);
      bool valid = true;
#pragma unroll
      for (const auto& piece : stored.pieces) valid &= piece.bottom_or_nan() >= 0;
      if (!valid) flag_nan();
    });
    if (sums_draft) weigh_draft();
    return scan;
  }

  /// From the summaries of its tiles. It keeps nothing if it has no finite, positive mass.
  static void weigh_draft() {
    const TileSummary* tiles = shared().second_tiles;
    const float top = warp_top(lane_top_of([&](u32 i) { return cluster::of_tile(tiles, i); }));
    const bool finite = is_finite(top);
    const Kept kept =
        finite ? Kept{last_key(), row_mass(tiles, DraftWeigher{rate_of(1), top})} : Kept::nothing();
    if (threadIdx.x == 0) keep_draft(kept, finite ? top : 1, 1);
    __syncthreads();
  }

  /// Only where `by_rejection` would accept.
  bool surely_accepts(Row row, float top) const {
    if (!can_estimate(top)) return false;
    const u32 token = tree().token(child());
    row.cover(token / kTileTokens);
    const float target_value = row.at(token);
    const float drafted = draft_distribution().probability(draft_row().at(token), token);
    return accepts(least_probability(target_value, top), drafted, shared().speculation.coin) &&
           is_possible(drafted);
  }

  Verdict decide(Row row, float top, u32 drawn) const {
    const u32 status = status_at(top);
    if (top == -infinity()) return {0, 0, status};
    Verdict verdict{drawn, tree().child_with(node(), drawn), status};
    if (!weighs_child()) return verdict;
    if constexpr (kRejection) {
      return by_rejection(row, drawn_from(top), status);
    } else if constexpr (Config::kRule == Rule::target_only) {
      if (params_.has_thresholds()) verdict.child = by_thresholds(row, drawn_from(top), drawn);
      if (verdict.child != 0) verdict.token = tree().token(verdict.child);
    }
    return verdict;
  }

  u32 by_thresholds(Row row, Distribution<Weigher> p, u32 drawn) const {
    const u32 own = threadIdx.x;
    const bool is_child =
        own > 0 && own < params_.nodes && tree().reaches(own) && tree().parent(own) == node();
    const u32 token = is_child ? tree().token(own) : ~0U;
    for (u32 first = 0, end = 0; first < kTiles; first = end) {
      end = row.cover(first);
      if (token / kTileTokens - first < end - first)
        shared().child_probabilities[own] = p.probability(row.at(token), token);
    }
    __syncthreads();
    return loosely_accepted(params_, tree(), node(), drawn, shared().child_probabilities,
                            shared().speculation.coin);
  }

  Distribution<DraftWeigher> draft_distribution() const {
    if (kDraftProbs && params_.draft_normalized) return {{rate_of(1), 1}, 1, Kept::as_given()};
    const Speculation& own = shared().speculation;
    const float temperature = kDraftLogits ? own.draft_temperature : 1;
    return {{rate_of(temperature), own.draft_top}, temperature, own.draft_kept};
  }

  /// A draft that its own distribution could not have given is taken as certain, which any draft is
  /// once it has been made. That still leaves the target's distribution as it is.
  Verdict by_rejection(Row row, Distribution<Weigher> p, u32 status) const {
    const u32 token = tree().token(child());
    row.cover(token / kTileTokens);
    const float target_value = row.at(token);
    const float draft_value = draft_row().at(token);
    const Distribution<DraftWeigher> q = draft_distribution();
    const float drafted = q.probability(draft_value, token);
    const bool possible = is_possible(drafted);
    if (!possible) status |= kStatusBadId;
    if (accepts(p.probability(target_value, token), possible ? drafted : 1,
                shared().speculation.coin))
      return {token, child(), status};
    if (shared().speculation.walk.rejected) return {0, 0, status};  // It is only counted.
#pragma unroll 1
    for (bool uses_q = possible;; uses_q = false) {
      const u32 redrawn =
          Residual(row, p, draft_row(), q, uses_q ? Residual::kNone : token).draw(shared().random);
      if (redrawn != Residual::kNone) return {redrawn, 0, status};
      if (!uses_q) return {token, child(), status};  // No other token has any probability.
    }
  }

  const VerifyParams& params_;
  u32 request_;
};

}  // namespace srt

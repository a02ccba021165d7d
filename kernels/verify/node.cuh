// The verdict on one node of a request's tree, for a whole cluster. src/cpu has its twin.
#pragma once

#include "core/block_walk.hpp"
#include "report/reporter.cuh"
#include "verify/estimate.cuh"
#include "verify/residual.cuh"

namespace srt::verify {

constexpr bool kRejection = Config::kRule == Rule::rejection;
constexpr bool kBlock = Config::kRule == Rule::block;
constexpr bool kDraftProbs = kWeighsDrafts && Config::kDraft == Values::probs;
constexpr bool kDraftLogits = kWeighsDrafts && Config::kDraft == Values::logits;

template <bool kOfBlock = kBlock>
struct RuleWalk : Walk {};

template <>
struct RuleWalk<true> : BlockWalk {};

struct Policy {
  /// With the registers of half a multiprocessor it spills, and is a tenth slower on an H200.
  static constexpr u32 kResidentBlocks = 1;
  static constexpr bool kKeepsCut = true;
  static constexpr bool kKeepsTileMaxima = kWeighsDrafts || report::kNeedsTileMaxima;
};

template <class AnyWalk>
class NodeVerifier {
 public:
  /// Lives in shared memory.
  struct Storage {
    RowStorage row;
    union {
      ScratchStorage scratch;                 ///< Until the target is cut.
      float child_probabilities[kMostNodes];  ///< From then on, as is the next.
      report::ReportScratch<> report;
    };
    union {
      TileSummary draft_tiles[kWeighsDrafts ? kTiles : 1];
      u64 residual_masses[kWeighsDrafts ? kTiles : 1];  ///< After a draft is rejected.
      report::DescribedTiles described;                 ///< In Pass::report, which reads no draft.
    };
    i32 path[Config::kPenalties ? kMostNodes : 1];
    double coin;
    Kept draft_kept;  ///< This and the rest are for drafts that are not normalized.
    float draft_max;
    float draft_temperature;
    u32 draft_status;
  };

  /// For the node that `walk` is at, which `tree` reaches. Both are in shared memory, and what can
  /// be read from there is not kept in registers.
  NodeVerifier(Storage& storage, const DraftTree& tree, const AnyWalk& walk,
               const VerifyParams& params, u32 request)
      : s_(storage),
        sampler_(storage.row, storage.scratch),
        tree_(tree),
        walk_(walk),
        params_(params),
        request_(request) {}

  /// Whether the walk needs the node's row. Otherwise its verdict is `without_row`.
  bool needs_row() const {
    if (!tree_.reaches(node())) return false;
    if constexpr (kBlock) return reports() || walk_.backwards || child() != 0;
    return true;
  }

  Verdict without_row() const { return {0, 0, tree_.status_without_row()}; }

  /// In Pass::report it writes the outputs for the token that follows the node instead.
  Verdict verdict() const {
    sampler_.set_random([&] { return random(token_stream(Config::kRule)); });
    if (threadIdx.x == 4 * warp::kLanes) s_.coin = coin_of(random(Stream::accept).bits());

    // Draft logits take the same steps first, so the kernel holds one copy of them.
    bool of_draft = kDraftLogits && child() != 0;
#pragma unroll 1
    for (;; of_draft = false) {
      const Row row(
          of_draft ? params_.draft_values : params_.logits,
          of_draft ? tree_.draft_offset(params_, node()) : tree_.target_offset(params_, node()),
          of_draft);
      const Scan scan = read(row, of_draft);
      if constexpr (kRejection) {
        if (!of_draft && weighs_child() && warp::uniform(surely_accepts(row, scan.max)))
          return {tree_.token(child()), child(), status_at(scan.max)};
      }
      const bool chooses = !reports() || reporter().needs_cut();
      const u32 drawn = chooses ? sampler_.choose(row, scan, wanted()) : 0;
      if (reports()) return report(row, scan.max);
      if constexpr (kBlock) {
        if (!of_draft) return by_block(s_.row.rest_of(row), scan.max, drawn);
      } else {
        if (!of_draft) return decide(s_.row.rest_of(row), scan.max, drawn);
      }
      if (threadIdx.x == 0) {
        keep_draft(s_.row.kept, scan.max, s_.row.request.temperature);
        s_.draft_status = sampler_.status(scan.max) & ~kStatusEmpty;
      }
      cluster::sync();
    }
  }

 private:
  u32 node() const { return walk_.node; }
  Step step() const { return tree_.step(params_, request_, node()); }
  RandomSource random(Stream stream) const {
    return tree_.random(params_, request_, node(), Config::kRule, stream);
  }
  bool reports() const { return report::kReports && params_.pass == Pass::report; }
  u32 child() const { return reports() ? 0 : tree_.first_child(node()); }
  bool weighs_child() const { return child() != 0 && !s_.row.request.greedy; }

  report::Reporter<Policy> reporter() const {
    return {sampler_, s_.row, s_.described, params_, reports()};
  }

  Verdict report(Row row, float row_max) const {
    const u32 depth = tree_.depth(node());
    reporter().write(s_.report, request_ * params_.nodes + depth, row, row_max,
                     params_.tokens_of(request_)[depth]);
    return {};
  }

  Wanted wanted() const {
    if (reports()) return reporter().wanted(0);
    if (kWeighsDrafts && child() != 0) return {0, true};
    return {params_.draw_version,
            Config::kRule == Rule::target_only && child() != 0 && params_.has_thresholds()};
  }

  u32 status_at(float row_max) const {
    return sampler_.status(row_max) | tree_.status(node()) |
           (kDraftLogits && weighs_child() ? s_.draft_status : 0);
  }

  void keep_draft(Kept kept, float row_max, float temperature) const {
    s_.draft_kept = kept;
    s_.draft_max = row_max;
    s_.draft_temperature = temperature;
  }

  DraftRow draft_row() const { return {params_.draft_values, tree_.draft_offset(params_, node())}; }

  /// Draft probabilities are summed in the same pass, unless they are known to sum to 1.
  Scan read(Row row, bool of_draft) const {
    const StageParams& stages = of_draft ? params_.draft_stages : params_;
    sampler_.begin(
        params_, request_, row,
        [&] {
          const Request request =
              kStaged && !of_draft
                  ? Sampler<Policy>::request_at(params_, step())
                  : request_of(stages, params_.slot(request_), Config::kChain, kVocab);
          return reports() ? reporter().without_draw(request) : request;
        },
        [&] {
          if (of_draft) return Preparation::none();
          Preparation preparation = params_.preparation_at(step());
          if constexpr (Config::kPenalties) preparation.set_drafts(tree_.path_to(node(), s_.path));
          return preparation;
        },
        [&] { return of_draft ? Bans{} : params_.bans_at(step()); },
        [&] { return of_draft ? History{} : params_.history_at(step()); });
    if (kWeighsDrafts && !of_draft && child() != 0 && threadIdx.x == 0) {
      row.prefetch_token(tree_.token(child()));
      draft_row().prefetch_token(tree_.token(child()));
    }
    const bool sums_draft = kDraftProbs && !params_.draft_normalized && weighs_child();
    if (sums_draft) draft_row().prefetch_first_tiles();
    const auto summarize_draft = [&](u32 slot, u32 tile) {
      if (!sums_draft) return;
      const auto stored = draft_row().load_tile(tile).stored;
      draft_row().prefetch(next_tile(tile));
      const TileSummary summary = summarize(
          stored, DraftWeigher{InverseTemperature::of(1), stored_max<Values::probs>(stored)});
      if (warp::lane() == 0) s_.draft_tiles[slot] = summary;
      bool valid = true;
#pragma unroll
      for (const auto& octet : stored.packs) valid &= octet.min_or_nan() >= 0;
      if (!valid) s_.row.classes.add_nan();
    };
    const Scan scan = reporter().scan(row, summarize_draft);
    if (sums_draft) weigh_draft();
    return scan;
  }

  /// From the summaries of its tiles. It keeps nothing if it has no finite, positive mass.
  void weigh_draft() const {
    const TileSummary* tiles = s_.draft_tiles;
    const float largest = warp_max(lane_max_of([&](u32 i) { return of_tile(tiles, i); }));
    const bool finite = is_finite(largest);
    const DraftWeigher weigher{InverseTemperature::of(1), largest};
    const Kept kept =
        finite ? Kept{last_key(), row_mass(s_.row.sums, tiles, weigher)} : Kept::nothing();
    if (threadIdx.x == 0) keep_draft(kept, finite ? largest : 1, 1);
    __syncthreads();
  }

  /// Only where `by_rejection` would accept.
  bool surely_accepts(Row row, float row_max) const {
    if (!can_estimate(s_.row.request, row_max)) return false;
    const u32 token = tree_.token(child());
    row.cover(token / kTileTokens);
    const float target_value = row.at(token);
    const float drafted = draft_distribution().probability(draft_row().at(token), token);
    const float least = least_probability(s_.row.request, s_.row.tiles, target_value, row_max);
    return accepts(least, drafted, s_.coin) && is_possible(drafted);
  }

  Verdict decide(Row row, float row_max, u32 drawn) const {
    const u32 status = status_at(row_max);
    if (row_max == -infinity()) return {0, 0, status};
    Verdict verdict{drawn, tree_.child_with(node(), drawn), status};
    if (!weighs_child()) return verdict;
    if constexpr (kRejection) {
      return by_rejection(row, sampler_.distribution(row_max), status);
    } else if constexpr (Config::kRule == Rule::target_only) {
      if (params_.has_thresholds())
        verdict.child = by_thresholds(row, sampler_.distribution(row_max), drawn);
      if (verdict.child != 0) verdict.token = tree_.token(verdict.child);
    }
    return verdict;
  }

  u32 by_thresholds(Row row, Distribution<Weigher> p, u32 drawn) const {
    const u32 own = threadIdx.x;
    const bool is_child =
        own > 0 && own < params_.nodes && tree_.reaches(own) && tree_.parent(own) == node();
    const u32 token = is_child ? tree_.token(own) : 0;
    row.for_each_window([&](Row::Window window) {
      if (is_child && window.holds(token))
        s_.child_probabilities[own] = p.probability(row.at(token), token);
    });
    __syncthreads();
    return loosely_accepted(params_, tree_, node(), drawn, s_.child_probabilities, s_.coin);
  }

  Distribution<DraftWeigher> draft_distribution() const {
    if (kDraftProbs && params_.draft_normalized)
      return {{InverseTemperature::of(1), 1}, 1, Kept::as_given()};
    const float temperature = kDraftLogits ? s_.draft_temperature : 1;
    return {{InverseTemperature::of(temperature), s_.draft_max}, temperature, s_.draft_kept};
  }

  /// The probabilities of the child's token.
  struct Odds {
    float p;
    float q;
    bool possible;

    u32 status() const { return possible ? 0 : kStatusBadId; }
  };

  /// A draft that its own distribution could not have given is taken as certain, which any draft is
  /// once it has been made. That still leaves the target's distribution as it is.
  Odds odds(Row row, Distribution<Weigher> p) const {
    const u32 token = tree_.token(child());
    row.cover(token / kTileTokens);
    const float target_value = row.at(token);
    const float q = draft_distribution().probability(draft_row().at(token), token);
    return {p.probability(target_value, token), is_possible(q) ? q : 1, is_possible(q)};
  }

  /// With a `scale` of 1 there must be a token. If rounding has left no residual, it is then drawn
  /// from the tokens other than the draft.
  Residual::Drawn draw_residual(Row row, Distribution<Weigher> p, bool uses_q, float scale) const {
#pragma unroll 1
    for (;; uses_q = false) {
      const Residual residual(s_.residual_masses, s_.row, row, p, draft_row(), draft_distribution(),
                              uses_q ? Residual::kNone : tree_.token(child()), scale);
      const Residual::Drawn drawn = residual.draw(s_.row.proposals.random());
      if (drawn.token != Residual::kNone || !uses_q || scale < 1) return drawn;
    }
  }

  Verdict by_rejection(Row row, Distribution<Weigher> p, u32 status) const {
    const Odds own = odds(row, p);
    const Verdict accepted{tree_.token(child()), child(), status | own.status()};
    if (accepts(own.p, own.q, s_.coin)) return accepted;
    if (walk_.rejected) return {0, 0, accepted.status};  // It is only counted.
    const u32 redrawn = draw_residual(row, p, own.possible, 1).token;
    return redrawn == Residual::kNone ? accepted : Verdict{redrawn, 0, accepted.status};
  }

  Verdict by_block(Row row, float row_max, u32 drawn) const {
    u32 status = status_at(row_max);
    const bool empty = row_max == -infinity();
    if (empty || !weighs_child()) {
      if (walk_.backwards) return {drawn, BlockWalk::kEnds, status};
      return Ratio::verdict(!empty && drawn == tree_.token(child()) ? 1 : 0, 1, status);
    }
    const Distribution<Weigher> p = sampler_.distribution(row_max);
    const Odds own = odds(row, p);
    status |= own.status();
    if (!walk_.backwards) return Ratio::verdict(own.p, own.q, status);
    const Residual::Drawn last = draw_residual(row, p, own.possible, walk_.weight());
    return {last.token == Residual::kNone ? tree_.token(child()) : last.token,
            ends_chain(walk_.weight(), last.mass, s_.coin) ? BlockWalk::kEnds : 0, status};
  }

  Storage& s_;
  Sampler<Policy> sampler_;
  const DraftTree& tree_;
  const AnyWalk& walk_;
  const VerifyParams& params_;
  u32 request_;
};

}  // namespace srt::verify

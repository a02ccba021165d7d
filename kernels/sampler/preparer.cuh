// The one seam between a row's stored logits and the values that are ranked.
//
// Whatever is done to a row before the chain answers three questions here: `allowed_from` says
// which tokens may be drawn, `edited_from` which have another value, and `editor_from` what that
// value is. Row combines the answers, and nothing else knows of masks, bias or penalties.
#pragma once

#include "sampler/bias.cuh"

namespace srt::sampler {

/// Lives at the very start of a kernel's shared memory, so that its function that is not inlined
/// needs no pointer to it. One would triple the spills. Edits are known only for covered tiles.
class Preparer {
 public:
  static constexpr bool kActs = Config::kBitmask || kEdits;

  static Preparer& get() { return ptx::dynamic_shared<Preparer>(); }

  /// For the whole block. One thread calls make(), which gives the Preparation of `row`.
  template <class Make>
  void clear(const void* row, Make make) {
    if (this != &get()) __trap();  // The compiler settles this.
    if constexpr (kEdits) edits_.clear();
    if (!kActs || threadIdx.x != 3 * warp::kLanes) return;
    preparation_ = make();
    row_ = static_cast<const char*>(row);
    if constexpr (kEdits) {
      plan_ = EditPlan(preparation_);
      edits_.start_row(plan_);
    }
  }

  /// Starts the first lines of each list on their way from memory, from the block's last warps.
  static void prefetch_lists(const PreparationParams& params, u32 index) {
    if constexpr (!kEdits) return;
    const u32 which = kWarps - 1 - warp::index();
    const Table& table = which == 0   ? params.bias_ids
                         : which == 1 ? params.bias_values
                         : which == 2 ? params.prompt
                                      : params.output;
    const u32 byte = warp::lane() * 128;
    if (which < 4 && byte / table.element_bytes() < table.width)
      ptx::prefetch_to_l1(static_cast<const char*>(table.row(index)) + byte);
  }

  /// For the whole block, after `clear` and a barrier.
  void prefetch_mask() const {
    const u32 word = threadIdx.x * (kTileTokens / 32);
    if (Config::kBitmask && word < preparation_.mask_words)
      ptx::prefetch_to_l2(preparation_.mask + word);
  }

  /// Whether it leaves this row as it is.
  bool is_idle() const {
    return (!Config::kBitmask || preparation_.mask_words == 0) &&
           (!kEdits || !(plan_.has_bias || plan_.has_history));
  }

  bool has_invalid_parameter() const { return preparation_.invalid; }
  u32 status() const { return kEdits && edits_.saw_bad_id() ? kStatusBadId : 0; }

  /// Returns the end of the tiles that are then covered. For the whole cluster, which covers a
  /// row's first tile before any other.
  u32 cover(u32 tile) {
    if constexpr (!kEdits) return kTiles;
    if (!edits_.covers(tile)) fill_table(tile);
    return edits_.end_tile();
  }

  /// A bit for each token from this one to the next multiple of 32, as is the next.
  u32 allowed_from(u32 token) const {
    if constexpr (!Config::kBitmask) return ~0U;
    const u32 word = token / 32;
    return (word < preparation_.mask_words ? ptx::load(preparation_.mask + word)
                                           : preparation_.past_mask()) >>
           token % 32;
  }

  u32 edited_from(u32 token) const { return kEdits ? edits_.edited_from(token) : 0; }

  /// Gives edit(x, n): the new value of the n-th edited token from `first`, whose logit is x.
  auto editor_from(u32 first) const {
    const u32 step = edits_.entry_step();
    return [entries = EditTable::entries() + step * edits_.index_of(first), step,
            penalties = preparation_.penalties](float x, u32 n) {
      const u32 own = entries[step * n];
      if (!Config::kPenalties || (Config::kLogitBias && entry::has_value(own)))
        return entry::value(own);
      return penalties.apply(x, own & entry::kCountMask);
    };
  }

 private:
  /// For the window from `first_tile` on. Unless ptxas can prove that warps enter and leave it
  /// whole, it keeps nothing of the kernel in uniform registers, and spills four times as much.
  __noinline__ static void fill_table(u32 first_tile) {
    if constexpr (kEdits) get().fill(first_tile);
    __syncthreads();
  }

  void fill(u32 first_tile) {
    const bool again = edits_.has_window();
    __syncthreads();  // No thread still reads the table.
    if (again) cluster::sync();
    if (again && !EditTable::kMarksOnce) {
      edits_.clear();
      __syncthreads();
    }
    if (!again || !EditTable::kMarksOnce) edits_.mark(preparation_, plan_, first_tile);
    if (clears_words()) edits_.start_window(first_tile, plan_);
    if (warp::uniform(plan_.has_entries())) fill_entries(first_tile);
  }

  void fill_entries(u32 first_tile) {
    const u32 biases = preparation_.list(ListKind::bias).size;
    const u32 most = Displaced::most_entries(Config::kLogitBias && plan_.has_history ? biases : 0);
    displaced_.clear(most);
    const cluster::Slices slices(EditTable::entries(), edits_.number_entries(first_tile, most));
    if (Config::kPenalties && plan_.counted != 0) {
      edits_.count(preparation_, plan_);
      if (plan_.divided) slices.reduce(EditTable::merged);
      __syncthreads();
    }
    if constexpr (Config::kLogitBias) {
      const Span own = plan_.divided ? slices.own() : slices.all();
#pragma unroll 1
      for (u32 chunk = 0; chunk * PendingBiases::Chunk::kSize < biases; chunk += kWarps)
        PendingBiases(preparation_, chunk + warp::index(), edits_, own, row_).add(displaced_);
      if (Config::kPenalties && plan_.has_bias && plan_.has_history)
        displaced_.penalize(preparation_.penalties);
    }
    if (plan_.divided) slices.gather();
  }

  EditTable edits_;
  Displaced displaced_;
  EditPlan plan_;
  Preparation preparation_;
  const char* row_;
};

}  // namespace srt::sampler

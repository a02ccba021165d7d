// The one seam between a row's stored logits and the values that are ranked.
//
// Whatever is done to a row before the chain answers three questions here: `allowed_from` says
// which tokens may be drawn, `edited_from` which have another value, and `editor_of` what that
// value is. Row and ScannedTile combine the answers, and nothing else knows of masks, bans, bias
// or penalties. The bans are among the edits, since they are known only for covered tiles.
#pragma once

#include "sampler/editor.cuh"

namespace srt::sampler {

/// Lives at the very start of a kernel's shared memory, so that its function that is not inlined
/// needs no pointer to it. One would triple the spills. Edits are known only for covered tiles.
class Preparer {
 public:
  static constexpr bool kActs = Config::kBitmask || kEdits;

  static Preparer& get() { return ptx::dynamic_shared<Preparer>(); }

  /// For the whole block, as are the next two. One thread calls preparation(), and threads of other
  /// warps bans() and history().
  template <class MakePreparation, class MakeBans, class MakeHistory>
  void start_row(const void* row, MakePreparation preparation, MakeBans bans, MakeHistory history) {
    if (this != &get()) __trap();  // The compiler settles this.
    if (Config::kBans && threadIdx.x == 5 * warp::kLanes) bans_ = bans();
    if (kReadsHistory && threadIdx.x == 6 * warp::kLanes)
      HistoryReader::get().history() = history();
    if (!kActs || threadIdx.x != kOwnThread) return;
    const Preparation made = preparation();
    preparation_ = made;
    row_ = static_cast<const char*>(row);
    if constexpr (kEdits && !kStartsLate) edits_.start_row(made, false, false);
  }

  /// After a barrier, and another must follow.
  void finish_start() {
    if (kStartsLate && threadIdx.x == kOwnThread) {
      if constexpr (kReadsHistory)
        HistoryReader::get().history().set_drafts(preparation_.list(ListKind::drafts));
      edits_.start_row(preparation_, Config::kBans && bans_.any(),
                       kRepeats && HistoryReader::get().history().finds_repeats());
    }
    const u32 word = threadIdx.x * (kTileTokens / 32);
    if (Config::kBitmask && word < preparation_.mask_words)
      ptx::prefetch_to_l2(preparation_.mask + word);
  }

  /// It is left to the warps that read no parameters.
  static void clear() {
    if constexpr (kEdits) Marks::clear(4 * warp::kLanes);
  }

  /// Starts the first lines of each list on their way from memory, from the block's last warps.
  static void prefetch_lists(const DistributionParams& all, u32 index) {
    if constexpr (!kEdits) return;
    const PreparationParams& params = all.preparation;
    const u32 which = kWarps - 1 - warp::index();
    const Table& table = which == 0   ? params.bias_ids
                         : which == 1 ? params.bias_values
                         : which == 2 ? params.prompt
                                      : params.output;
    const u32 byte = warp::lane() * 128;
    if (which < 4 && byte / table.element_bytes() < table.width)
      ptx::prefetch_to_l1(static_cast<const char*>(table.row(all.slot(index).index)) + byte);
  }

  bool has_edits() const { return kEdits && edits_.plan().changes_row(); }

  /// Whether it leaves this row as it is.
  bool is_idle() const {
    return (!Config::kBitmask || preparation_.mask_words == 0) && !has_edits();
  }

  bool has_invalid_parameter() const {
    return preparation_.invalid || (Config::kBans && bans_.invalid) ||
           (kReadsHistory && HistoryReader::get().history().invalid);
  }
  u32 status() const { return kEdits && Marks::saw_bad_id() ? kStatusBadId : 0; }

  /// Returns the end of the tiles that are then covered. For the whole cluster, which covers a
  /// row's first tile before any other.
  u32 cover(u32 tile) {
    if constexpr (!kEdits) return kTiles;
    if (!edits_.covers(tile)) fill_table(tile);
    return edits_.end_tile();
  }

  /// A bit for each token from this one to the next multiple of 32, as has the next.
  u32 allowed_from(u32 token) const {
    // An edit must not bring back another rank's token.
    const u32 present =
        Config::kSharded && kEdits ? bits_within(Segments::get().present(), token) : ~0U;
    if constexpr (!Config::kBitmask) return present;
    const u32 word = token / 32;
    return present & (word < preparation_.mask_words ? ptx::load(preparation_.mask + word)
                                                     : preparation_.past_mask()) >>
                         token % 32;
  }

  EditBits edited_from(u32 token) const { return {edits_, token}; }
  Editor editor_of(EditBits bits) const { return {edits_, preparation_, bits}; }

 private:
  static constexpr u32 kOwnThread = 3 * warp::kLanes;

  /// Whether the table's plan needs what other threads have read.
  static constexpr bool kStartsLate = Config::kBans || kReadsHistory;

  /// For the window from `first_tile` on. Unless ptxas can prove that warps enter and leave it
  /// whole, it keeps nothing of the kernel in uniform registers, and spills four times as much.
  __noinline__ static void fill_table(u32 first_tile) {
    __syncthreads();
    if constexpr (kEdits) get().fill(first_tile);
    __syncthreads();
  }

  void fill(u32 first_tile) {
    if (kReadsHistory && warp::uniform(!edits_.has_window()))
      HistoryReader::get().prepare(preparation_);
    if (!edits_.move_to(preparation_, bans_, first_tile)) return;
    if constexpr (Config::kLogitBias || Config::kPenalties) fill_entries();
  }

  void fill_entries() {
    edits_.record(preparation_);
    const bool repeats = Config::kLogitBias && warp::uniform(Marks::bias_repeats());
    if (repeats) RepeatedBias::add_all(preparation_, edits_, row_);
    edits_.merge(Config::kPenalties && is_divided(preparation_, ListKind::output),
                 repeats && RepeatedBias::is_divided(preparation_));
    if (kRepeats && warp::uniform(edits_.plan().has_repeats())) edits_.record_repeats();
  }

  EditTable edits_;
  Preparation preparation_;
  const char* row_;
  Bans bans_;
};

}  // namespace srt::sampler

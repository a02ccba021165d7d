// The arguments of one `verify` call, as the kernel and the CPU back end receive them.
#pragma once

#include "core/sample_params.hpp"

namespace srt {

constexpr u32 kMostChainDrafts = 64;
constexpr u32 kMostNodes = 256;

enum class TreeForm : u32 { chain, parents, links };

/// Where draft tokens lie: in a list for each request, or in one list for all, which has an element
/// for each row of the logits, or for each but the roots.
enum class DraftPacking : u32 { none, with_roots, without_roots };

/// The launches of one call, in order.
enum class Pass : u32 {
  parallel,  ///< Leaves the verdicts of the leading nodes in their places among the tokens.
  walk,      ///< Goes from the root, verifies what else it meets, and writes the tokens.
  report,    ///< Writes the logprobs and the kept set of each token.
};

/// The rows of a request's nodes, among those of the whole call.
struct NodeRows {
  u32 first;
  u32 count;
  bool invalid;  ///< It then has none.
};

/// A number for each request, as wide as the tokens.
struct Counter {
  void* data;  ///< May be null.
  bool adds;

  void write(bool wide, u32 request, u32 count) const {
    if (data == nullptr) return;
    const i64 earlier = !adds  ? 0
                        : wide ? static_cast<i64*>(data)[request]
                               : static_cast<i32*>(data)[request];
    write_id(data, wide, request, static_cast<i64>(static_cast<u64>(earlier) + count));
  }
};

/// `batch` counts requests. Each has `nodes` tokens, and as many rows of logits unless those are
/// packed.
struct VerifyParams : SampleParams {
  u64 request_stride;  ///< In elements, as are the other strides.
  u32 nodes;
  TreeForm form;
  IntegerParameter row_offsets;  ///< An array if the rows are packed. There are `logits_rows`.
  DraftPacking packing;
  u32 parallel_nodes;  ///< How many leading nodes Pass::parallel has verified.
  Pass pass;
  bool positions_by_node;
  bool draft_normalized;
  Table drafts;  ///< A chain's has no column for the root.
  Table parents;
  Table first_children;
  Table next_siblings;
  const void* draft_values;
  u64 draft_row_stride;
  u64 draft_request_stride;
  StageParams draft_stages;
  float threshold_single;
  float threshold_acc;
  Counter accepted;
  Counter agreed;
  void* path;  ///< May be null.

  [[nodiscard]] bool is_packed() const { return row_offsets.array != nullptr; }

  [[nodiscard]] NodeRows rows_of(u32 request) const {
    if (!is_packed()) return {request * nodes, nodes, false};
    const auto raw = row_offsets.fetch(request);
    const auto end = static_cast<u64>(row_offsets.at(request + 1));
    const auto first = static_cast<u64>(row_offsets.decode(raw));
    // Without the roots, each earlier request must have had one, and so must each later one.
    const bool has_drafts =
        packing != DraftPacking::without_roots ||
        (first < end && first >= request && end - request - 1 <= u64{drafts.width});
    if (first > end || end > logits_rows || end - first > nodes || !has_drafts) return {0, 0, true};
    return {static_cast<u32>(first), static_cast<u32>(end - first), false};
  }

  /// Where a request's first row of logits starts.
  [[nodiscard]] u64 target_start(u32 request, NodeRows rows) const {
    return is_packed() ? rows.first * row_stride : request * request_stride;
  }

  /// The id that a node adds. It is not the root.
  [[nodiscard]] i32 draft_at(u32 request, NodeRows rows, u32 node) const {
    if (node >= rows.count) return IdList::kPadding;
    if (packing == DraftPacking::none)
      return drafts.ids(request)[form == TreeForm::chain ? node - 1 : node];
    return drafts.ids(
        0)[rows.first + node - (packing == DraftPacking::with_roots ? 0 : request + 1)];
  }

  /// Those that have been emitted.
  [[nodiscard]] IdList tokens_of(u32 request) const {
    return Table{tokens, nodes, nodes, wide_tokens}.ids(request);
  }

  [[nodiscard]] bool has_thresholds() const { return threshold_single < 1 || threshold_acc < 1; }
};

}  // namespace srt

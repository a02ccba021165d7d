// The arguments of one `verify` call, as the kernel and the CPU back end receive them.
#pragma once

#include "core/sample_params.hpp"

namespace srt {

constexpr u32 kMostChainDrafts = 16;
constexpr u32 kMostNodes = 64;

enum class TreeForm : u32 { chain, parents, links };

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

/// `batch` counts requests. Each has `nodes` rows of logits, and as many tokens.
struct VerifyParams : SampleParams {
  u64 request_stride;  ///< In elements, as are the other strides.
  u32 nodes;
  TreeForm form;
  /// A parallel launch may come first, and leave the verdicts of this many leading nodes in their
  /// places among the tokens. The last launch walks from the root, and verifies what else it meets.
  u32 parallel_nodes;
  bool is_parallel_launch;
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

  [[nodiscard]] u64 target_offset(u32 request, u32 node) const {
    return request * request_stride + node * row_stride;
  }

  /// Of the distribution that the child of `node` was drafted from.
  [[nodiscard]] u64 draft_offset(u32 request, u32 node) const {
    return request * draft_request_stride + node * draft_row_stride;
  }

  [[nodiscard]] bool has_thresholds() const { return threshold_single < 1 || threshold_acc < 1; }
};

}  // namespace srt

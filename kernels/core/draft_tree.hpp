// A request's drafts as a tree, whatever form they came in. Node 0 is the root, and has no token.
#pragma once

#include "core/options.hpp"
#include "core/verify_params.hpp"

namespace srt {

/// It fits in registers, since no word is picked by a variable.
class NodeSet {
 public:
  void add(u32 node) {
    for (u32 i = 0; i < kWords; ++i) words_[i] |= node / 64 == i ? 1ULL << node % 64 : 0;
  }

  /// Takes out the lowest node. Gives kMostNodes if there is none.
  u32 take_lowest() {
    u32 lowest = kMostNodes;
    for (u32 i = 0; i < kWords; ++i) {
      const bool here = lowest == kMostNodes && words_[i] != 0;
      lowest = here ? 64 * i + lowest_bit(words_[i]) : lowest;
      words_[i] &= words_[i] - (here ? 1 : 0);
    }
    return lowest;
  }

 private:
  static constexpr u32 kWords = kMostNodes / 64;

  u64 words_[kWords] = {};
};

/// Call `load` for each node, in any order, and then `link`.
class DraftTree {
 public:
  void load(const VerifyParams& params, u32 request, NodeRows rows, u32 node) {
    const auto link_in = [&](const Table& table) {
      const i32 to = table.ids(request)[node];
      return static_cast<i16>(to >= kNone && to < static_cast<i32>(params.nodes) ? to : kInvalid);
    };
    const bool chain = params.form == TreeForm::chain;
    const bool links = params.form == TreeForm::links;
    tokens_[node] = node == 0 ? 0 : params.draft_at(request, rows, node);
    parent_[node] = chain ? static_cast<i16>(node - 1) : links ? kNone : link_in(params.parents);
    first_child_[node] = links ? link_in(params.first_children) : kNone;
    next_sibling_[node] = links ? link_in(params.next_siblings) : kNone;
    marks_[node] = 0;
    if (node != 0) return;
    rows_ = rows;
    target_start_ = params.target_start(request, rows);
    draft_start_ = params.slot(request).index * params.draft_request_stride;
  }

  /// Leaves only the nodes that the root reaches through valid drafts.
  void link(const VerifyParams& params, u32 vocab) {
    malformed_ = parent_[0] != kNone && parent_[0] != 0;
    depth_[0] = 0;
    if (rows_.count == 0) return;
    marks_[0] = kSeen | kReached;
    if (params.form == TreeForm::chain) return link_chain(params.nodes, vocab);
    SRT_ROLLED
    for (u32 node = params.nodes - 1; node > 0; --node) adopt(node);
    NodeSet pending;
    for (u32 node = 0; node != kMostNodes; node = pending.take_lowest()) {
      i16* slot = &first_child_[node];
      for (i16 child = *slot; child != kNone; child = next_sibling_[child]) {
        if (child == kInvalid || marks_[child] != 0) {
          malformed_ = true;
          break;
        }
        if (static_cast<u32>(tokens_[child]) >= vocab) {
          marks_[child] = kSeen;
          if (tokens_[child] != IdList::kPadding) marks_[node] |= kHasBadDraft;
          continue;
        }
        marks_[child] = kSeen | kReached;
        *slot = child;
        slot = &next_sibling_[child];
        parent_[child] = static_cast<i16>(node);
        depth_[child] = static_cast<u8>(depth_[node] + 1);
        pending.add(static_cast<u32>(child));
      }
      *slot = kNone;
    }
  }

  /// Even the root is not reached if the request has no rows.
  [[nodiscard]] bool reaches(u32 node) const { return (marks_[node] & kReached) != 0; }

  /// For a node that is not reached. Only the root's is ever reported.
  [[nodiscard]] u32 status_without_row() const {
    return kStatusEmpty | (rows_.invalid ? kStatusBadParameter : 0);
  }

  // The rest are for nodes that it reaches. Node 0 stands for no child and no sibling.

  [[nodiscard]] u32 token(u32 node) const { return static_cast<u32>(tokens_[node]); }
  [[nodiscard]] u32 depth(u32 node) const { return depth_[node]; }
  [[nodiscard]] u32 parent(u32 node) const { return static_cast<u32>(parent_[node]); }
  [[nodiscard]] u32 first_child(u32 node) const {
    return static_cast<u32>(greater<i32>(first_child_[node], 0));
  }
  [[nodiscard]] u32 next_sibling(u32 node) const {
    return static_cast<u32>(greater<i32>(next_sibling_[node], 0));
  }

  [[nodiscard]] u32 child_with(u32 node, u32 wanted) const {
    u32 child = first_child(node);
    while (child != 0 && token(child) != wanted) child = next_sibling(child);
    return child;
  }

  [[nodiscard]] u32 status(u32 node) const {
    return malformed_ || (marks_[node] & kHasBadDraft) != 0 ? kStatusBadId : 0;
  }

  [[nodiscard]] Step step(const VerifyParams& params, u32 request, u32 node) const {
    const u32 row = rows_.first + node;
    return params.positions_by_node ? Step{request, row, row, 0}
                                    : Step{request, row, request, depth_[node]};
  }

  /// `block` looks at nodes past the one that ends the chain, and the next step comes to their
  /// positions again, at a lesser depth. So under that rule each depth has streams of its own.
  [[nodiscard]] RandomSource random(const VerifyParams& params, u32 request, u32 node, Rule rule,
                                    Stream stream) const {
    const u64 apart = rule == Rule::block ? u64{depth_[node]} << 8 : 0;
    return params.random(step(params, request, node), Stream{static_cast<u64>(stream) | apart});
  }

  [[nodiscard]] u64 target_offset(const VerifyParams& params, u32 node) const {
    return target_start_ + node * params.row_stride;
  }

  /// Of the distribution that the child of `node` was drafted from.
  [[nodiscard]] u64 draft_offset(const VerifyParams& params, u32 node) const {
    return draft_start_ + node * params.draft_row_stride;
  }

  /// The node that the token at `depth` follows, among those that were `emitted`.
  [[nodiscard]] u32 node_before(IdList emitted, u32 depth) const {
    u32 node = 0;
    SRT_ROLLED
    for (u32 i = 0; i < depth; ++i) node = child_with(node, static_cast<u32>(emitted[i]));
    return node;
  }

  /// The drafts that lead to `node`, which it puts in `buffer`.
  IdList path_to(u32 node, i32* buffer) const {
    for (u32 at = node; at != 0; at = parent(at)) buffer[depth_[at] - 1] = tokens_[at];
    return {buffer, depth_[node], false};
  }

  /// They refer to `buffer`, which is as for `path_to`.
  RowInputs inputs_at(const VerifyParams& params, u32 request, u32 node, i32* buffer) const {
    RowInputs inputs = params.inputs_at(step(params, request, node), target_offset(params, node));
    const IdList drafts = path_to(node, buffer);
    inputs.preparation.set_drafts(drafts);
    inputs.history.set_drafts(drafts);
    return inputs;
  }

 private:
  static constexpr i16 kNone = -1;
  static constexpr i16 kInvalid = -2;

  // The bits of a node's marks.
  static constexpr u8 kSeen = 1;
  static constexpr u8 kReached = 2;
  static constexpr u8 kHasBadDraft = 4;  ///< A child's token is out of range.

  /// A microsecond quicker on a GPU than the walk that a tree needs.
  void link_chain(u32 nodes, u32 vocab) {
    u32 node = 1;
    SRT_ROLLED
    for (; node < nodes && static_cast<u32>(tokens_[node]) < vocab; ++node) {
      first_child_[node - 1] = static_cast<i16>(node);
      depth_[node] = static_cast<u8>(node);
      marks_[node] = kReached;
    }
    if (node < nodes && tokens_[node] != IdList::kPadding) marks_[node - 1] |= kHasBadDraft;
  }

  /// Puts a node that has a parent first among its children. A loop has a link that leads onward.
  void adopt(u32 node) {
    const i16 parent = parent_[node];
    if (parent == kInvalid) malformed_ = true;
    if (parent < 0) return;
    next_sibling_[node] = first_child_[parent];
    first_child_[parent] = static_cast<i16>(node);
    if (static_cast<u32>(parent) < node) return;
    i16 ancestor = parent;
    SRT_ROLLED
    for (u32 steps = 0; ancestor > 0 && steps < kMostNodes; ++steps) ancestor = parent_[ancestor];
    if (ancestor > 0) malformed_ = true;
  }

  NodeRows rows_;
  u64 target_start_;
  u64 draft_start_;
  i32 tokens_[kMostNodes];
  i16 parent_[kMostNodes];
  i16 first_child_[kMostNodes];
  i16 next_sibling_[kMostNodes];
  u8 depth_[kMostNodes];
  u8 marks_[kMostNodes];
  bool malformed_;
};

}  // namespace srt

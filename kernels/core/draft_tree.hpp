// A request's drafts as a tree, whatever form they came in. Node 0 is the root, and has no token.
#pragma once

#include "core/verify_params.hpp"

namespace srt {

/// Call `load` for each node, in any order, and then `link`.
class DraftTree {
 public:
  void load(const VerifyParams& params, u32 request, u32 node) {
    const auto link_in = [&](const Table& table) {
      const i32 to = table.ids(request)[node];
      return static_cast<i8>(to >= kNone && to < static_cast<i32>(params.nodes) ? to : kInvalid);
    };
    const bool chain = params.form == TreeForm::chain;
    const bool links = params.form == TreeForm::links;
    tokens_[node] = node == 0 ? 0 : params.drafts.ids(request)[chain ? node - 1 : node];
    parent_[node] = chain ? static_cast<i8>(node - 1) : links ? kNone : link_in(params.parents);
    first_child_[node] = links ? link_in(params.first_children) : kNone;
    next_sibling_[node] = links ? link_in(params.next_siblings) : kNone;
  }

  /// Leaves only the nodes that the root reaches through valid drafts.
  void link(const VerifyParams& params, u32 vocab) {
    malformed_ = parent_[0] != kNone && parent_[0] != 0;
    bad_drafts_ = 0;
    depth_[0] = 0;
    if (params.form == TreeForm::chain) return link_chain(params.nodes, vocab);
    SRT_ROLLED
    for (u32 node = params.nodes - 1; node > 0; --node) adopt(node);
    u64 seen = reached_ = 1;
    for (u64 pending = 1; pending != 0;) {
      const u32 node = lowest_bit(pending);
      pending &= pending - 1;
      i8* slot = &first_child_[node];
      for (i8 child = *slot; child != kNone; child = next_sibling_[child]) {
        if (child == kInvalid || (seen >> child & 1) != 0) {
          malformed_ = true;
          break;
        }
        seen |= 1ULL << child;
        if (static_cast<u32>(tokens_[child]) >= vocab) {
          if (tokens_[child] != IdList::kPadding) bad_drafts_ |= 1ULL << node;
          continue;
        }
        *slot = child;
        slot = &next_sibling_[child];
        parent_[child] = static_cast<i8>(node);
        depth_[child] = static_cast<u8>(depth_[node] + 1);
        pending |= 1ULL << child;
        reached_ |= 1ULL << child;
      }
      *slot = kNone;
    }
  }

  [[nodiscard]] bool reaches(u32 node) const { return (reached_ >> node & 1) != 0; }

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
    return malformed_ || (bad_drafts_ >> node & 1) != 0 ? kStatusBadId : 0;
  }

  /// The drafts that lead to `node`, which it puts in `buffer`.
  IdList path_to(u32 node, i32* buffer) const {
    for (u32 at = node; at != 0; at = parent(at)) buffer[depth_[at] - 1] = tokens_[at];
    return {buffer, depth_[node], false};
  }

 private:
  static constexpr i8 kNone = -1;
  static constexpr i8 kInvalid = -2;

  /// A microsecond quicker on a GPU than the walk that a tree needs.
  void link_chain(u32 nodes, u32 vocab) {
    u32 node = 1;
    SRT_ROLLED
    for (; node < nodes && static_cast<u32>(tokens_[node]) < vocab; ++node) {
      first_child_[node - 1] = static_cast<i8>(node);
      depth_[node] = static_cast<u8>(node);
    }
    reached_ = ~0ULL >> (kMostNodes - node);
    if (node < nodes && tokens_[node] != IdList::kPadding) bad_drafts_ = 1ULL << (node - 1);
  }

  /// Puts a node that has a parent first among its children. A loop has a link that leads onward.
  void adopt(u32 node) {
    const i8 parent = parent_[node];
    if (parent == kInvalid) malformed_ = true;
    if (parent < 0) return;
    next_sibling_[node] = first_child_[parent];
    first_child_[parent] = static_cast<i8>(node);
    if (static_cast<u32>(parent) < node) return;
    i8 ancestor = parent;
    SRT_ROLLED
    for (u32 steps = 0; ancestor > 0 && steps < kMostNodes; ++steps) ancestor = parent_[ancestor];
    if (ancestor > 0) malformed_ = true;
  }

  u64 reached_;
  u64 bad_drafts_;  ///< The nodes with a child whose token is out of range.
  i32 tokens_[kMostNodes];
  i8 parent_[kMostNodes];
  i8 first_child_[kMostNodes];
  i8 next_sibling_[kMostNodes];
  u8 depth_[kMostNodes];
  bool malformed_;
};

}  // namespace srt

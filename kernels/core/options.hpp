// The compile-time choices of a spec. The public header has the same values.
#pragma once

namespace srt {

enum class Op { sample = 1, topk, filter, verify, score };

/// What the elements of a row are.
enum class Values { logits, probs };

/// What `filter` writes.
enum class FilterOutput { logits, probs, logprobs };

/// Which distribution log-probabilities describe: the model's, the one that was drawn from, or the
/// one that the filters were given.
enum class Logprobs { none, raw, processed, scaled };

/// What a cut through equal values keeps, or for `topk`, which of them ranks first.
enum class Ties { first, all, last, top_k };

enum class Sort { none, ascending, value };

enum class Rule { rejection, target_only, match, block };

/// Whether a rule reads the distributions that the drafts were sampled from.
constexpr bool weighs_drafts(Rule rule) { return rule == Rule::rejection || rule == Rule::block; }

/// Whether they describe a whole row, which then has sums of its own.
constexpr bool is_uncut(Logprobs mode) { return mode == Logprobs::raw || mode == Logprobs::scaled; }

}  // namespace srt

// The compile-time choices of a spec. The public header has the same values.
#pragma once

namespace srt {

enum class Op { sample = 1, topk, filter, verify };

/// What the elements of a row are.
enum class Values { logits, probs };

/// Which distribution log-probabilities describe: the model's, or the one that was drawn from.
enum class Logprobs { none, raw, processed };

/// What a cut through equal values keeps, or for `topk`, which of them ranks first.
enum class Ties { first, all, last, top_k };

enum class Sort { none, ascending, value };

enum class Rule { rejection, target_only, match };

}  // namespace srt

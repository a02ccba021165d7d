// The spec and the arguments that a call's keywords imply.
#pragma once

#include <sampling_rt/sampling_rt.hpp>

#include "keywords.hpp"

namespace srt::python {

using Columns = std::optional<std::int64_t>;

/// What defines each row's distribution, and its random numbers.
struct Request {
  static Keywords keywords(Op op);

  /// With `columns`, the logits are a shard of rows that have so many.
  Request(Arguments& given, Op op, Columns columns = {});

  Rows logits;
  Extents rows;  ///< The shape of an output with an element for each row, or each request.
  sampling_rt::Spec spec;
  sampling_rt::SampleArgs args;

 protected:
  void use_tokens(const Output& tokens);

  /// The logprobs, the entropy and the kept set. Logprobs and ranks have the shape `chosen`, and
  /// the others an element or a list for each of `described`.
  void read_report(Arguments& given, const Extents& described, const Extents& chosen,
                   bool writable);

  bool packed_ = false;            ///< It verifies, and its rows are packed.
  bool packed_positions_ = false;  ///< It then has a position for each of them.

 private:
  void read_rows(Arguments& given, Op op, Columns columns);
  void read_batch(Arguments& given, Op op);
  void read_slots(Arguments& given);
  void read_position(Arguments& given);
  void read_coin(const Arguments& given);
  void read_draw(Arguments& given);
  void read_mask(Arguments& given, Op op);
  void read_bans(Arguments& given);
};

/// Unless they are `writable`, the tokens and logprobs are another call's, to be audited.
struct SampleRequest : Request {
  static Keywords keywords();
  SampleRequest(Arguments& given, bool writable, Columns columns = {});
};

struct ScoreRequest : Request {
  static Keywords keywords();
  explicit ScoreRequest(Arguments& given, Columns columns = {});

  sampling_rt::ScoreArgs scored;

 private:
  void read_gradient(Arguments& given, const Extents& chosen);
};

struct VerifyRequest : Request {
  static Keywords keywords();
  VerifyRequest(Arguments& given, bool writable);

  sampling_rt::VerifyArgs drafts;

 private:
  void read_tree(Arguments& given, const char* tokens);
  void read_draft_values(Arguments& given);
};

}  // namespace srt::python

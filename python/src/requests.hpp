// The spec and the arguments that a call's keywords imply.
#pragma once

#include <sampling_rt/sampling_rt.hpp>

#include "keywords.hpp"

namespace srt::python {

/// What defines each row's distribution, and its random numbers.
struct Request {
  static Keywords keywords(Op op);
  Request(Arguments& given, Op op);

  Rows logits;
  Extents rows;  ///< The shape of an output with an element for each row, or each request.
  sampling_rt::Spec spec;
  sampling_rt::SampleArgs args;

 protected:
  void use_tokens(const Output& tokens);

 private:
  void read_rows(Arguments& given);
  void read_slots(Arguments& given);
  void read_draw(Arguments& given);
  void read_mask(Arguments& given);
};

/// Unless they are `writable`, the tokens and logprobs are another call's, to be audited.
struct SampleRequest : Request {
  static Keywords keywords();
  SampleRequest(Arguments& given, bool writable);
};

struct VerifyRequest : Request {
  static Keywords keywords();
  VerifyRequest(Arguments& given, bool writable);

  sampling_rt::VerifyArgs drafts;

 private:
  void read_draft_values(Arguments& given);
};

}  // namespace srt::python

// The library's own Spec, from the fields that tests usually set.
#pragma once

#include "common/json.hpp"
#include "spec/spec.hpp"

namespace srt::test {

inline Spec sample_spec(Dtype dtype, std::int64_t vocab, std::int64_t k, bool deterministic,
                        bool all_ties, std::string_view chain) {
  return spec_from_json({{"dtype", name_of(dtype)},
                         {"vocab", vocab},
                         {"k", k},
                         {"deterministic", deterministic},
                         {"ties", all_ties ? "all" : "first"},
                         {"chain", chain}});
}

inline Spec topk_spec(Dtype dtype, u32 vocab, u32 k, bool deterministic, Sort sort) {
  return canonical({Op::topk, dtype, vocab, k, deterministic, sort});
}

/// `more` is JSON text with further fields.
inline Spec with_fields(const Spec& spec, std::string_view more) {
  Json fields = to_json(spec);
  fields.update(Json::parse(more));
  return spec_from_json(fields);
}

}  // namespace srt::test

#include "pin.hpp"

#include <map>
#include <nlohmann/json.hpp>

#include "common/error.hpp"
#include "runtime.hpp"
#include "spec/fields.hpp"

namespace srt::python {
namespace {

/// A spec travels as text, so that an exported graph means the same in another process.
const Spec& parsed(std::string_view text) {
  static auto& specs = *new std::map<std::string, Spec, std::less<>>;
  if (const auto found = specs.find(text); found != specs.end()) return found->second;
  return specs.emplace(text, spec_from_json(nlohmann::ordered_json::parse(text))).first->second;
}

void require_feature(const char* name, bool used, bool pinned) {
  if (used && !pinned) reject(name, "used by this call", "turned on when its module is pinned");
}

}  // namespace

std::string pin(const std::string& spec) {
  const Spec& canonical = parsed(spec);
  add_to_manifest(canonical);
  return to_json(canonical).dump();
}

void widen_to_pinned(const Arguments& given, sampling_rt_spec& implied) {
  const char* text = given.text("pinned");
  if (text == nullptr) return;
  const Spec& pinned = parsed(text);
  if (implied.dtype != choice_of(pinned.dtype).constant) {
    reject_type("logits", "an array of another dtype",
                fmt::format("one of {}, as its module was pinned for", name_of(pinned.dtype)));
  }
  for_each_row(kSpecFields, [&]<class Value, class Given>(const SpecField<Value, Given>& field) {
    if constexpr (std::is_same_v<Value, bool>) {
      if (field.rules.is_keyword) return;
      require_feature(field.name, implied.*field.given != 0, field.of(pinned));
      implied.*field.given = field.of(pinned) ? 1 : 0;
    }
  });
  require_feature("logprobs", implied.logprobs != SAMPLING_RT_LOGPROBS_NONE,
                  pinned.logprobs != Logprobs::none);
  implied.logprobs = choice_of(pinned.logprobs).constant;
  if (!pinned.weighs_drafts()) return;
  const auto describe = [](Values values, Dtype dtype, u32 vocab) {
    return fmt::format("{} of {}, {} wide", name_of(values), name_of(dtype), vocab);
  };
  const Spec own = spec_of(implied);
  if (own != pinned) {
    reject("the drafts' array", describe(own.draft, own.dtype_of_draft(), own.vocab_of_draft()),
           describe(pinned.draft, pinned.dtype_of_draft(), pinned.vocab_of_draft()) +
               ", as its module was pinned for");
  }
}

}  // namespace srt::python

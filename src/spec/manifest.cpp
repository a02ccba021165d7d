#include "spec/manifest.hpp"

#include <fmt/ranges.h>

#include <charconv>
#include <cmath>

#include "common/error.hpp"
#include "common/text.hpp"
#include "common/units.hpp"

namespace srt {
namespace {

/// Strings as they are, and other scalars as JSON spells them, so "true" and true are alike.
std::string text_of(const char* name, const Json& value) {
  if (value.is_structured() || value.is_null()) reject(name, shown(value), "text or a number");
  return std::string(trimmed(value.is_string() ? value.get<std::string>() : value.dump()));
}

std::string text_or(const Json& fields, const char* name, const char* otherwise) {
  return fields.contains(name) ? text_of(name, fields[name]) : otherwise;
}

/// The first choice is the default.
template <class Enum>
Enum one_of(const Json& fields, const char* name, std::initializer_list<Enum> choices) {
  if (!fields.contains(name)) return *choices.begin();
  const std::string text = text_of(name, fields[name]);
  std::vector<std::string_view> names;
  for (const Enum choice : choices) {
    if (lower_case(text) == name_of(choice)) return choice;
    names.push_back(name_of(choice));
  }
  reject(name, in_quotes(text), fmt::format("{}", fmt::join(names, " or ")));
}

std::vector<std::string_view> spec_fields() {
  return {"op",       "dtype",  "vocab", "k",       "deterministic", "chain",
          "ties",     "sort",   "input", "bitmask", "logit_bias",    "penalties",
          "logprobs", "output", "rule",  "draft",   "draft_dtype"};
}

Features features_of(const Json& fields) {
  const auto is_on = [&](const char* name) {
    return parse_switch(name, text_or(fields, name, "false"));
  };
  Features features{
      .input = one_of(fields, "input", {Values::logits, Values::probs}),
      .bitmask = is_on("bitmask"),
      .logit_bias = is_on("logit_bias"),
      .penalties = is_on("penalties"),
      .logprobs = one_of(fields, "logprobs", {Logprobs::none, Logprobs::raw, Logprobs::processed}),
      .output = one_of(fields, "output", {Values::probs, Values::logits}),
      .rule = one_of(fields, "rule", {Rule::rejection, Rule::target_only, Rule::match}),
      .draft = one_of(fields, "draft", {Values::probs, Values::logits})};
  if (fields.contains("draft_dtype")) {
    features.draft_dtype = within(
        "draft_dtype", [&] { return parse_dtype(text_of("draft_dtype", fields["draft_dtype"])); });
  }
  return features;
}

std::int64_t whole_number(const char* name, const std::string& text) {
  double value = 0;
  const char* end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data(), end, value);
  if (parsed.ec != std::errc{} || parsed.ptr != end || value != std::floor(value) ||
      std::abs(value) > 0x1p53) {
    reject(name, in_quotes(text), "a whole number");
  }
  return static_cast<std::int64_t>(value);
}

std::size_t choices(const std::string& name, const Json& value) {
  if (value.is_array() && value.empty()) reject(name, "an empty list", "a value or a list of them");
  return value.is_array() ? value.size() : 1;
}

/// The entry with its own architectures, or else the manifest's.
Json complete(Json entry, const Json& manifest) {
  std::vector<std::string_view> known = spec_fields();
  known.emplace_back("arch");
  check_fields("a spec", entry, known);
  if (!entry.contains("arch")) entry["arch"] = manifest.value("arch", Json());
  return entry;
}

std::size_t combinations(const Json& entry) {
  std::size_t count = 1;
  for (const auto& [name, value] : entry.items())
    count = std::min(count * choices(name, value), kMostModules + 1);
  return count;
}

Wanted combination(const Json& entry, std::size_t index) {
  Wanted wanted{Json::object(), {}};
  for (const auto& [name, value] : entry.items()) {
    const std::size_t count = choices(name, value);
    (name == "arch" ? wanted.arch : wanted.spec[name]) =
        value.is_array() ? value[index % count] : value;
    index /= count;
  }
  return wanted;
}

/// No real value is long, and lists would multiply one that is.
void check_lengths(const Json& entry) {
  for (const auto& [name, value] : entry.items()) {
    for (const Json& choice : value.is_array() ? value : Json::array({value})) {
      if (one_line(choice).size() > 256) reject(name, shown(choice), "at most 256 bytes long");
    }
  }
}

}  // namespace

Spec spec_from_json(const Json& fields) {
  check_fields("a spec", fields, spec_fields());
  const Op op = one_of(fields, "op", {Op::sample, Op::topk, Op::filter, Op::verify});
  const Dtype dtype = parse_dtype(text_of("dtype", field_of(fields, "dtype")));
  const std::int64_t vocab = whole_number("vocab", text_of("vocab", field_of(fields, "vocab")));
  const bool deterministic =
      parse_switch("deterministic", text_or(fields, "deterministic", "true"));
  const std::string ties = lower_case(text_or(fields, "ties", "first"));
  if (ties != "first" && ties != (op == Op::topk ? "last" : "all"))
    reject("ties", in_quotes(ties), op == Op::topk ? "first or last for topk" : "first or all");
  if (op == Op::topk) {
    refuse_foreign(op, "chain", fields.contains("chain"));
    refuse_foreign(op, features_of(fields));
    return topk_spec(
        dtype, vocab, whole_number("k", text_of("k", field_of(fields, "k"))), deterministic,
        one_of(fields, "sort", {Sort::none, Sort::ascending, Sort::value}), ties == "last");
  }
  refuse_foreign(op, "sort", fields.contains("sort"));
  return with_features(sample_spec(dtype, vocab, whole_number("k", text_or(fields, "k", "0")),
                                   deterministic, ties == "all", text_or(fields, "chain", "hf")),
                       op, features_of(fields));
}

int arch_from_json(const Json& value) { return parse_arch(text_of("arch", value)); }

std::vector<Wanted> expand_manifest(const Json& manifest) {
  check_fields("a manifest", manifest, {"specs", "arch", "version"});
  if (manifest.contains("version") && manifest["version"] != 1)
    reject("version", shown(manifest["version"]), "1");
  const Json& specs = field_of(manifest, "specs");
  if (!specs.is_array() || specs.empty())
    reject("specs", shown(specs), "a list of at least one spec");

  std::vector<Json> entries;
  std::size_t count = 0;
  for (const Json& entry : specs) {
    within(fmt::format("specs[{}]", entries.size()), [&] {
      check_lengths(entries.emplace_back(complete(entry, manifest)));
      count += combinations(entries.back());
    });
    if (count > kMostModules)
      fail(Fault::invalid_argument, "the lists multiply out to more than {} modules", kMostModules);
  }
  std::vector<Wanted> wanted;
  for (const Json& entry : entries) {
    for (std::size_t i = 0, end = combinations(entry); i < end; ++i)
      wanted.push_back(combination(entry, i));
  }
  return wanted;
}

std::vector<Wanted> read_manifest(std::string_view text) {
  if (text.size() > kLargestManifest)
    fail(Fault::invalid_argument, "the manifest is larger than 1 MiB");
  return within("the manifest", [&] { return expand_manifest(parse_json(text)); });
}

std::string prewarm_command(const Spec& spec, int arch) {
  std::string command = "sampling-rt prewarm";
  const Json fields = to_json(spec);
  for (const auto& [name, value] : fields.items())
    command += fmt::format(" --{} {}", name, text_of("", value));
  return command + " --arch " + arch_name(arch);
}

}  // namespace srt

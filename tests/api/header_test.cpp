// The C header is written by hand. These hold its text against the tables that the library walks.
#include <map>
#include <regex>
#include <set>

#include "ops/inputs.hpp"
#include "spec/fields.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/files.hpp"

namespace srt::test {
namespace {

using Offsets = std::map<std::string, std::size_t>;

std::string header_without_comments() {
  std::string text = read_file("include/sampling_rt/sampling_rt.h");
  for (std::size_t at = 0; (at = text.find("/*", at)) != std::string::npos;)
    text.erase(at, text.find("*/", at) + 2 - at);
  return text;
}

struct CField {
  std::string type;
  std::size_t offset;
};

/// A struct's fields by name, laid out as the x86-64 and AArch64 ABIs do.
std::map<std::string, CField> fields_of(const std::string& name, std::size_t size) {
  const std::map<std::string, std::size_t> wide{{"size_t", 8},
                                                {"int64_t", 8},
                                                {"uint64_t", 8},
                                                {"sampling_rt_array", 16},
                                                {"sampling_rt_lists", 24}};
  const std::string header = header_without_comments();
  const std::size_t start = header.find('{', header.find("typedef struct " + name + " {")) + 1;
  std::map<std::string, CField> fields;
  std::size_t offset = 0;
  for (const std::string& line :
       split(header.substr(start, header.find('}', start) - start), ';')) {
    if (line.empty()) continue;
    const std::string type = line.substr(0, line.rfind(' '));
    const std::size_t bytes = type.ends_with('*') ? 8 : wide.contains(type) ? wide.at(type) : 4;
    const std::size_t alignment = std::min<std::size_t>(bytes, 8);
    offset = divide_up(offset, alignment) * alignment;
    fields[line.substr(type.size() + 1)] = {type, offset};
    offset += bytes;
  }
  REQUIRE(divide_up<std::size_t>(offset, 8) * 8 == size);
  return fields;
}

template <class Struct, class Member>
std::size_t offset_of(Member Struct::* member) {
  const Struct any{};
  return static_cast<std::size_t>(reinterpret_cast<const char*>(&(any.*member)) -
                                  reinterpret_cast<const char*>(&any));
}

/// A stage has no member, so it gets a place past them all.
std::size_t offset_of(Feature feature) {
  return feature.stage ? sizeof(Spec) + static_cast<u32>(*feature.stage)
                       : offset_of(feature.member);
}

/// Every array and every list of the struct has a row, but for those that are converted `by_hand`.
template <class Args, class Inputs>
void check_against(const std::string& name, const Inputs& inputs,
                   const std::set<std::string>& by_hand) {
  Offsets in_table;
  for_each_row(inputs, [&]<class Input>(const Input& input) {
    if constexpr (ops::IsList<Input>) {
      in_table[input.name] = offset_of(input.lists);
      if (input.lengths.name != nullptr)
        in_table[input.lengths.name] = offset_of(input.lengths.array);
    } else {
      in_table[input.name] = offset_of(input.scalar);
      in_table[input.array_name] = offset_of(input.array);
    }
  });
  Offsets in_header;
  for (const auto& [field, about] : fields_of(name, sizeof(Args))) {
    const bool is_input = about.type == "sampling_rt_array" || about.type == "sampling_rt_lists";
    if (is_input ? !by_hand.contains(field) : in_table.contains(field))
      in_header[field] = about.offset;
  }
  CHECK(in_table == in_header);
}

TEST_CASE("each parameter and list of the C header has its row, under its own name") {
  check_against<sampling_rt_sample_args>("sampling_rt_sample_args", ops::kSampleArgsInputs,
                                         {"row_indices", "slots", "bitmask", "bitmask_indices"});
  check_against<sampling_rt_verify_args>("sampling_rt_verify_args", ops::kVerifyArgsInputs,
                                         {"row_offsets"});
}

TEST_CASE("no two rows of a table fill one member of a kernel's arguments") {
  const auto check_distinct = []<class Inputs>(const Inputs& inputs) {
    std::set<std::size_t> members;
    for_each_row(inputs, [&](const auto& input) { members.insert(offset_of(input.member)); });
    CHECK(members.size() == std::tuple_size_v<Inputs>);
  };
  for_each_row(std::tie(ops::kStageInputs, ops::kExtraStageInputs, ops::kHistoryInputs,
                        ops::kPreparationInputs, ops::kBanInputs, ops::kDrawInputs,
                        ops::kTreeInputs, ops::kDraftInputs, kSpecFields),
               check_distinct);
}

TEST_CASE("each stage has a parameter, and a plain one has a twin of it for draft logits") {
  std::set<Stage> stages;
  std::map<std::string, std::pair<std::size_t, double>> twins;
  for_each_row(ops::kStageInputs, [&](const auto& input) {
    if (input.rules.stage) stages.insert(*input.rules.stage);
    twins[std::string("draft_") + input.name] = {offset_of(input.member), input.off};
  });
  for_each_row(ops::kExtraStageInputs, [&](const auto& input) {
    if (const std::optional<Stage> stage = input.rules.feature.stage) {
      stages.insert(*stage);
      CHECK(feature_field(*stage).name == name_of(*stage));
    }
  });
  CHECK(stages.size() == kStageCount);
  std::map<std::string, std::pair<std::size_t, double>> drafts;
  for_each_row(ops::kDraftInputs, [&](const auto& input) {
    drafts[input.name] = {offset_of(input.member), input.off};
  });
  CHECK(drafts == twins);
}

TEST_CASE("each field of sampling_rt_spec has its row, under its own name") {
  Offsets in_table{{"size", 0}};
  for_each_row(kSpecFields,
               [&](const auto& field) { in_table[field.name] = offset_of(field.given); });
  Offsets in_header;
  for (const auto& [field, about] : fields_of("sampling_rt_spec", sizeof(sampling_rt_spec)))
    in_header[field] = about.offset;
  CHECK(in_table == in_header);
}

TEST_CASE("each choice of a spec's field is the header's constant of its name") {
  const std::string header = header_without_comments();
  const std::regex definition(R"((SAMPLING_RT_\w+) = (\d+))");
  std::map<std::string, int> constants;
  for (std::sregex_iterator at(header.begin(), header.end(), definition), end; at != end; ++at)
    constants[(*at)[1]] = std::stoi((*at)[2]);
  for_each_row(kSpecFields, [&]<class Value, class Given>(const SpecField<Value, Given>& /*row*/) {
    if constexpr (HasChoices<Value>) {
      constexpr auto kChoices = choices_of(Value{});
      std::map<std::string, int> in_table;
      for (const auto& choice : kChoices.all)
        in_table[constant_name(kChoices.prefix, choice.name)] = choice.constant;
      std::map<std::string, int> in_header = constants;
      std::erase_if(in_header, [&](const auto& constant) {
        return kChoices.prefix.empty()
                   ? !in_table.contains(constant.first)
                   : !constant.first.starts_with(constant_name(kChoices.prefix, ""));
      });
      CHECK(in_table == in_header);
    }
  });
}

}  // namespace
}  // namespace srt::test

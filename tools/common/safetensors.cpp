// The header of a .safetensors file: its length in eight bytes, then JSON.
#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "common/error.hpp"
#include "common/text.hpp"
#include "tools/common/tensor.hpp"

namespace srt::tools {
namespace {

using Json = nlohmann::json;

Json parse(const TensorFile& file, const std::string& text) {
  constexpr int kDeepest = 8;
  const auto limit_depth = [&](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    if (depth > kDeepest) file.refuse("its .safetensors header is nested more than 8 deep");
    return true;
  };
  Json header = Json::parse(text, limit_depth, false);
  if (!header.is_object()) file.refuse("its .safetensors header is not a JSON object");
  header.erase("__metadata__");
  return header;
}

const Json& choose(const TensorFile& file, const Json& header,
                   const std::optional<std::string>& name, std::string_view usual_name) {
  if (header.empty()) file.refuse("it holds no tensor");
  if (!name && header.size() == 1) return header.front();
  const std::string wanted = name.value_or(std::string(usual_name));
  if (header.contains(wanted)) return header.at(wanted);
  std::string names;
  for (const auto& item : header.items()) names += (names.empty() ? "" : ", ") + item.key();
  file.refuse(
      fmt::format("it has no tensor called {}, only {}", in_quotes(wanted), in_quotes(names)));
}

std::vector<std::uint64_t> whole_numbers(const TensorFile& file, const Json& tensor,
                                         const char* field) {
  const auto list = tensor.find(field);
  if (list == tensor.end() || !list->is_array() ||
      !std::all_of(list->begin(), list->end(), std::mem_fn(&Json::is_number_unsigned))) {
    file.refuse(fmt::format("its tensor's {} is not a list of whole numbers", field));
  }
  return *list;
}

ElementType type_of(const TensorFile& file, const Json& tensor) {
  using enum ElementType::Kind;
  static const std::map<std::string, ElementType> types{
      {"F16", {real, 2}},           {"F32", {real, 4}},
      {"F64", {real, 8}},           {"BF16", {brain_real, 2}},
      {"I8", {signed_integer, 1}},  {"U8", {unsigned_integer, 1}},
      {"I16", {signed_integer, 2}}, {"U16", {unsigned_integer, 2}},
      {"I32", {signed_integer, 4}}, {"U32", {unsigned_integer, 4}},
      {"I64", {signed_integer, 8}}, {"U64", {unsigned_integer, 8}}};
  const auto dtype = tensor.find("dtype");
  if (dtype == tensor.end() || !dtype->is_string()) file.refuse("its tensor has no dtype");
  const auto name = dtype->get<std::string>();
  if (!types.contains(name)) {
    file.refuse(fmt::format("its dtype is {}, and must be F16, BF16, F32, F64 or an integer",
                            in_quotes(name)));
  }
  return types.at(name);
}

}  // namespace

TensorLayout read_safetensors_header(TensorFile& file, const std::optional<std::string>& name,
                                     std::string_view usual_name) {
  constexpr std::size_t kLengthBytes = 8;
  const std::string text = file.read_header(kLengthBytes, file.read_length(0, kLengthBytes));
  const Json header = parse(file, text);
  const Json& tensor = choose(file, header, name, usual_name);

  TensorLayout layout{type_of(file, tensor), whole_numbers(file, tensor, "shape")};
  const std::vector<std::uint64_t> span = whole_numbers(file, tensor, "data_offsets");
  if (span.size() != 2 || span[1] < span[0] || span[1] - span[0] != layout.bytes()) {
    file.refuse("its tensor's data_offsets do not span the bytes that its shape and dtype claim");
  }
  layout.offset = kLengthBytes + text.size() + std::min(span[0], file.size());
  return layout;
}

}  // namespace srt::tools

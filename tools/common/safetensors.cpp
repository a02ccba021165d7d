// The header of a .safetensors file: its length in eight bytes, then JSON.
#include <algorithm>
#include <map>

#include "common/error.hpp"
#include "common/json.hpp"
#include "common/text.hpp"
#include "tools/common/tensor.hpp"

namespace srt::tools {
namespace {

using Json = nlohmann::json;

struct Header {
  Json tensors;
  std::uint64_t data_start;
};

Header header_of(BinaryFile& file) {
  constexpr std::size_t kLengthBytes = 8;
  const std::string text = file.read_header(kLengthBytes, file.read_length(0, kLengthBytes));
  constexpr std::string_view kRefusal = "its .safetensors header is not a JSON object of tensors";
  Json tensors;
  try {
    tensors = parse_large_json(text);
  } catch (const Error& error) {
    file.refuse(fmt::format("{}: {}", kRefusal, error.what()));
  }
  if (!tensors.is_object()) file.refuse(kRefusal);
  tensors.erase("__metadata__");
  return {std::move(tensors), kLengthBytes + text.size()};
}

const Json& choose(const BinaryFile& file, const Json& header,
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

std::vector<std::uint64_t> whole_numbers(const BinaryFile& file, const Json& tensor,
                                         const char* field) {
  const auto list = tensor.find(field);
  if (list == tensor.end() || !list->is_array() ||
      !std::all_of(list->begin(), list->end(), std::mem_fn(&Json::is_number_unsigned))) {
    file.refuse(fmt::format("its tensor's {} is not a list of whole numbers", field));
  }
  return *list;
}

std::string dtype_of(const BinaryFile& file, const Json& tensor) {
  const auto dtype = tensor.find("dtype");
  if (dtype == tensor.end() || !dtype->is_string()) file.refuse("its tensor has no dtype");
  return *dtype;
}

ElementType type_of(const BinaryFile& file, const Json& tensor) {
  using enum ElementType::Kind;
  static const std::map<std::string, ElementType> types{
      {"F16", {real, 2}},           {"F32", {real, 4}},
      {"F64", {real, 8}},           {"BF16", {brain_real, 2}},
      {"I8", {signed_integer, 1}},  {"U8", {unsigned_integer, 1}},
      {"I16", {signed_integer, 2}}, {"U16", {unsigned_integer, 2}},
      {"I32", {signed_integer, 4}}, {"U32", {unsigned_integer, 4}},
      {"I64", {signed_integer, 8}}, {"U64", {unsigned_integer, 8}}};
  const std::string name = dtype_of(file, tensor);
  if (!types.contains(name)) {
    file.refuse(fmt::format("its dtype is {}, and must be F16, BF16, F32, F64 or an integer",
                            in_quotes(name)));
  }
  return types.at(name);
}

}  // namespace

TensorLayout read_safetensors_header(BinaryFile& file, const std::optional<std::string>& name,
                                     std::string_view usual_name) {
  const Header header = header_of(file);
  const Json& tensor = choose(file, header.tensors, name, usual_name);

  TensorLayout layout{type_of(file, tensor), whole_numbers(file, tensor, "shape")};
  const std::vector<std::uint64_t> span = whole_numbers(file, tensor, "data_offsets");
  if (span.size() != 2 || span[1] < span[0] || span[1] - span[0] != layout.bytes()) {
    file.refuse("its tensor's data_offsets do not span the bytes that its shape and dtype claim");
  }
  const auto in_file = [&](std::uint64_t offset) {
    return header.data_start + std::min(offset, file.size());
  };
  layout.offset = in_file(span[0]);
  for (const Json& other : header.tensors) {
    for (const std::uint64_t offset : whole_numbers(file, other, "data_offsets"))
      layout.file_end = std::max(layout.file_end, in_file(offset));
  }
  return layout;
}

std::vector<ListedTensor> list_safetensors(const std::string& path) {
  BinaryFile file(path);
  const Header header = header_of(file);
  std::vector<ListedTensor> tensors;
  for (const auto& [name, tensor] : header.tensors.items())
    tensors.push_back({name, dtype_of(file, tensor), whole_numbers(file, tensor, "shape")});
  return tensors;
}

}  // namespace srt::tools

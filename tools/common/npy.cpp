// The header of a .npy file: a Python dict literal with the keys descr, fortran_order and shape.
#include <algorithm>
#include <charconv>

#include "common/error.hpp"
#include "common/text.hpp"
#include "tools/common/tensor.hpp"

namespace srt::tools {
namespace {

class HeaderParser {
 public:
  HeaderParser(const BinaryFile& file, std::string_view text) : file_(file), rest_(text) {}

  TensorLayout parse() {
    TensorLayout layout;
    std::vector<std::string_view> missing{"descr", "fortran_order", "shape"};
    expect("{");
    for_each_item("}", [&] {
      const std::string_view key = quoted();
      if (std::erase(missing, key) == 0) malformed("an unknown or repeated key, " + in_quotes(key));
      expect(":");
      if (key == "descr") descr(layout);
      if (key == "fortran_order") layout.fortran_order = boolean();
      if (key == "shape") layout.shape = tuple();
    });
    if (!missing.empty()) malformed("no " + in_quotes(missing[0]));
    skip_spaces();
    if (!rest_.empty()) malformed("text after its end");
    return layout;
  }

 private:
  [[noreturn]] void malformed(const std::string& what) const {
    file_.refuse("its .npy header has " + what);
  }

  void skip_spaces() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool take(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token))
      malformed(
          fmt::format("{} where {} belongs", in_quotes(rest_.substr(0, 12)), in_quotes(token)));
  }

  template <class Item>
  void for_each_item(std::string_view close, Item item) {
    while (!take(close)) {
      item();
      if (!take(",")) return expect(close);
    }
  }

  std::string_view quoted() {
    const bool doubled = take("\"");
    if (!doubled) expect("'");
    const std::string_view text = rest_.substr(0, rest_.find(doubled ? '"' : '\''));
    rest_.remove_prefix(text.size());
    expect(doubled ? "\"" : "'");
    return text;
  }

  bool boolean() {
    if (take("True")) return true;
    expect("False");
    return false;
  }

  std::vector<std::uint64_t> tuple() {
    std::vector<std::uint64_t> extents;
    expect("(");
    for_each_item(")", [&] {
      const auto parsed =
          std::from_chars(rest_.data(), rest_.data() + rest_.size(), extents.emplace_back());
      if (parsed.ec != std::errc{}) malformed("an extent that is not a whole number below 2^64");
      rest_.remove_prefix(static_cast<std::size_t>(parsed.ptr - rest_.data()));
      take("L");  // Python 2 wrote long integers so.
    });
    return extents;
  }

  void descr(TensorLayout& layout) {
    if (take("[")) file_.refuse("its dtype is structured, and must be a float or an integer");
    const std::string_view text = quoted();
    layout.big_endian = text.starts_with('>');
    const std::string_view code =
        text.substr(std::min(text.find_first_not_of("<>|="), text.size()));
    using enum ElementType::Kind;
    for (const std::string_view known :
         {"f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"}) {
      if (code != known) continue;
      layout.type = {code[0] == 'f'   ? real
                     : code[0] == 'i' ? signed_integer
                                      : unsigned_integer,
                     static_cast<std::size_t>(code[1] - '0')};
      return;
    }
    file_.refuse(fmt::format("its dtype is {}, and must be a float or an integer{}",
                             in_quotes(text),
                             code == "V2" ? "; save bfloat16 in a .safetensors file" : ""));
  }

  const BinaryFile& file_;
  std::string_view rest_;
};

}  // namespace

TensorLayout read_npy_header(BinaryFile& file) {
  const std::uint64_t version = file.read_length(kNpyMagic.size(), 1);
  if (version < 1 || version > 3)
    file.refuse(fmt::format("its .npy version is {}, and 1 to 3 are known", version));
  const std::size_t length_at = kNpyMagic.size() + 2;
  const std::size_t length_bytes = version == 1 ? 2 : 4;
  const std::string header =
      file.read_header(length_at + length_bytes, file.read_length(length_at, length_bytes));
  TensorLayout layout = HeaderParser(file, header).parse();
  layout.offset = length_at + length_bytes + header.size();
  return layout;
}

}  // namespace srt::tools
